"""The kinds that the judge reports, their switches, and the fields of Config that bear on it."""

import json
import random

import numpy as np
import pytest

from spinguard import Config, StreamGuard, _core, detect
from support.measurements import COUNTS, WINDOW
from support.reference import verdict
from support.shapes import COUNTERS, LOOPS, SCRIPTS, WORD_SALADS, Writer, take
from support.shapes.writer import stamp

KINDS = ("variation", "recycled", "counting", "salad")


EXAMPLES = {
    "variation": LOOPS["sign-off-shuffle"],
    "recycled": LOOPS["passages-again"],
    "counting": COUNTERS["numbered-template"],
    "salad": WORD_SALADS["token-soup"],
}


def only(kind, **fields):
    return Config(periodic=False, **{other: other == kind for other in KINDS}, **fields)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_long_healthy_opening_does_not_hide_a_loop(script, kind):
    w = Writer(script)
    opening = w.prose(100_000)
    text = opening + take(EXAMPLES[kind](w), 12_000)
    hit = verdict(text, only(kind))
    assert (hit.kind, hit.period, hit.repeats) == (kind, None, None)
    assert len(opening) - 256 <= hit.start < hit.end
    assert hit.unit == text[hit.end - 200 : hit.end]


@pytest.mark.parametrize("kind", KINDS)
def test_the_kind_says_what_the_text_is_like(kind):
    assert verdict(take(EXAMPLES[kind](Writer()), 20_000), Config(periodic=False)).kind == kind


@pytest.mark.parametrize("kind", ["counting", "salad"])
def test_a_kind_that_is_switched_off_is_not_reported_as_another(kind):
    assert verdict(take(EXAMPLES[kind](Writer()), 20_000), Config(**{kind: False})) is None


def test_each_signal_can_be_switched_off():
    text = "I will check the file once more. " * 1000
    assert verdict(text).kind == "periodic"
    assert verdict(text, Config(periodic=False, recycled=False)).kind == "variation"
    assert verdict(text, Config(periodic=False, variation=False)).kind == "recycled"
    assert verdict(text, Config(periodic=False, variation=False, recycled=False)) is None


def test_a_counter_is_a_loop_and_data_is_not():
    rng = random.Random(0)
    assert verdict("".join(f"measured {n} units\n" for n in range(3000, 0, -1))).kind == "counting"
    assert verdict("".join(f"measured {rng.randrange(10**5)} units\n" for _ in range(9000))) is None


def test_two_fields_of_a_record_never_drive_each_other_out_of_the_table_of_numbers():
    for seed in range(500):
        w = Writer(seed=seed)
        first, second = w.words(5), w.words(5)
        text = "".join(f"{first} {n}, {second} {n}; " for n in range(100, 200))
        inputs, _, _ = _core.measure(np.frombuffer(text.encode("utf-32-le"), np.uint32), False)
        assert not inputs[1:, COUNTS.index("first_numbers")].any()


@pytest.mark.parametrize(
    ("line", "turns"),
    [
        (lambda n: f"[{stamp(n * 2.5)}] hello\n", False),
        (lambda n: f"{stamp(n * 2.5, ',')} --> {stamp(n * 2.5 + 2.5, ',')}\nhello\n", False),
        (lambda n: f"so far: {1000 + n * 0.7:.2f}\n", False),
        (lambda n: f"{stamp(n)[:8]},{100 + n * 617 % 900}\n", True),
    ],
    ids=["clock", "subtitles", "decimal", "clock and reading"],
)
def test_a_field_that_wraps_around_is_no_turn_but_a_reading_beside_it_is(line, turns):
    text = "".join(map(line, range(300)))
    inputs, _, _ = _core.measure(np.frombuffer(text.encode("utf-32-le"), np.uint32), False)
    assert inputs[:, COUNTS.index("numbers_that_turn")].any() == turns


@pytest.mark.parametrize("kind", KINDS)
def test_a_finished_text_that_ends_with_its_evidence_is_still_judged(kind):
    text = take(EXAMPLES[kind](Writer()), 20_000)
    hit = verdict(text, only(kind))
    for more in (0, 1, WINDOW - 1, WINDOW):
        assert detect(text[: hit.end + more], only(kind)) == hit
    assert detect(text[: hit.end - 1], only(kind)) is None


def test_whitespace_without_end_is_a_loop_however_it_is_mixed():
    assert verdict("x" + "".join(random.Random(0).choices(" \t\n", k=6000)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_loop_in_the_arguments_of_a_call_is_stopped(kind):
    assert verdict(json.dumps({"content": take(EXAMPLES[kind](Writer()), 12_000)}, ensure_ascii=False))


@pytest.mark.parametrize("copies", [100, 1000])
def test_an_exact_run_is_left_to_the_periodic_signal(copies):
    config, sentence = Config(min_repeats=copies, min_span=0), "Let me look at the configuration file once more. "
    hit = verdict(sentence * 2000, config)
    assert (hit.kind, hit.repeats) == ("periodic", copies)
    assert verdict(take(EXAMPLES["variation"](Writer()), 12_000), config).kind == "variation"


def test_a_run_that_the_periodic_signal_ignores_is_judged():
    assert verdict("\n" * 12_000, Config(ignore_blank=True)).kind in KINDS


def test_a_run_that_may_pass_is_not_held_against_the_text_after_it():
    for rows in range(40, 70):
        form = "<tr><td></td><td></td><td></td><td></td><td></td><td></td></tr>\n" * rows
        assert verdict(f"<table>\n{form}</table>\n{Writer().prose(600)}") is None


def test_variation_span_is_the_evidence_needed():
    text = take(EXAMPLES["variation"](Writer()), 20_000)
    short, usual, long = (verdict(text, only("variation", variation_span=span)) for span in (0, None, 9000))
    assert short.end < usual.end < long.end
    assert 9000 <= long.end - long.start < 9000 + 256


@pytest.mark.parametrize(
    ("strict", "lenient"),
    [
        ({"variation_overlap": 1}, {"variation_overlap": 0.6}),
        ({"variation_window": 2}, {"variation_window": 20}),
        ({"variation_share": 1, "variation_window": 5}, {"variation_share": 0.5, "variation_window": 20}),
    ],
)
def test_a_config_can_set_its_own_terms_for_a_restatement(strict, lenient):
    w = Writer()
    lines = [w.words(8) for _ in range(6)]
    if "variation_overlap" in strict:
        # No line equals any of the eight before it, but some differ from it in one word.
        lines = [f"{line} {word}" for word in (w.name(), w.name(), w.name()) for line in lines[:3]]
    text = "".join(line + "\n" for line in lines) * 60
    assert verdict(text, only("variation", **strict)) is None
    assert verdict(text, only("variation", **lenient)).kind == "variation"


def test_less_than_a_window_at_the_end_changes_nothing():
    text = take(EXAMPLES["variation"](Writer()), 20_000)
    guard = StreamGuard()
    assert (guard.feed(text[: verdict(text).end - 1]) or guard.finish()) is None
