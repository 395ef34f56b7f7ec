"""What holds for every adapter, on the real frameworks and a scripted server. Run with .ci/hosts/frameworks.sh."""

import json

import pytest

from hosts.rigs.frameworks import WAYS, Task
from hosts.rigs.scripted_model import CHAT, ENDPOINTS, MESSAGES, REFUSAL, loops, says
from spinguard import LoopError, Settings, faults
from support.events import ARGUMENTS, HEAD, LOOP, PROSE, UNIT
from support.servers import Upstream, wait_until

ANSWER = says(("answer", PROSE))
CALL = says(("tool", ARGUMENTS))
CASES = [
    (way, endpoint) for way in WAYS for endpoint in ENDPOINTS if not (way.startswith("agents") and endpoint == MESSAGES)
]

everywhere = pytest.mark.parametrize(("way", "endpoint"), CASES)
on_chat = pytest.mark.parametrize(("way", "endpoint"), [(way, CHAT) for way in WAYS])


class Rig:
    def __init__(self, upstream, way, endpoint):
        self.upstream, self.calls, self.events = upstream, [], []
        self._way, self._endpoint = WAYS[way], endpoint

    def run(self, *scripts, guarded=True, settings=None, **options):
        def write(path: str, text: str) -> str:
            """Write a file."""
            self.calls.append(text)
            return "Error: the disk is read-only."

        self.upstream.play(*scripts)
        guard = {"settings": settings, "on_event": lambda event: self.events.append(event.name)} if guarded else None
        return self._way(Task(self.upstream.url, self._endpoint, write, guard, **options))

    @property
    def bodies(self):
        return [request.body.decode() for request in self.upstream.requests]


@pytest.fixture
def rig(way, endpoint):
    known = faults.count()
    with Upstream() as upstream:
        yield Rig(upstream, way, endpoint)
    assert faults.count() == known


@everywhere
def test_a_healthy_run_is_as_it_would_be_unguarded(rig):
    def run(guarded):
        result = rig.run(CALL, ANSWER, guarded=guarded)
        return result, [json.loads(body).keys() - {"stream", "stream_options"} for body in rig.bodies]

    (plain, plain_keys), (guarded, guarded_keys) = run(False), run(True)
    assert guarded.text == plain.text == PROSE
    assert guarded.output_tokens == plain.output_tokens or not plain.output_tokens
    assert guarded_keys == plain_keys
    assert (rig.calls, rig.events) == (["Hello"] * 2, [])


@everywhere
@pytest.mark.parametrize("channel", ["answer", "reasoning", "tool"])
def test_a_loop_is_closed_and_asked_for_again(rig, channel):
    result = rig.run(loops(channel), ANSWER)
    assert result.text == PROSE
    wait_until(lambda: rig.upstream.requests[0].hung_up)
    assert (rig.calls, rig.events) == ([], ["detection", "steer"])
    assert len(rig.bodies[1]) > len(rig.bodies[0])
    assert UNIT not in rig.bodies[1] + result.history


@on_chat
def test_giving_up_raises_after_a_compaction_that_loses_no_call(rig):
    with pytest.raises(LoopError, match="gave up") as raised:
        rig.run(CALL, loops())
    assert len(raised.value.detections) == len(rig.bodies) - 1 == 6
    assert raised.value.text.startswith(HEAD[:-2])
    assert "compaction" in rig.events
    assert all(text in rig.bodies[-1] for text in ("Write the notes.", "notes.txt", "read-only"))


@everywhere
def test_a_repeated_call_gets_a_note_and_then_does_not_run(rig):
    result = rig.run(*[CALL] * 5, ANSWER)
    assert (result.text, len(rig.calls), rig.events) == (PROSE, 4, ["detection", "steer"])
    assert ["[spinguard]" in body for body in rig.bodies] == [False] * 4 + [True] * 2
    assert "[spinguard]" not in result.history


@on_chat
def test_an_agent_that_never_changes_its_call_is_given_up(rig):
    with pytest.raises(LoopError) as raised:
        rig.run(CALL)
    assert (len(rig.calls), raised.value.channel, raised.value.detection.kind) == (4, "tool", "tool")


@on_chat
@pytest.mark.parametrize("copies", [10, 66])
def test_duplicates_in_one_reply_cost_one_steer(rig, copies):
    assert rig.run(says(*[("tool", ARGUMENTS)] * copies), CALL, ANSWER).text == PROSE
    assert (len(rig.calls), rig.events) == (1, ["detection", "steer"])


@on_chat
def test_repetition_that_the_user_asks_for_passes(rig):
    text = UNIT * 100
    assert rig.run(says(("answer", text)), prompt=f'Write "{UNIT}" 100 times.').text.strip() == text.strip()
    assert rig.events == []


@on_chat
def test_a_refused_temperature_is_left_out(rig):
    assert rig.run(loops(), REFUSAL, ANSWER).text == PROSE
    assert ["temperature" in body for body in rig.bodies] == [False, True, False]


@pytest.mark.parametrize(("way", "endpoint"), [(way, CHAT) for way in WAYS if "stream" not in way])
def test_a_server_that_cannot_stream_is_judged_whole(rig):
    assert rig.run(REFUSAL, loops(), ANSWER).text == PROSE
    assert [bool(json.loads(body).get("stream")) for body in rig.bodies] == [True, False, False]


@pytest.mark.parametrize(("way", "endpoint"), [(way, CHAT) for way in WAYS if "stream" not in way])
def test_a_broken_stream_that_the_caller_did_not_ask_for_is_sent_again(rig):
    assert rig.run(says(("answer", PROSE), then="die"), ANSWER).text == PROSE


@pytest.mark.parametrize(("way", "endpoint"), [case for case in CASES if "stream" not in case[0]])
def test_a_server_that_ignores_the_request_for_a_stream_is_asked_for_a_whole_reply(rig):
    assert rig.run(says(("answer", PROSE), can_stream=False)).text == PROSE


@pytest.mark.parametrize(("way", "endpoint"), [(way, CHAT) for way in WAYS if "stream" not in way])
def test_a_call_that_was_cut_off_does_not_run(rig):
    rig.run(says(("tool", ARGUMENTS), ("tool", ARGUMENTS[:-4])), ANSWER)
    assert rig.calls == ["Hello"]


@on_chat
def test_a_bad_request_raises_the_frameworks_own_error(rig):
    def error(guarded):
        with pytest.raises(Exception, match="refused") as raised:
            rig.run(REFUSAL, guarded=guarded)
        return raised.type

    assert error(True) is error(False)
    assert len(rig.bodies) <= 2


@on_chat
@pytest.mark.parametrize("settings", [Settings(shadow=True), Settings(models={"m": {"enabled": False}})])
def test_shadow_mode_and_off_change_nothing(rig, settings):
    text = LOOP[:3000].strip()
    assert rig.run(*[CALL] * 6, says(("answer", text)), settings=settings).text == text
    assert len(rig.calls) == 6
    assert set(rig.events) == ({"detection"} if settings.shadow else set())
    assert "spinguard" not in "".join(rig.bodies)
