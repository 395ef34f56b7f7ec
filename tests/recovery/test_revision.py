import pytest

from spinguard.protocols import for_history
from spinguard.protocols.conversation import exchanges
from spinguard.recovery.revision import with_advice
from spinguard.tools.replay import Advice
from support.histories import FORMATS, Call

NOTE = Advice("note", "Mind.")


@pytest.fixture(params=FORMATS.values(), ids=FORMATS.keys())
def form(request):
    return request.param


def called(form):
    return [form.user("Which port?"), *form.reply("", calls=[Call("1", "read", {}, "8080")])]


def advised(messages):
    """The last result, and the last message's own words."""
    history = for_history(messages)
    conversation = history.conversation(with_advice(history, messages, NOTE))
    return exchanges(conversation)[-1][1].text, conversation[-1].text


def test_a_note_on_a_call_without_an_id_joins_the_last_result(form):
    result, words = advised(called(form))
    assert ("Mind." in result, words) == (True, "")


def test_a_note_on_a_turn_joins_the_users_words_and_not_an_old_result(form):
    result, words = advised([*called(form), *form.reply("8080."), form.user("Go on.")])
    assert ("Mind." in result, words.endswith("Mind.")) == (False, True)
