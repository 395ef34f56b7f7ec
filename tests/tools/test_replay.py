import copy
import itertools
import random

import pytest

from spinguard import Policy, Settings, ToolConfig, ToolGuard, protocols
from spinguard.tools import notes, with_note
from spinguard.tools.replay import advise
from support.tool_histories import SHAPES, history_of, said
from support.tool_runs import HEALTHY, LOOPS, REPETITIVE, first_blocked, word

SAME = ("read", {"path": "tax.py"}, "def vat(net): ...")


def advice_on(messages, settings=None, **options):
    return advise(protocols.for_history(messages), messages, settings or Settings(), **options)


def action_on(messages, settings=None):
    advice = advice_on(messages, settings)
    return advice and advice.action


def work(count):
    return [("read", {"path": word(i + 5000)}, f"import {word(i + 9000)}") for i in range(count)]


def untimed(calls, count=None):
    """As a history holds them: without their durations, and with text for a result."""
    return [(name, arguments, str(result)) for name, arguments, result, *_ in itertools.islice(calls, count)]


@pytest.mark.parametrize("shape", SHAPES)
def test_from_messages_leaves_the_guard_where_the_calls_would(shape):
    assert ToolGuard.from_messages(history_of([SAME] * 3, shape)).check(*SAME[:2]) is None
    hit = ToolGuard.from_messages(history_of([*work(2), *[SAME] * 4], shape)).check(*SAME[:2])
    assert (hit.start, hit.end, hit.repeats, hit.unit) == (2, 7, 5, 'read({"path":"tax.py"})')


@pytest.mark.parametrize("shape", SHAPES)
def test_a_message_of_the_user_starts_afresh(shape):
    messages = [*history_of([SAME] * 9, shape), said("Once more, please.", shape)]
    assert ToolGuard.from_messages(messages).check(*SAME[:2]) is None
    assert advice_on(messages) is None


@pytest.mark.parametrize("shape", LOOPS)
def test_the_end_of_a_long_history_is_enough_to_block_where_a_live_guard_does(shape):
    calls = work(300) + untimed(LOOPS[shape][0](random.Random(1)), 250)
    blocked, messages = first_blocked(calls), history_of(calls)
    assert ToolGuard.from_messages(messages[: 2 * blocked - 1]).check(*calls[blocked - 1][:2])
    assert not ToolGuard.from_messages(messages[: 2 * blocked - 3]).check(*calls[blocked - 2][:2])
    assert "end" in (action_on(messages[: 2 * count + 1]) for count in range(blocked + 2, blocked + 8))


@pytest.mark.parametrize("shape", [*HEALTHY, *REPETITIVE])
def test_good_work_is_never_steered(shape):
    messages = history_of(untimed((HEALTHY | REPETITIVE)[shape](random.Random(0))))
    assert {action_on(messages[:end]) for end in range(len(messages), 0, -150)} <= {None, "note"}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_loop_gets_a_note_two_steers_and_an_end(shape):
    advice = [advice_on(history_of([SAME] * count, shape)) for count in range(1, 9)]
    assert [each and each.action for each in advice] == [None, None, None, "note", "steer", "steer", "end", "end"]
    assert "tax.py" in advice[4].message
    assert advice[5].message.startswith(advice[4].message + " This has happened before.")
    assert "the same tool call made 7 times" in advice[6].message


def test_the_policy_gives_the_budget_and_the_wording():
    messages = history_of([SAME] * 40)
    assert action_on(messages, Settings(policy=Policy(steers=None))) == "steer"
    assert action_on(history_of([SAME] * 5), Settings(policy=Policy(steers=0))) == "end"
    assert advice_on(history_of([SAME] * 5), Settings(policy=Policy(wording={"tool": "Halt."}))).message == "Halt."
    assert advice_on(messages, Settings(enabled=False)) is None
    assert advice_on(messages, Settings(tools=ToolConfig(exempt=["read"]))) is None


def test_a_cycle_of_50_calls_is_found_in_a_history_and_one_of_64_by_a_live_guard():
    assert action_on(history_of(work(50) * 3)) == "end"
    assert first_blocked(work(64) * 3) == 130


def test_a_large_limit_is_counted_beyond_the_horizon():
    config = ToolConfig(limits={"read": 500})
    assert ToolGuard.from_messages(history_of([SAME] * 499), config).check(*SAME[:2]) is None
    assert ToolGuard.from_messages(history_of([SAME] * 500), config).check(*SAME[:2])


def test_an_agent_that_moves_on_is_left_alone_and_its_budget_refills():
    assert advice_on(history_of([*[SAME] * 6, *work(1)])) is None
    other = ("ls", {}, "a b")
    assert action_on(history_of([*[SAME] * 6, *work(3), *[other] * 5])) == "end"
    assert action_on(history_of([*[SAME] * 6, *work(25), *[other] * 5])) == "steer"


def test_a_repeat_that_brought_something_new_was_no_loop():
    assert advice_on(history_of([*[SAME] * 4, (*SAME[:2], "def vat(gross): pass")])) is None


def test_a_note_stays_with_its_result_for_a_while():
    presses = [("press_key", {"key": "Down"}, "ok")] * 20
    advice = [advice_on(history_of(presses[:count])) for count in (5, 6, 10, 11, 18, 19)]
    assert [each and each.call_id for each in advice] == [None, "call_5", "call_5", "call_10", "call_10", None]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_duplicates_of_one_reply_cost_one_steer(shape):
    advice = advice_on(history_of([SAME] * 200, shape, together=200))
    assert advice.action == "steer"
    assert "happened before" not in advice.message
    assert advice_on(history_of(work(200), shape, together=200)) is None


def test_notes_that_the_client_kept_are_no_news():
    calls = [(*SAME[:2], with_note(SAME[2], note)) for note in (None, None, notes.STALL, notes.REPEAT)]
    assert ToolGuard.from_messages(history_of(calls)).check(*SAME[:2])


def test_a_call_that_is_known_to_have_waited_has_room():
    messages = history_of([SAME] * 9)
    assert advice_on(messages, seconds={f"call_{number}": 60.0 for number in range(9)}) is None


def test_a_new_picture_is_a_new_result():
    def shot(data):
        return "screenshot", {}, [{"type": "image", "source": {"type": "base64", "data": data}}]

    assert advice_on(history_of([shot(word(i) * 50) for i in range(30)], "messages")) is None
    assert action_on(history_of([shot("abcd")] * 5, "messages")) == "steer"


def test_the_history_is_not_changed():
    messages = history_of([SAME] * 6)
    before = copy.deepcopy(messages)
    assert advice_on(messages) == advice_on(messages)
    assert messages == before


def test_calls_without_results_and_an_empty_history_leave_a_fresh_guard():
    unanswered = [message for message in history_of([SAME] * 9) if message["role"] != "tool"]
    for messages in [], unanswered, iter(unanswered):
        assert ToolGuard.from_messages(messages).check(*SAME[:2]) is None
    assert advice_on([]) is None


@pytest.mark.parametrize("messages", ["Hello", {"messages": []}, None, [3]])
def test_what_is_no_history_is_refused(messages):
    with pytest.raises(TypeError, match="messages"):
        ToolGuard.from_messages(messages)


def chat(turns, last):
    pairs = ((said(message), {"role": "assistant", "content": reply}) for message, reply in turns)
    return [*itertools.chain.from_iterable(pairs), said(last)]


def test_agents_that_trade_acknowledgements_get_a_note_steers_and_an_end():
    turns = [("Thanks, standing by.", "Understood."), ("Great, thank you!", "You're welcome.")] * 4
    actions = [action_on(chat(turns[:count], "Noted, thanks.")) for count in range(2, 8)]
    assert actions == [None, "note", "steer", "steer", "end", "end"]
    assert advice_on(chat(turns, "Now rename the ledger module.")) is None


def test_whoever_goes_on_after_an_end_starts_afresh():
    turns = [("Thanks.", "Understood.")] * 6
    ended = advice_on(chat(turns, "Thanks.")).message
    assert advice_on(chat([*turns, ("Thanks.", ended)], "Thanks.")) is None


def test_turns_with_new_work_are_no_loop():
    messages = []
    for call in work(12):
        messages += [said("continue"), *history_of([call])[1:], {"role": "assistant", "content": "Done."}]
    assert advice_on([*messages, said("continue")]) is None
