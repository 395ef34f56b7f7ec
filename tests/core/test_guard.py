"""One verdict however a message is cut, and the life cycle of a StreamGuard."""

import random

import numpy as np
import pytest

from spinguard import Config, StreamGuard, Vocabulary
from support.reference import cut, first_run, plain, run_of, verdict
from support.shapes import LOOPS, SCRIPTS, Writer, endless, take

LOOP = "I will check the file once more. " * 200


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("shape", LOOPS)
def test_text_bytes_and_ids_give_one_verdict(shape):
    rng = random.Random(shape)
    w = Writer(rng.choice(list(SCRIPTS)))
    text = w.prose(500) + take(LOOPS[shape](w), 20_000) + w.prose(500)
    whole = verdict(text)
    assert whole
    pieces = list(cut(text.encode(), rng, 12))
    assert verdict(iter(text)) == verdict(cut(text, rng, 200)) == verdict(text.encode()) == verdict(pieces) == whole
    guard = StreamGuard(vocabulary=Vocabulary(pieces))
    for token in range(len(pieces)):
        guard.feed_token(token)
    assert guard.finish() == whole


@pytest.mark.parametrize("shape", ["short-line-shuffle", "recycled-list"])
def test_a_fuzzy_detection_comes_within_a_block_of_its_end(shape):
    guard = StreamGuard()
    read = next(n for n, character in enumerate(take(LOOPS[shape](Writer()), 20_000), 1) if guard.feed(character))
    assert guard.detection.kind != "periodic"
    assert 0 <= read - guard.detection.end < 64


@pytest.mark.parametrize("seed", range(300))
def test_invalid_utf8_counts_as_python_replaces_it(seed):
    rng = random.Random(seed)
    noise = bytes(
        rng.choices(b"a\x00\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe1\xed\xf0\xf1\xf4\xf5\xff", k=rng.randint(1, 40))
    )
    data = noise * 40 + noise[: rng.randrange(len(noise))]
    text = data.decode(errors="replace")
    config = plain(min_repeats=30)
    hit = verdict(cut(data, rng, 4), config)
    assert run_of(hit) == first_run(text, config)
    assert hit.unit == text[hit.start : hit.start + hit.period]
    counter = StreamGuard(Config(periodic=False, variation=False, recycled=False))
    counter.feed(data)
    counter.finish()
    assert counter.position == len(text)


def test_a_str_ends_an_incomplete_character_but_an_empty_one_does_not():
    config = plain(min_unit=2)
    assert verdict([b"\xe4\xb8", "x", b"\xe4", "x"], config).unit == "\ufffdx"
    assert verdict([b"\xe4\xb8", "", b"\x80x", "一x"], config).unit == "一x"


def test_a_detection_is_latched_until_reset():
    guard = StreamGuard()
    hit = guard.feed(LOOP)
    assert (
        guard.feed("fresh text") is guard.feed(b"") is guard.feed_token(1) is guard.finish() is guard.detection is hit
    )
    assert guard.position == hit.end
    guard.reset()
    assert (guard.detection, guard.position, guard.feed("fresh text")) == (None, 0, None)
    guard.reset()
    assert guard.feed(LOOP) == hit


@pytest.mark.parametrize(("method", "argument"), [("feed", "a"), ("feed", b""), ("feed_token", 1), ("feed_tokens", [])])
def test_feeding_after_finish_needs_a_reset(method, argument):
    guard = StreamGuard()
    assert guard.finish() is guard.finish() is None
    with pytest.raises(RuntimeError, match="reset"):
        getattr(guard, method)(argument)
    guard.reset()
    assert getattr(guard, method)(argument) is None


def test_raw_ids_and_text_do_not_mix():
    guard = StreamGuard()
    guard.feed("a")
    with pytest.raises(ValueError, match="began with text"):
        guard.feed_token(1)
    guard.reset()
    guard.feed("")
    guard.feed_token(1)
    with pytest.raises(ValueError, match="began with raw token ids"):
        guard.feed("a")
    assert guard.position == 1


def test_raw_ids_count_tokens():
    unit = list(range(50_000, 50_020))
    hit = StreamGuard().feed_tokens([1, 2, 3, *unit * 100])
    assert (hit.kind, hit.start, hit.period) == ("periodic", 3, 20)
    assert hit.unit == " ".join(map(str, unit))


def test_raw_ids_that_shuffle_are_recycled():
    rng = random.Random(0)
    passages = [rng.choices(range(50_000), k=60) for _ in range(8)]
    guard = StreamGuard(Config(periodic=False))
    assert guard.feed_tokens([token for _ in range(200) for token in rng.choice(passages)]).kind == "recycled"


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.int32,
        np.int64,
        lambda ids: np.repeat(ids, 2)[::2],
        lambda ids: np.array(ids[::-1])[::-1],
        lambda ids: list(np.int32(ids)),
    ],
)
def test_feed_tokens_takes_lists_and_arrays(form):
    assert run_of(StreamGuard(plain()).feed_tokens(form([9, 1, 2, 3, 1, 2, 3, 4]))) == (1, 7, 3)


@pytest.mark.parametrize(
    "form", [bytearray, memoryview, type("Bytes", (bytes,), {}), lambda data: type("Str", (str,), {})(data.decode())]
)
def test_feed_takes_buffers_and_subclasses(form):
    assert StreamGuard().feed(form(LOOP.encode())) == verdict(LOOP)


@pytest.mark.parametrize(
    ("method", "argument", "error", "message"),
    [
        ("feed", None, TypeError, "str or UTF-8 bytes, not NoneType"),
        ("feed", 7, TypeError, "not int"),
        ("feed", np.arange(3), TypeError, "ndarray"),
        ("feed_token", "a", TypeError, "must be an int, not str"),
        ("feed_token", 1.0, TypeError, "not float"),
        ("feed_token", True, TypeError, "not bool"),
        ("feed_token", -1, ValueError, "from 0 to 2147483647, not -1"),
        ("feed_token", 2**31, ValueError, "not 2147483648"),
        ("feed_token", 2**70, ValueError, "from 0 to 2147483647"),
        ("feed_tokens", [0, 0, -1], ValueError, "not -1"),
        ("feed_tokens", [0, 0, 2**70], ValueError, "64 bits"),
        ("feed_tokens", [0, 0, None], TypeError, "each of ids must be an int"),
        ("feed_tokens", np.array([0, 0, 2**32]), ValueError, "not 4294967296"),
        ("feed_tokens", np.zeros(3), TypeError, "int32 or int64 array, not float64"),
        ("feed_tokens", np.zeros(3, ">i4"), TypeError, ">i4"),
        ("feed_tokens", np.zeros((2, 2), np.int64), ValueError, "one dimension, not 2"),
        ("feed_tokens", "abc", TypeError, "not str"),
        ("feed_tokens", b"abcd", TypeError, "not bytes"),
    ],
)
def test_a_bad_argument_names_its_fault_and_changes_nothing(method, argument, error, message):
    guard = StreamGuard(plain(), Vocabulary([b"a"]))
    guard.feed_token(0)
    with pytest.raises(error, match=message):
        getattr(guard, method)(argument)
    assert (guard.position, guard.detection) == (1, None)


def test_memory_does_not_grow_with_the_stream():
    megabyte = Writer().prose(1_000_000)
    guard = StreamGuard()
    guard.feed(megabyte)
    after_one = guard.nbytes
    for _ in range(20):
        assert guard.feed(megabyte) is None
    assert guard.nbytes == after_one <= 32 * 1024


@pytest.mark.parametrize("longest", [140, 300, 1700])
def test_memory_stays_bounded_when_many_periods_are_live(longest):
    w = Writer()
    guard = StreamGuard(Config(variation=False, recycled=False))
    for chunk in cut(take(endless(lambda _: "-" * w.rng.randint(128, longest) + w.name()), 100_000), w.rng, 100):
        assert guard.feed(chunk) is None
        assert guard.nbytes <= 32 * 1024
