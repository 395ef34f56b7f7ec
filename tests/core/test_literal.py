"""Variation taken literally: segments, and when one restates another."""

import pytest

from spinguard import Config, StreamGuard
from support.reference import verdict
from support.shapes import Writer

LITERAL = Config(periodic=False, recycled=False, counting=False, salad=False, variation_literal=True)
# Fires at the end of the first segment that restates another.
FIRST_RESTATEMENT = LITERAL.replace(variation_span=0, variation_overlap=0.7)

pytestmark = pytest.mark.usefixtures("vector_path")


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


@pytest.mark.parametrize(("level", "span"), [("low", 5000), ("normal", 3500), ("high", 2500)])
def test_the_span_follows_the_sensitivity(level, span):
    hit = verdict((Writer().words(20)[:49] + "\n") * 200, LITERAL.replace(sensitivity=level))
    assert (hit.kind, hit.start, hit.end) == ("variation", 50, 50 + span)
