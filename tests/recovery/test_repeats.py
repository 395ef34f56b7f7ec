"""A loop that a client stored does not reach the model again."""

import json

import pytest

from spinguard import Config, Settings, StreamGuard, Supervisor, detect
from spinguard.protocols import for_history
from spinguard.recovery.repeats import without_looped_reasoning
from support.histories import FORMATS, Call, prose
from support.scripted import ANSWER, UNIT, Model, pieces, run_sync

SOUND = "The port must be in one of the settings files.\n"


def cut(messages, config=None):
    return without_looped_reasoning(for_history(messages), messages, config)


def conversation(form, thought, text="Done.", calls=(), extra=""):
    later = form.reply("Yes.", prose(1, 300), extra=extra)
    first = form.reply(text, thought, calls, extra=extra)
    return [form.user("Go."), *first, *([] if calls else [form.user("Sure?")]), *later, form.user("Thanks.")]


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("extra", ["", "signed"])
@pytest.mark.parametrize(("text", "calls"), [("Done.", ()), ("", [Call("1", "read", {}, "8080")]), ("", ())])
def test_looped_reasoning_is_cut_and_the_request_stays_valid(form, text, calls, extra):
    history = conversation(form, SOUND + UNIT * 112 + ANSWER, text, calls, extra)
    result = cut(history)
    form.check(result, history)
    assert json.dumps(result).count(UNIT.strip()) <= 2
    assert all(kept in json.dumps(result) for kept in (text, "Yes.", "8080" * len(calls)))


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_a_history_without_a_looped_thought_is_left_alone(form):
    history = conversation(form, prose(0, 5000), UNIT * 112)
    assert all(new is old for new, old in zip(cut(history), history, strict=True))


@pytest.mark.parametrize("sensitivity", ["low", "normal", "high"])
@pytest.mark.parametrize("unit", ["Wait. ", UNIT, "让我再检查一下这个配置文件。", prose(3, 700) + ".\n"])
def test_what_a_client_saw_of_a_stopped_loop_is_cut_though_no_guard_fired_on_it(unit, sensitivity):
    config = Config(sensitivity=sensitivity)
    guard, seen = StreamGuard(config), ""
    for piece in pieces(SOUND + unit * 3000):
        if guard.feed(piece):
            break
        seen += piece
    (_, message) = cut([{"role": "user", "content": "Go."}, {"role": "assistant", "reasoning": seen + ANSWER}], config)
    assert message["reasoning"].startswith(SOUND)
    assert message["reasoning"].endswith(ANSWER)
    assert message["reasoning"].count(unit.strip()) <= 2


@pytest.mark.parametrize("opening", ["<think>\n", ""])
def test_a_thought_between_tags_is_cut_and_its_answer_is_not(opening):
    answer = "</think>\n" + "Na na na. " * 300
    (message,) = cut([{"role": "assistant", "content": opening + SOUND + UNIT * 112 + answer}])
    assert message["content"].startswith(opening + SOUND)
    assert message["content"].endswith(answer)
    assert message["content"].count(UNIT.strip()) <= 2


def test_the_unsigned_thought_of_a_stopped_attempt_goes_whole():
    _, answer = good = FORMATS["messages"].reply("Done.", SOUND)[0]["content"]
    looped = {"type": "thinking", "thinking": UNIT * 112, "signature": ""}
    (message,) = cut([{"role": "assistant", "content": [looped, *good]}])
    assert message["content"] == [answer]  # The later thought was signed with the steer before it.


@pytest.mark.parametrize(
    ("settings", "is_cut"),
    [(Settings(), True), (Settings(enabled=False), False), (Settings.preset("pi-repetition-guard"), False)],
)
def test_recover_cuts_from_the_first_attempt_and_says_so(settings, is_cut):
    history, model = conversation(FORMATS["chat"], UNIT * 112), Model(ANSWER)
    done = run_sync(model, history, supervisor=Supervisor(settings))[-1]
    assert model.requests == [done.messages]
    assert done.shortened == (done.messages != history) == is_cut


def test_a_signed_thought_may_copy_the_repetition_that_the_user_gave():
    form, log = FORMATS["messages"], "retrying the connection to the database\n" * 40
    (reply,) = form.reply("Forty.", f"The log says:\n{log}{ANSWER}")
    assert cut([form.user(f"Count the lines:\n{log}"), reply])[1] is reply
    assert cut([form.user("Go."), reply])[1] is not reply


def test_a_signed_thought_goes_only_if_a_guard_would_have_stopped_it():
    copies = next(n for n in range(2, 99) if detect(UNIT * n))
    history = conversation(FORMATS["messages"], UNIT * (copies - 1))
    assert cut(history) == history


def test_a_server_that_refuses_the_cut_history_gets_it_as_it_came():
    refusal = type("Refused", (Exception,), {"status_code": 400})()
    history, model = conversation(FORMATS["messages"], UNIT * 112), Model([refusal], ANSWER)
    done = run_sync(model, history)[-1]
    assert model.requests[0] != model.requests[1] == done.messages == history
    assert (done.attempts, done.shortened) == (1, False)
    with pytest.raises(type(refusal)):
        run_sync(model := Model([refusal]), history)
    assert len(model.requests) == 2
