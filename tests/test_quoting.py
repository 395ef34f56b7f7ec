import ast
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinguard import Detection, LoopError
from spinguard.quoting import describe, quote


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("<'\"\\\n")), st.integers(1, 40), st.booleans())
def test_a_quotation_is_a_short_inert_literal_of_the_start(text, limit, ascii_only):
    quoted = quote(text, limit, ascii_only=ascii_only)
    assert quoted.isprintable()
    assert quoted.isascii() or not ascii_only
    assert "<" not in quoted
    assert len(quoted) <= limit + 5
    sample = ast.literal_eval(quoted.removesuffix("..."))
    assert text.startswith(sample)
    assert quoted.endswith("...") == (sample != text)


@pytest.mark.parametrize(
    ("hit", "said"),
    [
        (Detection("periodic", 0, 28, 4, 7, "abc\n"), "a unit of length 4 repeated 7 times"),
        (Detection("tool", 0, 5, 1, 5, "abc\n"), "the same tool call made 5 times"),
        (Detection("tool", 0, 7, 3, 3, "abc\n"), "a cycle of 3 tool calls made 3 times"),
        (Detection("recycled", 0, 900, unit="abc\n"), "earlier text recycled at length"),
        (Detection("counting", 0, 900, unit="abc\n"), "the same text with only its numbers changing"),
        (Detection("salad", 0, 900, unit="abc\n"), "words without end that form no sentence"),
    ],
)
def test_a_description_holds_model_text_only_when_asked(hit, said):
    assert describe(hit) == said
    assert describe(hit, sample=True) == said + r": 'abc\n'"


def test_loop_error_pickles_and_its_message_holds_no_model_text():
    hits = Detection("variation", 0, 9, unit="secret"), Detection("periodic", 0, 12, 6, 2, "secret")
    error = pickle.loads(pickle.dumps(LoopError(hits, "secret", "reasoning", "no budget")))
    assert (error.detections, error.detection, error.text, error.channel) == (hits, hits[1], "secret", "reasoning")
    assert str(error) == "the model looped (reasoning): a unit of length 6 repeated 2 times; gave up: no budget"
    assert "secret" not in repr(error)
