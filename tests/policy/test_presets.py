"""What users of the two Pi extensions know, but for the text and tool rules themselves."""

import itertools
import logging

import pytest

from spinguard import Compact, GiveUp, LoopError, Settings, Steer, StreamGuard, Supervisor, ToolGuard
from spinguard.recovery import Retry
from support.scripted import ANSWER, LOOP, QUESTION, UNIT, Model, run_sync

NO_SPIN = Settings.preset("pi-no-spin")
GUARD = Settings.preset("pi-repetition-guard")
HIT = StreamGuard(NO_SPIN.config).feed(LOOP)


def test_no_spin_aborts_notifies_and_reminds_with_the_count_and_the_length():
    model, events = Model(LOOP, ANSWER), []
    run_sync(model, supervisor=Supervisor(NO_SPIN, on_event=events.append))
    assert model.sent < 15
    assert events[0].message == f"loop detected: a unit of length {len(UNIT)} repeated 7 times"
    assert f"{len(UNIT)} characters 7 times" in model.requests[1][-1]["content"]


def test_no_spin_raises_no_second_alarm_for_ten_seconds():
    supervisor = Supervisor(NO_SPIN, clock=iter([100, 100, 109.9, 110, 119]).__next__)
    assert [bool(supervisor.on_detection(HIT)) for _ in range(5)] == [True, False, False, True, False]


def test_no_spin_has_no_retry_limit_but_the_drivers_do():
    supervisor = Supervisor(NO_SPIN, clock=itertools.count(step=10).__next__)
    assert all(isinstance(supervisor.on_detection(HIT), Steer) for _ in range(2000))
    model = Model(LOOP)
    with pytest.raises(LoopError):
        run_sync(model, supervisor=supervisor)
    assert len(model.requests) == 6


def test_nospin_commands_show_and_change_the_settings():
    supervisor = Supervisor(NO_SPIN)
    assert supervisor.command("/nospin") == "guard:on threshold=7 min=4 max=300"
    assert supervisor.command("/nospin off") == "guard:off threshold=7 min=4 max=300"
    assert supervisor.on_detection(HIT) is None
    for line in "/nospin on", "/nospin threshold 2", "/nospin min 10":
        supervisor.command(line)
    assert supervisor.command(" /nospin  max 50\n") == "guard:on threshold=2 min=10 max=50"
    assert run_sync(Model(LOOP, ANSWER), supervisor=supervisor)[-1].detections[0].repeats == 2


@pytest.mark.parametrize("line", ["/nospin threshold 1", "/nospin min 301", "/nospin max 3", "/nospin max 999999999"])
def test_nospin_refuses_a_value_out_of_range(line):
    supervisor = Supervisor(NO_SPIN)
    with pytest.raises(ValueError, match=r"min_repeats|m.._unit"):
        supervisor.command(line)
    assert supervisor.settings == NO_SPIN


def test_nospin_settings_survive_a_restart(tmp_path):
    path = tmp_path / "spinguard.json"
    supervisor = Supervisor(NO_SPIN, on_change=lambda settings: settings.save(path))
    supervisor.command("/nospin threshold 12")
    supervisor.command("/nospin off")
    assert Supervisor(Settings.load(path)).command("/nospin") == "guard:off threshold=12 min=4 max=300"


def test_guard_never_compares_with_the_prompt_or_earlier_messages():
    history = [{"role": "user", "content": UNIT}, {"role": "assistant", "content": UNIT}] * 2
    assert run_sync(Model(UNIT), [*history, *QUESTION[1:]], supervisor=Supervisor(GUARD))[-1].attempts == 1


def test_guard_looks_at_thinking_too():
    thinking = [{"choices": [{"delta": {"reasoning_content": UNIT}}]}] * 3
    model = Model(thinking, ANSWER)
    assert run_sync(model, supervisor=Supervisor(GUARD))[-1].attempts == 2
    assert model.requests[1][-2] == {"role": "assistant", "content": UNIT * 2}


def test_guard_steers_with_a_shortened_sample():
    unit = "".join(f"Step {i} comes next. " for i in range(10))
    message = Supervisor(GUARD).on_detection(StreamGuard(GUARD.config).feed(unit * 2)).message
    assert unit[:60] in message
    assert unit not in message


def test_guard_blocks_a_tool_call_and_names_the_tool_and_its_input():
    tools = ToolGuard(GUARD.tools)
    for result in "abc":
        tools.record("read_file", {"path": "a.py"}, result)
    steer = Supervisor(GUARD).on_detection(tools.check("read_file", {"path": "a.py"}))
    assert 'read_file({"path":"a.py"})' in steer.message


def test_guard_says_to_act_and_then_lets_the_model_name_its_blocker():
    supervisor = Supervisor(GUARD)
    first, second = (supervisor.on_detection(HIT).message for _ in range(2))
    assert "Do not describe your next step: carry it out" in first
    assert "name it and stop" in second
    assert "name it and stop" not in first


def test_guard_turn_has_six_generations_with_the_loops_kept_and_sampling_unchanged(caplog):
    model = Model(LOOP)
    with caplog.at_level(logging.INFO, "spinguard"), pytest.raises(LoopError, match="budget is spent"):
        run_sync(model, supervisor=Supervisor(GUARD))
    assert [len(request) for request in model.requests] == [2, 4, 6, 2, 4, 6]
    assert UNIT * 2 in model.requests[1][2]["content"]
    assert model.requests[3][1]["content"].endswith("Finish the original task now.")
    assert model.sampling == [{}] * 6
    assert [caplog.text.count(word) for word in ("loop detected", "retrying", "compacting", "spent")] == [6, 5, 1, 1]


def test_guard_compacts_only_once_the_run_has_settled():
    model, open_streams = Model(LOOP, LOOP, LOOP, ANSWER), []
    events = run_sync(model, supervisor=Supervisor(GUARD), summarize=lambda _: open_streams.append(model.open) or "So.")
    assert open_streams == [0]
    assert [type(event.action) for event in events if isinstance(event, Retry)] == [Steer, Steer, Compact]


def test_guard_gives_up_if_the_compaction_fails_and_a_user_message_resets_both_counters():
    supervisor = Supervisor(GUARD)
    for _ in range(2):
        assert [type(supervisor.on_detection(HIT)) for _ in range(3)] == [Steer, Steer, Compact]
        assert supervisor.on_compacted(ok=False) == GiveUp("the compaction failed")
        supervisor.on_user_message()


def test_runaway_command():
    supervisor = Supervisor(GUARD)
    assert supervisor.status == "guard:on"
    lines = "/runaway", "/runaway", "/runaway off", "/runaway off", "/runaway on"
    assert [supervisor.command(line)[6:] for line in lines] == ["off", "on", "off", "off", "on"]


def test_the_model_cannot_switch_the_guard_off():
    supervisor = Supervisor(GUARD)
    with pytest.raises(LoopError):
        run_sync(Model(["/runaway off", "\n/nospin off\n"] * 100), supervisor=supervisor)
    assert supervisor.status == "guard:on"
