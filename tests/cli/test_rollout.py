"""An operator's roll-out with `spinguard serve`: its flags and settings, and the records and metrics that follow."""

import json

import pytest

from spinguard import Settings
from spinguard.cli import main
from support import dashboard, events
from support.servers import Upstream, answers, fetch, proxy_process, request, streams

CHAT = "chat/completions"
LOOPING = events.frames(events.looping(CHAT, size=100))


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        yield server


def reply(text, finish_reason, id):
    return streams(
        events.frames([*events.chat([("answer", text)], 100, id)[:-2], events.chunk({}, finish_reason, id=id)])
    )


def asking(model="m", **fields):
    return {**events.asking(CHAT)[1], "model": model, **fields}


def is_stopped(url, body, headers=None):
    return b'"spinguard"' in fetch(url, body=body, headers=headers)


def test_shadow_mode_tells_a_runaway_from_a_reply_that_finishes(upstream, tmp_path, capsys):
    path, recovered = tmp_path / "loops.jsonl", events.LOOP[:5000] + events.PROSE
    whole = {"id": "whole", "choices": [{"message": {"content": events.LOOP}, "finish_reason": "length"}]}
    upstream.play(
        reply(events.PROSE, "stop", "healthy"),
        reply(events.LOOP, "length", "runaway"),
        reply(recovered, "stop", "recovered"),
        answers(json.dumps(whole).encode()),
    )
    with proxy_process(upstream.url, "--shadow", "--records", path, "--workers", "1") as url:
        assert not any(is_stopped(url, asking(stream=stream)) for stream in (True, True, True, False))
        page = fetch(url, "/spinguard/metrics", None, method="GET").decode()
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert [
        (each["request_id"], each["model"], each["action"], each["length"], each["ending"]) for each in records
    ] == [
        ("runaway", "m", "shadowed", len(events.LOOP), "length"),
        ("recovered", "m", "shadowed", len(recovered), "finished"),
        ("whole", "m", "shadowed", len(events.LOOP), "length"),
    ]
    assert all(0 <= each["found_at"] - each["detection"]["end"] < 400 for each in records)
    assert "check the file" not in path.read_text()

    assert main(["records", "--json", str(path)]) == 0
    sums = json.loads(capsys.readouterr().out)
    assert (sums["replies"], sums["would_stop"]["by_ending"]) == (4, {"length": 2, "finished": 1})
    assert [each["request_id"] for each in sums["likely_false_alarms"]["first"]] == ["recovered"]
    assert f'spinguard_shadowed_output_total{{unit="characters"}} {sums["output"]["characters"]["saved"]}.0' in page


@pytest.mark.parametrize("workers", ["1", "2"])
def test_the_proxy_answers_every_query_of_the_dashboard(upstream, workers):
    upstream.play(streams(LOOPING))
    with proxy_process(upstream.url, "--workers", workers) as url:
        assert [is_stopped(url, asking(), {"x-spinguard": mode}) for mode in ("on", "shadow")] == [True, False]
        assert dashboard.unanswered(fetch(url, "/spinguard/metrics", None, method="GET").decode()) == set()


@pytest.mark.parametrize("may_ask", [True, False])
def test_the_model_and_the_request_choose_the_policy(upstream, tmp_path, may_ask):
    Settings(models={"poet-*": {"enabled": False}, "new": {"shadow": True}}).save(path := tmp_path / "settings.json")
    upstream.play(streams(LOOPING))
    with proxy_process(upstream.url, "--settings", path, *["--no-request-options"] * (not may_ask)) as url:
        assert [is_stopped(url, asking(model)) for model in ("m", "poet-7b", "new")] == [True, False, False]
        assert is_stopped(url, asking(vllm_xargs={"spinguard": "off"})) != may_ask
        assert is_stopped(url, asking(), {"x-spinguard": "shadow"}) != may_ask


def test_stop_early_stops_a_whole_reply_as_stop_as_says(upstream):
    upstream.play(streams(LOOPING, then="stall"))
    with proxy_process(upstream.url, "--stop-early", "--stop-as", "repetition") as url:
        with request(url, body=asking(stream=False)) as response:
            assert json.load(response)["choices"][0]["finish_reason"] == "repetition"
        upstream.wait_for_hang_up()


@pytest.mark.parametrize(("server", "last_role"), [("llama-server", "assistant"), ("other", "user")])
def test_server_decides_whether_a_reply_is_resumed(upstream, server, last_role):
    upstream.play(reply(events.PROSE + "\n\n" + events.LOOP, "length", "a"), reply("So it ends.", "stop", "b"))
    with proxy_process(upstream.url, "--recover", "--server", server) as url:
        fetch(url, body=asking(stream=False))
    assert upstream.requests[1].json()["messages"][-1]["role"] == last_role
