import itertools
import json
import pickle
import pprint
import random
import sys
import threading

import pytest

from spinguard import Config, Detection, Report, StreamGuard, analyze, detect
from spinguard.analysis import text_before
from support.asked import CASES
from support.shapes import LOOPS, SCRIPTS, Writer, take

PLAN = "Here is the plan. "
STEP = "First I will open the file. "
ENDING = "\n\nAll things considered, the best choice is option C."


def test_a_healthy_text_is_its_own_cleaned_text():
    for text in ("", Writer().prose(9000)):
        assert detect(text) is None
        assert analyze(text) == Report((), 0.0, False, text, 0, None)


@pytest.mark.parametrize("copies", [40, 4000])
def test_a_loop_has_its_whole_extent_and_the_ending_is_kept(copies):
    text = PLAN + STEP * copies + "Done."
    report = analyze(text)
    [loop] = report.loops
    assert (loop.kind, loop.period, loop.repeats, loop.end) == ("periodic", len(STEP), copies, len(text) - 5)
    assert report.looped_chars == pytest.approx((copies - 1) * len(STEP), abs=2)
    assert report.looped_share == report.looped_chars / len(text)
    assert not report.runs_to_end
    assert report.cleaned == PLAN + STEP + "Done."
    assert report.first == detect(text) == StreamGuard().feed(text)
    assert pickle.loads(pickle.dumps(report)) == report
    assert repr(loop) in pprint.pformat([loop])


@pytest.mark.parametrize("tail", ["", "First I wi", "\n", "</s>", "<|im_end|>\n"])
def test_a_text_that_is_cut_off_in_its_loop_runs_to_the_end(tail):
    report = analyze(PLAN + STEP * 200 + tail)
    assert report.runs_to_end
    assert report.cleaned == PLAN + STEP


@pytest.mark.parametrize("config", [Config(), Config(sensitivity="high"), Config(variation_span=600)])
@pytest.mark.parametrize("shape", LOOPS)
def test_a_text_that_ends_near_a_guards_stop_gets_the_guards_verdict(shape, config):
    text = take(LOOPS[shape](Writer()), 12_000)
    hit = StreamGuard(config).feed(text)
    for length in [hit.end + step for step in (-300, -1, 0, 1, 300)] if hit else [len(text)]:
        guard = StreamGuard(config)
        guard.feed(text[:length])
        assert detect(text[:length], config) == guard.finish()


def test_every_loop_is_found():
    writer = Writer()
    between, last = "\n" + writer.prose(2000) + "\n", "\n" + writer.prose(500)
    report = analyze(STEP * 90 + between + "I am sure of it. " * 900 + last)
    assert [loop.repeats for loop in report.loops] == [90, 900]
    assert report.cleaned == STEP + between + "I am sure of it. " + last


def test_a_last_copy_without_its_separator_is_not_kept_twice():
    assert analyze(" ".join(["I am sure."] * 900) + ENDING).cleaned == "I am sure." + ENDING


@pytest.mark.parametrize("indent", [None, 2])
def test_cleaned_json_stays_valid(indent):
    first, row = {"name": "Ada", "tags": ["x"]}, {"name": "Bo", "tags": ["y", "z"]}
    rows = json.loads(analyze(json.dumps({"rows": [first] + [row] * 3000}, indent=indent)).cleaned)["rows"]
    assert rows in ([first, row], [first, row, row])


def test_a_run_with_a_slip_in_it_is_one_loop():
    report = analyze(PLAN + STEP * 90 + STEP.replace("file", "fiel") + STEP * 20 + ENDING)
    assert len(report.loops) == 1
    assert report.cleaned.endswith(ENDING.strip())
    assert report.cleaned.count(STEP.strip()) <= 2


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("shape", LOOPS)
def test_each_shape_is_cut_out_from_between_healthy_text(shape, script):
    writer = Writer(script)
    opening, loop = writer.prose(1500) + "\n", take(LOOPS[shape](writer), 30_000)
    mid_word = next((end for end in range(-1, -200, -1) if (loop[end - 1] + loop[end]).isalpha()), None)
    assert analyze(opening + loop[:mid_word]).runs_to_end
    report = analyze(opening + loop + ENDING)
    assert not report.runs_to_end
    assert report.cleaned.startswith(opening[:1200])
    assert report.cleaned.endswith(ENDING.strip())
    assert report.looped_chars > 0.7 * len(loop)
    assert all(a.end <= b.start for a, b in itertools.pairwise(report.loops))


@pytest.mark.parametrize("opening", ["", "Here is the plan.\n", "Here is the plan:\n"])
def test_the_first_of_numbered_repeats_is_kept(opening):
    steps = [f"Step {number}: I will look at the meter once more.\n" for number in range(1, 600)]
    assert analyze(opening + "".join(steps) + "It reads 42.").cleaned == opening + steps[0] + "It reads 42."


def test_a_conclusion_in_the_loops_own_words_is_kept():
    writer, generator = Writer(), random.Random(0)
    doubts = [writer.sentence() + "\n" for _ in range(12)]
    conclusion = "So the ferry leaves at noon, and that is final."
    circles = ["".join(generator.choices(doubts, k=150)) for _ in range(2)]
    report = analyze(circles[0] + conclusion + "\n" + circles[1] + conclusion)
    assert report.cleaned.endswith(conclusion)
    assert not report.runs_to_end
    assert analyze(circles[0] + circles[1].rstrip()).runs_to_end


@pytest.mark.parametrize("ending", ["\nAnswer: B", "\n\nSo the final result is 42"])
def test_an_ending_needs_no_full_stop(ending):
    loop = take(LOOPS["wait-templated"](Writer()), 30_000).rpartition(".")[0] + "."
    assert analyze(loop + ending).cleaned.endswith(ending.strip())


def test_an_answer_may_repeat_its_drafts():
    draft = Writer().prose(3500) + "\n"
    thinking = f"<think>\n{draft}Once more:\n{draft}"
    assert detect(f"{thinking}Final answer:\n{draft}") is not None
    assert analyze(f"{thinking}</think>\n{draft}").loops == ()


def test_a_loop_in_the_thinking_leaves_the_tag_and_the_answer():
    report = analyze(f"<think>{STEP * 200}</think>{STEP}{ENDING}")
    assert report.cleaned == f"<think>{STEP}</think>{STEP}{ENDING}"


def test_a_flood_of_closing_tags_is_a_loop():
    text = "Fine, that is all.</think>\n" * 300
    assert detect(text) == StreamGuard().feed(text)


def test_only_what_goes_past_the_request_is_cut():
    case = CASES["english words"]
    assert analyze(case.answer(), prompt=case.prompt).loops == ()
    assert analyze(case.overrun(), prompt=case.prompt).cleaned == case.answer()


def test_another_repetition_in_the_prompt_keeps_no_copies():
    assert analyze(PLAN + STEP * 200, prompt="Never touch the backups. " * 40).cleaned == PLAN + STEP


@pytest.mark.parametrize("name", ["a log with times", "english words", "numbered labels"])
def test_a_long_prompt_still_excuses_its_part_after_many_loops(name):
    case, writer = CASES[name], Writer()
    prompt = f"{writer.prose(9000)}\n\n{case.prompt}\n\n{writer.prose(9000)}"
    loops = "".join(f"{writer.prose(900)}\n" + (writer.sentence() + "\n") * 200 for _ in range(30))
    loops += writer.prose(900) + "\n"
    report = analyze(loops + case.answer(), prompt=prompt)
    assert report.loops == analyze(loops).loops
    assert len(report.loops) == 30
    assert report.cleaned.endswith(case.answer())


def test_a_preset_decides_what_a_loop_is():
    assert analyze("Go. " + "again " * 8 + "Stop.", Config.preset("pi-no-spin")).cleaned == "Go. again Stop."


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (PLAN + STEP * 99, PLAN + STEP),
        ("We start: testing " + "resting testing " * 999, "We start: testing resting "),
        ("Steps:\n" + "1. Check it again\n" * 999, "Steps:\n1. Check it again\n"),
        ("好的。" + "我再想一想。" * 999, "好的。我再想一想。"),
        ("It is no" + "o" * 9999, "It is "),
        ("Hi " + "👍🏽" * 9999, "Hi 👍🏽"),
    ],
)
def test_the_text_before_an_exact_loop_ends_at_a_break(text, kept):
    hit = detect(text)
    assert text_before(text, hit) == text_before(text[: hit.end], hit) == kept


def test_the_text_before_any_other_loop_ends_with_a_whole_sentence():
    text = "Pi is 3.14. He said “enough.” Then he wavered again and again"
    assert text_before(text, Detection("recycled", 44, 60)) == "Pi is 3.14. He said “enough.” "
    assert text_before("word " * 200, Detection("salad", 502, 900)) == "word " * 100


def test_a_detection_may_lie_beyond_the_text():
    assert text_before("Short.", Detection("periodic", 50, 900, 10, 85)) == "Short."
    assert text_before("Cut short", Detection("recycled", 50, 900)) == "Cut short"
    assert text_before("", Detection("tool", 0, 3, 1, 3)) == ""


def test_cleaning_only_takes_text_away():
    generator = random.Random(0)
    configs = [Config(min_span=0), Config.preset("pi-repetition-guard"), Config(sensitivity="high")]
    for _ in range(300):
        units = ("".join(generator.choices("ab 1.\n。字\ud800", k=generator.randint(1, 30))) for _ in range(5))
        text = "".join(unit * generator.choice([1, 3, 60]) for unit in units)
        report = analyze(text, generator.choice(configs))
        letters = iter(text)
        assert all(letter in letters for letter in report.cleaned)
        assert 0 <= report.looped_share <= 1
        assert all(a.end <= b.start for a, b in itertools.pairwise(report.loops))


@pytest.mark.parametrize("function", [detect, analyze])
@pytest.mark.parametrize("text", [None, float("nan"), ["a"]])
def test_a_missing_text_is_refused(function, text):
    with pytest.raises(TypeError, match="text must be a str"):
        function(text)


@pytest.mark.parametrize("function", [detect, analyze])
def test_other_threads_run_meanwhile(function):
    text = Writer().prose(300_000)
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here on, only a call that releases the GIL lets the other thread run.
    try:
        other.start()
        gate.release()
        assert any(function(text) is not ran and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
