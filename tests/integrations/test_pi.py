"""The extension's child, fed with Pi's events. tests/hosts/test_pi.py runs the whole in Pi."""

import pytest

from spinguard import Settings, ToolConfig, faults
from spinguard.integrations.pi.session import Session
from support.events import LOOP, UNIT, pieces


@pytest.fixture
def path(tmp_path):
    return tmp_path / "spinguard.json"


def started(path, settings=None, asked="Fix the rounding."):
    if settings:
        settings.save(path)
    message = {"role": "user", "content": asked}
    session = Session(path, lambda: {"system": "", "messages": [message]})
    session.handle("start")
    session.handle("message", message=message)
    return session


def streams(session, text, model="smol"):
    """Stream a reply until it is aborted. Returns the answers to its updates and to its end that say something."""
    session.handle("reply", model=model)
    answers = [session.handle("update", type="text_delta", index=0, delta=piece) for piece in pieces(text, 100)]
    answers.append(session.handle("message", message={"role": "assistant", "stopReason": "stop", "content": text}))
    return list(filter(None, answers))


def runs(session, result="a b", milliseconds=5):
    """One reply that calls `ls`. Returns the answer to its result, or to the call if that is blocked."""
    session.handle("reply", model="smol")
    call = {"type": "toolCall", "id": "c", "name": "ls", "arguments": {}}
    session.handle("message", message={"role": "assistant", "stopReason": "toolUse", "content": [call]})
    blocked = session.handle("call", id="c")
    session.handle("ran", id="c", milliseconds=milliseconds)
    message = {"role": "toolResult", "toolCallId": "c", "toolName": "ls", "content": result}
    return session.handle("message", message=message) or blocked


def test_a_loop_is_aborted_once_and_steered_when_the_run_has_settled(path):
    session = started(path)
    stop, end = streams(session, LOOP)
    assert stop["abort"]
    assert end["changes"]["stopReason"] == "aborted"
    assert session.handle("turn_end", entry="e1")["edits"][0]["targetId"] == "e1"
    assert session.handle("settled", aborted=True)["steer"].startswith("Your last reply was stopped")
    assert session.handle("request", api="openai-completions") == {"sampling": {"temperature": 1.0}}
    assert session.handle("request", api="openai-completions") == {}


@pytest.mark.parametrize(("error", "key"), [("Nothing to compact (session too small)", "steer"), ("No", "notices")])
def test_a_context_too_short_to_compact_is_no_failure(path, error, key):
    session = started(path)
    for _ in range(3):
        streams(session, LOOP)
        answer = session.handle("settled", aborted=True)
    assert answer == {"compact": True}
    answer = session.handle("compacted", error=error)
    assert key in answer
    assert ("steer" in answer) == (key == "steer")


def test_the_context_is_the_prompt(path):
    assert streams(started(path, asked=f'Write "{UNIT}" 100 times.'), UNIT * 100) == []


def test_shadow_mode_only_gives_notice(path):
    session = started(path, Settings(shadow=True))
    assert [list(answer) for answer in streams(session, LOOP)] == [["notices"]]
    assert [runs(session) for _ in range(9)] == [{}] * 9


def test_a_model_can_have_its_own_settings(path):
    session = started(path, Settings(models={"poet*": {"enabled": False}}))
    assert streams(session, LOOP, "poet-7b") == []
    assert streams(session, LOOP)[0]["abort"]


def test_a_call_is_blocked_unless_it_waits_or_brings_a_new_picture(path):
    session = started(path)
    assert [list(runs(session)) for _ in range(5)] == [[], [], [], ["changes"], ["block"]]
    session = started(path)
    assert not any(runs(session, milliseconds=60_000) for _ in range(9))
    assert not any(runs(session, [{"type": "image", "data": "AB" * size}]) for size in range(9))


def test_a_compaction_lets_the_model_read_again(path):
    session = started(path)
    for _ in range(4):
        runs(session)
    session.handle("forgot")
    assert runs(session) == {}


def test_a_file_that_cannot_be_read_is_reported_and_never_replaced(path):
    path.write_text('{"version": 1, "tools": {"alowance": 9}}')
    session = Session(path, dict)
    answer = session.handle("start")
    assert answer["status"] == "guard:on"
    assert "alowance" in answer["notices"][0][0]
    answer = session.handle("command", line="/runaway off")
    assert answer["status"] == "guard:off"
    assert "only until Pi ends" in answer["notices"][1][0]
    assert "alowance" in path.read_text()


def test_a_command_keeps_what_was_saved_meanwhile_but_no_file_switches_a_running_guard(path):
    session = started(path)
    Settings(tools=ToolConfig(allowance=9), enabled=False).save(path)
    assert session.handle("command", line="/nospin min 5")["status"] == "guard:on"
    saved = Settings.load(path)
    assert (saved.tools.allowance, saved.config.min_unit) == (9, 5)


def test_an_event_that_is_not_understood_is_a_fault_and_changes_nothing(path):
    session, before = started(path), faults.count()
    assert list(session.handle("message", message={})) == ["notices"]
    assert faults.count() == before + 1
    assert streams(session, LOOP)[0]["abort"]
