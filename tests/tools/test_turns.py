import itertools

import pytest

from spinguard import ToolConfig
from spinguard.tools import TurnGuard
from support.tool_runs import word

PROMISE = "I will now update the configuration file and then restart the service."


def first(turns, config=None):
    """The numbers, from 1, of the first turn that gets a note and of the first that is refused."""
    guard, noted = TurnGuard(config), None
    for number, turn in enumerate(itertools.islice(turns, 40), 1):
        if guard.check(turn[0]):
            return noted, number
        if guard.record(*turn):
            noted = noted or number
    return noted, None


@pytest.mark.parametrize(
    "turns",
    [
        [("Go on.", PROMISE)],
        [("Thanks!", "You're welcome!"), ("Much appreciated.", "Anytime."), ("Goodbye!", "Take care.")],
        [("👍", "🆗")],
        [("請繼續", "好的，我馬上處理。")],
        [("", "")],
    ],
)
def test_turns_that_say_nothing_new_get_a_note_and_are_then_refused(turns):
    noted, refused = first(itertools.cycle(turns))
    assert noted < refused <= 6


def test_a_sentence_needs_no_spaces():
    turns = [
        ("继续", "好的，我现在就去更新配置文件，然后重启服务。"),
        ("请继续", "明白了，我会先检查日志，再把结果告诉你。"),
    ]
    assert first(itertools.cycle(turns)) == (5, 7)


def test_stock_phrases_in_any_language_get_a_note():
    turns = [("Danke dir!", "Gern geschehen!"), ("Alles klar.", "Bis dann."), ("Super, danke.", "Ich warte.")]
    assert first(itertools.cycle(turns)) == (9, None)


def test_one_sentence_in_answer_to_anything_gets_only_a_note():
    assert first((f"Please fix {word(i)}.", PROMISE) for i in itertools.count()) == (4, None)


@pytest.mark.parametrize(
    "turn",
    [
        lambda i: ("continue", f"Chapter {i}: the {word(i)}"),
        lambda i: (f"Is this spam: {word(i)}", "No."),
        lambda i: (f"Label row {i}", '{"label": "other", "why": "it fits none of the listed kinds at all"}'),
        lambda i: ("Roll a die.", str(i * 5 % 6 + 1)),
        lambda i: ("ok", "Done.", f"edit({word(i)})"),
        lambda i: (f"Heartbeat at 10:{i:02}", "OK"),
    ],
)
def test_turns_in_which_either_side_brings_something_are_left_alone(turn):
    assert first(map(turn, itertools.count())) == (None, None)


@pytest.mark.parametrize("preset", ["pi-no-spin", "pi-repetition-guard"])
def test_the_presets_never_compare_turns(preset):
    assert first(itertools.repeat(("Go on.", PROMISE)), ToolConfig.preset(preset)) == (None, None)
