import copy
import io
import itertools
import pickle
import random
from dataclasses import make_dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinguard import ToolConfig, ToolGuard
from support.tool_runs import (
    DOUBTFUL,
    HEALTHY,
    LOOPS,
    REPETITIVE,
    cycle,
    first_blocked,
    first_noted,
    polls,
    reads,
    word,
)

PLAIN = ToolConfig.preset("pi-repetition-guard")


def after(calls, config=None):
    guard = ToolGuard(config)
    for call in calls:
        guard.record(*call)
    return guard


@pytest.mark.parametrize("shape", LOOPS)
def test_loop_gets_a_note_and_is_then_blocked(shape):
    calls, noted_by, blocked_by = LOOPS[shape]
    for seed in range(5):
        run = list(itertools.islice(calls(random.Random(seed)), 400))
        noted, blocked = first_noted(run), first_blocked(run)
        assert 4 <= noted <= noted_by
        assert noted < blocked <= blocked_by


@pytest.mark.parametrize("shape", DOUBTFUL)
def test_doubtful_loop_gets_a_note(shape):
    for seed in range(3):
        run = list(DOUBTFUL[shape](random.Random(seed)))
        assert first_noted(run) <= 30
        assert first_blocked(run[:150]) is None


@pytest.mark.parametrize("shape", HEALTHY)
def test_progress_is_left_alone(shape):
    for seed in range(3):
        run = list(HEALTHY[shape](random.Random(seed)))
        assert (first_noted(run), first_blocked(run)) == (None, None)


@pytest.mark.parametrize("shape", REPETITIVE)
def test_repetitive_work_has_room_to_go_on(shape):
    for seed in range(3):
        assert first_blocked(REPETITIVE[shape](random.Random(seed))) is None


def test_notes_grow_rarer_and_the_last_one_announces_the_block():
    guard = ToolGuard()
    given = {number: note for number in range(1, 101) if (note := guard.record("press_key", {"key": "Down"}, "ok"))}
    assert list(given) == [6, 11, 21, 41, 76, 81]
    assert [number for number, note in given.items() if "will be blocked" in note] == [76, 81]


def test_a_stall_blocks_only_calls_like_its_own():
    guard = after(("shell", {"command": f"curl example.org/{word(i)}"}, "HTTP/1.1 404") for i in range(45))
    assert guard.check("shell", {"command": "curl example.org/other"})
    assert guard.check("shell", {"command": "cat README.md"}) is None
    assert guard.check("search", {"command": "curl example.org/other"}) is None


def test_a_call_that_kept_failing_is_free_again_once_it_has_passed():
    guard = after(itertools.islice(LOOPS["edits with one failure"][0](random.Random(0)), 100))
    assert guard.check("shell", {"command": "pytest -q"})
    guard.record("shell", {"command": "pytest -q"}, "12 passed")
    assert guard.check("shell", {"command": "pytest -q"}) is None


def test_a_call_that_kept_failing_may_run_again_after_other_work():
    guard = after(itertools.islice(LOOPS["edits with one failure"][0](random.Random(0)), 100))
    for i in range(8):
        assert guard.check("shell", {"command": "pytest -q"})
        guard.record("read", {"path": word(i)}, f"import {word(i + 900)}")
    assert guard.check("shell", {"command": "pytest -q"}) is None


def test_duplicates_in_one_reply_are_blocked_beyond_the_allowance():
    guard = ToolGuard()
    before = pickle.dumps(guard)
    hits = guard.check_all([("ls", {"path": "."})] * 66 + [("read", {})])
    assert [hit is not None for hit in hits] == [False] * 4 + [True] * 62 + [False]
    assert (hits[4].start, hits[4].end, hits[4].period, hits[4].repeats) == (0, 5, 1, 5)
    assert pickle.dumps(guard) == before


def test_a_reply_may_hold_a_large_batch_or_many_key_presses():
    assert not any(ToolGuard().check_all(("read", {"path": word(i)}) for i in range(500)))
    assert not any(ToolGuard().check_all([("press_key", {"key": "Down"})] * 30))
    assert not any(ToolGuard(ToolConfig(exempt=["ls"])).check_all([("ls", {})] * 30))
    assert ToolGuard().check_all([]) == []


@pytest.mark.parametrize(
    ("call", "allowed"), [(("taste", {"name": "Rechts"}), 8), (("uuid", {}), 8), (("bash", {"command": "ls"}), 4)]
)
def test_a_terse_call_that_may_act_gets_more_copies_in_a_reply(call, allowed):
    assert ToolGuard().check_all([call] * 66).count(None) == allowed


def test_check_all_knows_the_calls_before_the_reply():
    assert [bool(hit) for hit in after([("ls", {}, "a")] * 4).check_all([("pwd", {}), ("ls", {})])] == [False, True]
    assert [bool(hit) for hit in after([("ls", {})] * 2, PLAIN).check_all([("ls", {})] * 2)] == [False, True]


class Page:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return "<Page>"


class Broken:
    def __repr__(self):
        raise OSError

    def tolist(self):
        raise OSError


def long_array(middle):
    array = np.zeros(5000)
    array[2500] = middle
    return array


@pytest.mark.parametrize(
    "make", [Page, long_array, lambda n: {"rows": [long_array(n)]}, make_dataclass("Row", ["value"], slots=True)]
)
def test_results_are_compared_by_content(make):
    assert first_blocked([("query", {}, make(1)) for _ in range(9)]) == 5
    assert first_blocked(("query", {}, make(n)) for n in range(30)) is None


def test_data_frames_are_compared_by_content():
    pandas = pytest.importorskip("pandas")
    assert first_blocked([("query", {}, pandas.DataFrame(long_array(1))) for _ in range(9)]) == 5
    assert first_blocked(("query", {}, pandas.DataFrame(long_array(n))) for n in range(30)) is None


def test_one_changed_cell_of_an_array_is_news():
    calls = [("query", {}, np.array([1, 2, n * 37 % 101, 4])) for n in range(100)]
    assert (first_noted(calls), first_blocked(calls)) == (None, None)


class Cursor(Page):
    __slots__ = ("row",)


@pytest.mark.parametrize(
    "result",
    [object(), Broken(), [Broken()], (n for n in "ab"), io.StringIO("text"), Cursor("a"), np.zeros((1000, 1000))],
)
def test_a_result_that_cannot_be_read_counts_as_new(result):
    calls = [("query", {}, result)] * 30
    assert (first_noted(calls), first_blocked(calls)) == (None, None)


def test_arguments_that_cannot_be_read_are_known_by_identity():
    assert first_blocked([("query", {"on": Broken()}, "text")] * 9) == 5


def test_a_copy_goes_on_where_the_guard_was():
    guard = pickle.loads(pickle.dumps(after([("read", {}, "text")] * 3)))
    assert guard.record("read", {}, "text")
    assert guard.check("read", {})


def test_detection_counts_calls_and_names_the_call():
    guard = after([("ls", {}, "a b"), *[("read", {"path": "a"}, "text")] * 4])
    hit = guard.check("read", '{"path": "a"}')
    assert (hit.kind, hit.start, hit.end, hit.period, hit.repeats) == ("tool", 1, 6, 1, 5)
    assert hit.unit == 'read({"path":"a"})'


def test_detection_of_a_cycle_gives_its_length():
    calls = list(itertools.islice(cycle(5), 12))
    hit = after(calls[:11]).check(*calls[11][:2])
    assert (hit.start, hit.end, hit.period, hit.repeats) == (0, 12, 5, 3)


def test_another_call_may_follow_a_loop_and_a_new_result_ends_it():
    guard = after([("read", {}, "text")] * 4)
    assert guard.check("write", {}) is None
    guard.record("write", {}, "ok")
    assert guard.check("read", {}) is None


def test_check_changes_no_state():
    guard = after([("read", {}, "text")] * 3)
    before = pickle.dumps(guard)
    assert [guard.check("read", {}) for _ in range(10)] == [None] * 10
    assert pickle.dumps(guard) == before


def test_reset_forgets():
    guard = after([("read", {}, "text")] * 4)
    guard.reset()
    assert guard.check("read", {}) is None


def test_without_results_identical_calls_are_counted():
    assert first_blocked([("read", {})] * 9) == 4
    assert first_blocked([("read", {}, "")] * 9) == 5  # An empty result is a result.
    assert first_blocked([("sleep", {}, None, 60)] * 200) == 102


@pytest.mark.parametrize("result", ["same", None])
def test_a_tool_can_be_exempt_or_have_its_own_limit(result):
    calls = [("poll", {}, result)] * 300
    assert first_blocked(calls, ToolConfig(exempt=["poll"])) is None
    assert first_blocked(calls, ToolConfig(limits={"poll": 250})) == 251
    assert first_blocked(calls, ToolConfig(limits={"poll": 2})) == 3
    assert first_blocked(calls, ToolConfig(limits={"other": 250}, exempt={"another"})) == first_blocked(calls)


def test_own_limit_also_covers_noise():
    assert first_blocked(polls(f"10:00:{i:02} busy" for i in range(40)), ToolConfig(limits={"status": 50})) is None


@pytest.mark.parametrize("padding", ["", "line\n" * 50_000])
def test_noise_at_either_end_of_a_result_is_seen_but_so_is_a_change_in_its_middle(padding):
    assert first_blocked(reads(f"attempt {i * 7}\n{padding}{padding}at 10:00:{i:02}" for i in range(20))) == 13
    assert first_blocked(polls(f"10:00:{i:02}\n{padding}{'x' * i}\n{padding}" for i in range(20))) is None


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.text("xy", max_size=2)), max_size=40))
def test_preset_blocks_the_fourth_identical_call_in_eight_whatever_the_results(calls):
    guard = ToolGuard(PLAIN)
    for i, (name, number, result) in enumerate(calls):
        count = sum(call[:2] == (name, number) for call in calls[max(0, i - 7) : i + 1])
        assert (guard.check(name, {"n": number}) is not None) == (count >= 4)
        guard.record(name, {"n": number}, result, seconds=100)


def test_pi_no_spin_has_no_tool_rule():
    assert first_blocked([("read", {}, "text")] * 50, ToolConfig.preset("pi-no-spin")) is None


def test_spellings_of_one_call_are_one_call():
    spellings = [
        {"a": 1, "b": {"é": [1, 2], "d": None}},
        {"b": {"d": None, "é": (1, 2)}, "a": 1},
        ' {"b" : {"\\u00e9":[1,\n 2], "d":null}, "a":1}',
        '{"a":1,"b":{"é":[1,2],"d":null}}'.encode(),
    ]
    assert first_blocked([("f", spelling) for spelling in spellings]) == 4
    assert first_blocked([("f", nothing) for nothing in ({}, "", " {} ", None)]) == 4
    assert first_blocked([("f", {"text": " " * i}) for i in range(9)]) is None


def nested(leaf):
    for _ in range(5_000):
        leaf = {"k": [leaf]}
    return leaf


def circular(leaf):
    value = [leaf]
    value.append(value)
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda n: f'{{"cut": "off {n}',
        lambda n: "[" * 100_000 + str(n),
        lambda n: {"text": "x" * 1_000_000 + str(n)},
        lambda n: {1: n, "mixed": {(2, 3): b"\xff"}},
        lambda n: {"big": 10**5000 + n},
        lambda n: f'{{"big": {"9" * 5000}{n}}}',
        lambda n: {"lone": f"\ud800 {n}", "set": {n, "a"}, "nan": float("nan")},
        lambda n: b"\xff\xfe" + bytes([n + 48]),
        nested,
        circular,
    ],
)
def test_awkward_values_are_told_apart_as_arguments_and_as_results(make):
    guard = after([("f", make(1), make(1)) for _ in range(4)])
    assert len(guard.check("f", make(1)).unit) <= 200
    assert guard.check("f", make(2)) is None
    guard.record("f", make(1), make(2))
    assert guard.check("f", make(1)) is None


def test_memory_is_bounded_and_holds_no_text():
    guard = ToolGuard()
    sizes = []
    for _ in range(2):
        for i in range(guard._position, guard._position + 1500):
            guard.record("note", {"text": f"secret word{chr(0x4E00 + i)}"}, "private")
            guard.record("poll", {}, f"private {i}")
        sizes.append(len(pickle.dumps(guard)))
    assert sizes[1] < 1.05 * sizes[0] < 40_000
    assert b"secret" not in pickle.dumps(guard)
    assert b"private" not in pickle.dumps(guard)


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        ((None, {}), TypeError, "name"),
        (("f", {}, "", "1"), TypeError, "seconds"),
        (("f", {}, "", -1), ValueError, "seconds"),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(call, error, named):
    guard = after([("f", {}, "")])
    before = pickle.dumps(copy.deepcopy(guard))
    with pytest.raises(error, match=named):
        guard.record(*call)
    assert pickle.dumps(copy.deepcopy(guard)) == before
