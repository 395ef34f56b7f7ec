"""Variation and recycled text, each on its own."""

import pytest

from spinguard import Config, StreamGuard
from support.reference import verdict
from support.shapes import LOOPS, SCRIPTS, Writer, take

VARIATION = Config(periodic=False, recycled=False)
RECYCLED = Config(periodic=False, variation=False)
# Fires at the end of the first segment that restates another.
FIRST_RESTATEMENT = VARIATION.replace(variation_literal=True, variation_span=0, variation_overlap=0.7)

pytestmark = pytest.mark.usefixtures("vector_path")


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("config", "shape", "kind"), [(VARIATION, "sign-off-shuffle", "variation"), (RECYCLED, "recycled-list", "recycled")]
)
def test_a_long_healthy_opening_does_not_hide_a_loop(script, config, shape, kind):
    w = Writer(script)
    opening = w.prose(100_000)
    text = opening + take(LOOPS[shape](w), 12_000)
    hit = verdict(text, config)
    assert (hit.kind, hit.period, hit.repeats) == (kind, None, None)
    assert len(opening) <= hit.start < hit.end
    assert hit.unit == text[hit.end - 200 : hit.end]


def test_each_signal_can_be_switched_off():
    text = "I will check the file once more. " * 1000
    assert verdict(text).kind == "periodic"
    assert verdict(text, VARIATION).kind == "variation"
    assert verdict(text, RECYCLED).kind == "recycled"
    assert verdict(text, Config(periodic=False, variation=False, recycled=False)) is None


@pytest.mark.parametrize("stop", [". ", "! ", "? ", "… ", "\n", "\r", "。", "！", "？", "।", "؟"])
def test_segments_end_at(stop):
    segment = "check the file" + stop
    hit = verdict(segment + "  " + segment + "and more", FIRST_RESTATEMENT)
    assert (hit.start, hit.end) == (len(segment) + 2, 2 * len(segment) + 2)


@pytest.mark.parametrize("joint", [".", ", ", "; ", " "])
def test_segments_do_not_end_at(joint):
    assert verdict(("check the file" + joint) * 3, FIRST_RESTATEMENT) is None


@pytest.mark.parametrize(
    ("other", "restates"), [("abcdefghijklmnopqrstuvwXY", True), ("abcdefghijklmnopqrSTUVWXY", False)]
)
def test_overlap_is_shared_shingles_over_all_shingles(other, restates):
    """Of 21 shingles each, 19 shared make 19/23, and 14 make 14/28."""
    assert bool(verdict(f"abcdefghijklmnopqrstuvwxy\n{other}\n", FIRST_RESTATEMENT)) == restates


def test_segments_shorter_than_a_shingle_compare_whole():
    assert verdict("Yes.\nNo.\nOK\nSo\n", FIRST_RESTATEMENT) is None
    assert verdict("Yes.\nNo.\nOK\nNo.\n", FIRST_RESTATEMENT).start == 12


def test_finish_judges_a_segment_without_a_stop():
    guard = StreamGuard(FIRST_RESTATEMENT)
    assert guard.feed("check the file\ncheck the file") is None
    assert guard.finish().end == 29


def test_a_list_marker_is_nothing_new_but_other_numbers_are():
    item = Writer().sentence(12)
    assert verdict("".join(f"{n}. {item}\n" for n in range(100))).end < 5000
    assert verdict("".join(f"| {n} | {item}\n" for n in range(100))) is None


def test_a_counter_is_a_loop_in_the_end_and_data_is_not():
    rng = Writer().rng
    assert verdict("".join(f"measured {n} units\n" for n in range(3000, 0, -1))).kind == "variation"
    assert verdict("".join(f"measured {rng.randrange(10**5)} units\n" for _ in range(9000))) is None


def test_whitespace_without_end_is_a_loop_however_it_is_mixed():
    hit = verdict("x" + "".join(Writer().rng.choices(" \t\n", k=5000)))
    assert (hit.kind, hit.start, hit.end) == ("recycled", 1, 2001)
