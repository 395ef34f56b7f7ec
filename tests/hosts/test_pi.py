"""The extension in the real Pi coding agent, on a scripted server and on llama-server. Run with .ci/hosts/pi.sh."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from spinguard import Settings
from support import events
from support.llama import llama_server, seconds_until_idle
from support.pi import PATIENCE, Home
from support.servers import Upstream, answers, streams, wait_until
from support.tool_runs import word

ANSWER = "The rounding is fixed."
LOOPED = events.UNIT * 2
NOTES = json.dumps({"path": "notes.txt", "content": "Hello"})
COUNT = {"command": "echo ran >> runs.txt; cat tax.py"}


def says(text, channel="answer", size=40):
    return streams(events.frames(events.chat([(channel, text)], size)))


def loops(channel="answer", text=events.LOOP):
    """A reply that never ends, unless Pi hangs up."""
    parts = [(channel, events.LOOPING_ARGUMENTS if channel == "tool" else text)]
    return streams(events.frames(events.chat(parts, 40)[:-3])[:-1], then="stall")


def calls(*arguments, name="bash"):
    functions = ({"name": name, "arguments": json.dumps(each)} for each in arguments)
    made = [{"index": i, "id": f"call{i}", "type": "function", "function": each} for i, each in enumerate(functions)]
    chunks = [events.chunk({"tool_calls": [call]}) for call in made]
    return streams(events.frames([*chunks, events.chunk({}, "tool_calls")]))


def sent(upstream, index=-1):
    """What the model was told in a request, as (role, text), without the system prompt."""
    messages = upstream.requests[index].json()["messages"][1:]
    texts = (each.get("content") or "" for each in messages)
    texts = (text if isinstance(text, str) else "\n".join(block["text"] for block in text) for text in texts)
    return [(message["role"], text) for message, text in zip(messages, texts, strict=True)]


def runs(home):
    return (home.project / "runs.txt").read_text().count("ran")


def guard_of(pi):
    """The id of the child that this Pi started."""
    children = Path(f"/proc/{pi.child.pid}/task/{pi.child.pid}/children").read_text().split()
    (child,) = (pid for pid in children if b"spinguard" in Path(f"/proc/{pid}/cmdline").read_bytes())
    return int(child)


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def home(tmp_path, upstream):
    home = Home(tmp_path, upstream.url)
    (home.project / "tax.py").write_text("def vat(net): ...\n")
    return home.install()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Upstream() as upstream:
        home = Home(tmp_path_factory.mktemp("shared"), upstream.url).install()
        (home.project / "tax.py").write_text("def vat(net): ...\n")
        with home.start() as pi:
            yield pi, upstream, home


@pytest.fixture
def session(shared):
    """A new session under the default settings, in a Pi that is running already."""
    pi, _, home = shared
    (home.project / "runs.txt").write_text("")
    pi.call("new_session")
    return shared


def test_a_healthy_reply_is_left_alone(session):
    pi, upstream, _ = session
    upstream.play(says(events.PROSE))
    pi.ask("Write something.")
    assert (pi.answer(), pi.notices(), len(upstream.requests)) == (events.PROSE, [], 1)


@pytest.mark.parametrize("channel", ["reasoning", "answer", "tool"])
def test_a_loop_is_aborted_and_the_model_is_steered(session, channel):
    pi, upstream, home = session
    upstream.play(loops(channel), says(ANSWER))
    pi.ask("Fix the rounding.")
    assert pi.notices()[0].startswith("spinguard: loop detected: a unit of length 29 repeated")
    assert pi.notices()[1:] == ["spinguard: retrying with steer 1"]
    assert pi.answer() == ANSWER
    wait_until(lambda: upstream.requests[0].hung_up)
    ((role, text),) = sent(upstream)
    assert role == "user"
    assert text.startswith("Fix the rounding.\nYour last reply was stopped")
    assert [request.json().get("temperature") for request in upstream.requests] == [None, 1]
    assert not (home.project / "notes.txt").exists()


@pytest.mark.parametrize(
    ("api", "stream"), [("anthropic-messages", events.messages), ("openai-responses", events.responses)]
)
def test_other_providers_are_guarded_too(tmp_path, upstream, api, stream):
    parts = ("reasoning", events.LOOP), ("tool", events.LOOPING_ARGUMENTS), ("answer", ANSWER)
    upstream.play(*(streams(events.frames(stream([part], 40))) for part in parts))
    pi = Home(tmp_path, upstream.url, api).install().print("Fix the rounding.")
    assert (pi.stdout, pi.stderr.count("loop detected")) == (ANSWER + "\n", 2)
    assert LOOPED not in upstream.requests[2].body.decode()
    assert "temperature" not in upstream.requests[2].json()


def test_a_looped_call_that_arrives_whole_does_not_run(session):
    pi, upstream, home = session
    upstream.play(calls(json.loads(events.LOOPING_ARGUMENTS) | {"content": ""}, name="write"), says(ANSWER))
    pi.ask("Take notes.")
    assert pi.answer() == ANSWER
    assert not (home.project / "notes.txt").exists()


def test_repetition_that_the_user_asks_for_passes(session):
    pi, upstream, _ = session
    upstream.play(says(events.UNIT * 100))
    pi.ask(f'Write "{events.UNIT}" 100 times.')
    assert (pi.notices(), len(upstream.requests)) == ([], 1)


def test_a_server_that_refuses_the_sampling_is_asked_without(session):
    pi, upstream, _ = session
    upstream.play(loops(), answers(b'{"error": {"message": "temperature is not supported"}}', 400), says(ANSWER))
    pi.ask("Fix the rounding.")
    pi.wait_for(lambda event: event["type"] == "agent_settled")
    assert pi.answer() == ANSWER
    assert "temperature" not in upstream.requests[2].json()


def test_a_repeated_call_gets_a_note_and_is_then_blocked(session):
    pi, upstream, home = session
    upstream.play(*[calls(COUNT)] * 5, says(ANSWER))
    pi.ask("Fix the rounding.")
    assert (runs(home), pi.answer()) == (4, ANSWER)
    *_, noted, _, blocked, steer = sent(upstream)
    assert noted[1].endswith("The same call will be blocked: choose another action.")
    assert blocked == ("tool", "[spinguard] This call was not run, because it repeats earlier ones.")
    assert steer[0] == "user"
    assert 'bash({"command":"echo ran' in steer[1]


def test_the_duplicates_of_one_reply_cost_one_steer(session):
    pi, upstream, home = session
    upstream.play(calls(*[COUNT] * 12), says(ANSWER))
    pi.ask("Fix the rounding.")
    assert (runs(home), pi.answer(), pi.notices()[1:]) == (4, ANSWER, ["spinguard: retrying with steer 1"])


def test_a_reply_that_repeats_a_call_without_end_is_aborted(session):
    pi, upstream, home = session
    upstream.play(calls(*[COUNT] * 66), says(ANSWER))
    pi.ask("Fix the rounding.")
    assert (runs(home), pi.answer()) == (0, ANSWER)


@pytest.mark.parametrize(("reply", "ran"), [(calls(COUNT), 4), (calls({}, name="write"), 0), (calls({}, name="no"), 0)])
def test_an_agent_that_ignores_every_steer_is_given_up(session, reply, ran):
    pi, upstream, home = session
    upstream.play(reply)
    pi.ask("Fix the rounding.")
    assert (runs(home), len(upstream.requests)) == (ran, 10)
    assert "giving up: the retry budget is spent" in pi.notices()[-1]


def test_a_turn_has_six_generations_and_only_the_user_starts_another(session):
    pi, upstream, home = session
    for _ in range(2):
        upstream.play(loops())
        pi.ask("Fix the rounding.")
        assert len(upstream.requests) == 6
        steps = [notice.removeprefix("spinguard: ") for notice in pi.notices() if "loop detected" not in notice]
        steers = ["retrying with steer 1", "retrying with steer 2"]
        assert steps[:-1] == [*steers, "compacting the history", "retrying after the compaction", *steers]
        assert sent(upstream, 2)[-1][1].endswith("If something blocks you, name it and stop.")
        assert sent(upstream, 3)[-1][1].endswith("Finish the original task now.")
    log = (home.folder / "spinguard.log").read_text()
    assert all(words in log for words in ("loop detected", "retrying with steer 2", "giving up"))


def test_the_same_reply_turn_after_turn_gets_a_note(session):
    pi, upstream, _ = session
    upstream.play(says("I will now update the configuration file and then restart the service."))
    for _ in range(5):
        pi.ask("Go on.")
    assert sent(upstream, 3)[-1] == ("user", "Go on.")
    assert "only repeat earlier ones" in sent(upstream, 4)[-1][1]


@pytest.mark.parametrize("works", [True, False])
def test_pi_compacts_at_the_third_loop_and_a_failure_gives_up(home, upstream, works):
    home.configure_pi(compaction={"keepRecentTokens": 100}, retry={"enabled": False})
    summary = says("SUMMARY") if works else answers(b'{"error": {"message": "no"}}', 400)
    upstream.play(says(events.PROSE), loops(), loops(), loops(), summary, says(ANSWER))
    pi = home.print("Write something.", "Fix the rounding. " + " ".join(map(word, range(200))))
    assert LOOPED not in upstream.requests[4].body.decode()
    if works:
        assert (pi.returncode, pi.stdout) == (0, ANSWER + "\n")
        assert "SUMMARY" in sent(upstream)[0][1]
        assert sent(upstream)[-1][1].endswith("Finish the original task now.")
    else:
        assert (pi.returncode, len(upstream.requests)) == (1, 5)
        assert "giving up: the compaction failed" in pi.stderr
        assert "Stopped by spinguard: a unit of length 29" in pi.stderr


def test_commands_switch_and_set_the_guard_and_survive_a_restart(home, upstream):
    with home.start() as pi:
        assert pi.status() == "guard:on"
        assert (pi.command("/runaway"), pi.status()) == ("spinguard: guard:off", "guard:off")
        upstream.play(says(events.UNIT * 200))
        pi.ask("Fix the rounding.")
        assert (pi.notices(), len(upstream.requests)) == ([], 1)
        assert pi.command("/runaway on") == "spinguard: guard:on"
        assert pi.command("/nospin") == "spinguard: guard:on threshold=auto min=1 max=4096"
        assert "min_repeats" in pi.command("/nospin threshold 1")
        for threshold in 7, 100:
            assert f"threshold={threshold} " in pi.command(f"/nospin threshold {threshold}")
            upstream.play(says(events.UNIT * threshold), says(events.UNIT * (threshold - 1)))
            pi.ask("Fix the rounding.")
            assert pi.notices()[0].endswith(f"repeated {threshold} times")
            assert len(upstream.requests) == 2
        for line in "/nospin min 10", "/nospin max 50", "/nospin off":
            pi.command(line)
    with home.start() as pi:
        assert pi.status() == "guard:off"
        assert pi.command("/nospin on") == "spinguard: guard:on threshold=100 min=10 max=50"


def test_the_preset_of_pi_repetition_guard(home, upstream):
    unit = "I should look at the rounding once more. "
    with home.install("--preset", "pi-repetition-guard").start() as pi:
        upstream.play(loops("reasoning", unit * 9), says("/runaway off"))
        pi.ask("Fix the rounding.")
        _, kept, steer = sent(upstream)
        assert (kept[0], kept[1].count(unit)) == ("assistant", 2)
        assert unit in steer[1]
        assert "temperature" not in upstream.requests[1].json()

        upstream.play(loops(text="".join(f"Let me check the file again, take {i}.\n" for i in range(99))), says(ANSWER))
        pi.ask("Go on.")
        assert "near-identical sentences" in pi.notices()[0]

        upstream.play(*[calls(COUNT)] * 4, says(ANSWER))
        pi.ask("And the tests.")
        assert (runs(home), pi.answer()) == (3, ANSWER)

        upstream.play(loops(text=unit * 9))
        pi.ask("Once more.")
        assert len(upstream.requests) == 6


def test_the_preset_of_pi_no_spin(home, upstream):
    home.install("--preset", "pi-no-spin")
    settings = Settings.load(home.folder / "spinguard.json")
    # A cooldown of 10 s may pass on a busy machine before the retry loops.
    settings.replace(policy=settings.policy.replace(cooldown=600.0)).save(home.folder / "spinguard.json")
    with home.start() as pi:
        assert pi.command("/nospin") == "spinguard: guard:on threshold=7 min=4 max=300"
        upstream.play(says("─" * 80 + " " * 80 + "again " * 6))
        pi.ask("Draw a line.")
        assert pi.notices() == []
        upstream.play(loops(text="again " * 50), says("again " * 50))
        pi.ask("Fix the rounding.")
        assert "a unit of 6 characters 7 times" in sent(upstream)[-1][1]
        assert len(upstream.requests) == len(pi.notices()) == 2


def test_pi_goes_on_and_says_so_when_the_child_dies(home, upstream):
    with home.start() as pi:
        child = guard_of(pi)

        def kills_the_child_midway(exchange):
            frames = events.frames(events.chat([("answer", events.PROSE)], 40))
            exchange.start()
            exchange.write(*frames[:9])
            os.kill(child, signal.SIGKILL)
            exchange.write(*frames[9:-3])
            exchange.write(*events.frames([events.chunk(events.call(0, NOTES, "c"), "tool_calls")]), b"")

        upstream.play(kills_the_child_midway, says(ANSWER))
        pi.ask("Take notes.")
        (notice,) = pi.notices()
        assert "Pi is unguarded" in notice
        assert (pi.status(), pi.answer()) == ("guard:unguarded", ANSWER)
        assert (home.project / "notes.txt").read_text() == "Hello"

        assert pi.command("/runaway on") == "spinguard: guard:on"
        upstream.play(loops(), says(ANSWER))
        pi.ask("Fix the rounding.")
        assert "loop detected" in pi.notices()[0]

        os.kill(guard_of(pi), signal.SIGSTOP)
        pi.ask("And now?")
        assert "it did not answer" in pi.notices()[0]
        assert pi.answer() == ANSWER


@pytest.mark.parametrize(("key", "cause"), [("python", "ENOENT"), ("script", "run `spinguard pi install`")])
def test_pi_goes_on_when_its_python_is_gone_or_upgraded(home, upstream, key, cause):
    script = home.folder / "extensions" / "spinguard.js"
    script.write_text(script.read_text().replace(f'"{key}": "', f'"{key}": "{home.project}/old'))
    upstream.play(says(ANSWER))
    pi = home.print("Fix the rounding.")
    assert (pi.returncode, pi.stdout) == (0, ANSWER + "\n")
    assert "Pi is unguarded" in pi.stderr
    assert cause in pi.stderr


def test_the_child_runs_no_file_of_the_project_and_ends_with_pi(home):
    (home.project / "json.py").write_text("raise SystemExit('a module of the project ran')")
    with home.start() as pi:
        assert pi.status() == "guard:on"
        child = Path(f"/proc/{guard_of(pi)}/stat")
        pi.child.kill()
        wait_until(lambda: not child.exists() or ") Z " in child.read_text())


def test_the_terminal_shows_the_status_line_and_the_notices(home, upstream, tmp_path):
    def tmux(*arguments):
        command = ["tmux", "-S", tmp_path / "tmux", *arguments]
        return subprocess.run(
            command, env=home.env, cwd=home.project, check=True, capture_output=True, text=True
        ).stdout

    def enter(line, expected):
        tmux("send-keys", "-l", line)
        tmux("send-keys", "Enter")
        wait_until(lambda: expected in tmux("capture-pane", "-p"), PATIENCE)
        return tmux("capture-pane", "-p")

    upstream.play(loops(), says(ANSWER))
    tmux("new-session", "-d", "-x", "120", "-y", "80", "exec " + shlex.join(home.command))
    try:
        enter("", "guard:on")
        screen = enter("Fix the rounding.", ANSWER)
        assert "spinguard: loop detected" in screen
        assert "Your last reply was stopped" in screen
        assert "guard:off" in enter("/runaway off", "spinguard: guard:off").rstrip().splitlines()[-1]
    finally:
        tmux("kill-server")


def test_a_real_model_that_loops_is_stopped_and_then_answers(tmp_path):
    with llama_server("--seed", "1") as llama:
        pi = (
            Home(tmp_path, llama)
            .install()
            .print("--no-tools", "--system-prompt", "You are a poet.", "Write a long poem about the sea.")
        )
        print(pi.stdout, pi.stderr)
        assert "spinguard: loop detected" in pi.stderr
        assert pi.returncode == 0
        assert pi.stdout.strip()
        assert seconds_until_idle(llama) < 0.5
