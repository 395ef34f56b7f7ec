"""The real vLLM server with async scheduling, a reasoning parser and a tool parser. Run with .ci/hosts/vllm.sh."""

import asyncio
import json
import re
import urllib.request
from itertools import dropwhile

import aiohttp
import anthropic
import openai
import pytest

from hosts.rigs import vllm_replay
from hosts.rigs.serving import server
from spinguard import Config, StreamGuard, protocols
from spinguard.cli.bench import workload
from spinguard.engine.restating import MAX_BACKLOG
from spinguard.wire import ANSWER, Text
from support import dashboard
from support.docs import examples
from support.servers import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Those of the hosts.

UNIT = " Something is missing, therefore I will check everything again."
LOOP = {"head": "<think>Hm.</think>Let me see.", "loop": UNIT}
THOUGHT = {"head": "<think>Let me think.", "loop": UNIT, "answer": "The answer is 42."}
CALL = {"head": '<think>Hm.</think><tool_call>\n{"name": "write", "arguments": {"text": "', "loop": UNIT}
STOPPED = ("length", "repetition_detected")
ENDPOINTS = ["chat/completions", "completions", "responses", "messages"]
WITH_TOOLS = ["chat/completions", "responses", "messages"]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = {
    "chat/completions": {"type": "function", "function": {"name": "write", "parameters": SCHEMA}},
    "responses": {"type": "function", "name": "write", "parameters": SCHEMA},
    "messages": {"name": "write", "input_schema": SCHEMA},
}
ERRORS = (openai.APIError, anthropic.APIError)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vllm")


@pytest.fixture(scope="module")
def url(folder):
    settings = json.dumps({"spinguard": {"records": str(folder / "records")}})
    with server(
        vllm_replay.thinker(folder, scheduler_cls=vllm_replay.SCHEDULER, additional_config=settings), folder / "log"
    ) as url:
        yield url
    assert "spinguard failed" not in (folder / "log").read_text()


def ask(url, endpoint, script, prompt="Go.", *, max_tokens=4000, tools=False, headers=None, **body):
    """Through the official SDK: a reply, or the events of a stream one by one."""
    chat = [{"role": "user", "content": prompt}]
    options = {"model": "smol", "stream": body.pop("stream", False), "extra_headers": headers, "timeout": 600}
    options |= {"extra_body": {"vllm_xargs": script, **body}} | ({"tools": [TOOLS[endpoint]]} if tools else {})
    if endpoint == "messages":
        sdk = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)
        return sdk.messages.create(messages=chat, max_tokens=max_tokens, **options)
    sdk = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    if endpoint == "responses":
        return sdk.responses.create(input=prompt, max_output_tokens=max_tokens, **options)
    if endpoint == "completions":
        return sdk.completions.create(prompt=prompt, max_tokens=max_tokens, **options)
    return sdk.chat.completions.create(messages=chat, max_tokens=max_tokens, **options)


def complete(url, options=None, **body):
    return ask(url, "completions", {"head": "Let me think.", "loop": UNIT} | (options or {}), **body).choices[0]


def ending(reply_or_events):
    """The one object with a marker, as JSON."""
    items = [reply_or_events] if hasattr(reply_or_events, "to_dict") else reply_or_events
    (marked,) = [item.to_dict(warnings=False) for item in items if hasattr(item, "spinguard")]
    return marked


def reasons(endpoint, ending):
    if endpoint == "messages":
        return ending.get("delta", ending)["stop_reason"]
    if endpoint == "responses":
        response = ending.get("response", ending)
        return response["status"], (response["incomplete_details"] or {}).get("reason")
    return ending["choices"][0]["finish_reason"], ending["choices"][0]["stop_reason"]


def cut_short(endpoint):
    return {"messages": "max_tokens", "responses": ("incomplete", "max_output_tokens")}.get(endpoint, STOPPED)


def until_error(stream):
    events = []
    with pytest.raises(ERRORS) as error:  # noqa: PT012
        for event in stream:
            events.append(event)
    return events, error.value


def records(folder, request_id):
    lines = map(json.loads, (folder / "records").read_text().splitlines())
    return [record for record in lines if record["request_id"] == request_id]


def metrics(url):
    with urllib.request.urlopen(f"{url}/metrics") as page:
        return page.read().decode()


def count(url, name, *labels):
    lines = [line for line in metrics(url).splitlines() if line.startswith(name)]
    return sum(float(line.split()[-1]) for line in lines if all(label in line for label in labels))


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_a_stop_reads_as_a_token_limit_with_the_marker_and_usage(url, endpoint, stream):
    usage = {"stream_options": {"include_usage": True}} if stream and endpoint.endswith("completions") else {}
    reply = ask(url, endpoint, LOOP, stream=stream, **usage)
    items = list(reply) if stream else [reply]
    last = ending(items)
    assert reasons(endpoint, last) == cut_short(endpoint)
    assert [last["spinguard"][key] for key in ("kind", "channel", "period")] == ["periodic", "answer", len(UNIT)]
    counted = items[-1].to_dict() if usage else last.get("response", last)
    assert 100 < counted["usage"].get("completion_tokens", counted["usage"].get("output_tokens")) < 1000


def test_the_stop_comes_at_the_verdict_on_the_text_and_the_log_holds_no_model_text(url, folder):
    choice = complete(url)
    assert StreamGuard().feed(choice.text) is not None
    assert StreamGuard().feed(choice.text[:-30]) is None
    assert "spinguard stopped request" in (folder / "log").read_text()
    assert "check everything" not in (folder / "log").read_text()


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_stop_as_error_is_raised_by_the_sdks(url, endpoint, stream):
    with pytest.raises(ERRORS, match="spinguard stopped a loop"):
        list(ask(url, endpoint, LOOP | {"spinguard_stop_as": "error"}, stream=stream))


def test_stop_as_repetition_is_vllms_own_reason(url):
    assert complete(url, {"spinguard_stop_as": "repetition"}).finish_reason == "repetition"


@pytest.mark.parametrize(
    ("endpoint", "merging"),
    # A busy server merges any number of tokens into one event. The last case has it merge all but the first.
    [*((endpoint, {}) for endpoint in WITH_TOOLS), ("chat/completions", {"stream_interval": 4000})],
    ids=str,
)
def test_a_cut_call_ends_its_stream_with_an_error_and_is_never_said_to_be_done(url, endpoint, merging):
    events, error = until_error(ask(url, endpoint, CALL, tools=True, stream=True, **merging))
    assert "must not be run" in str(error)
    sent = [event.to_json(indent=None) for event in events]
    since_the_call = dropwhile(lambda event: not re.search(r'"(tool_calls|function_call|tool_use)"', event), sent)
    assert not re.search(r'\.done"|content_block_stop', "".join(since_the_call))
    assert not re.search(r'"(finish|stop)_reason":"|response\.completed', "".join(sent))


def test_a_cut_call_that_no_mark_announces_is_an_error_too_and_has_usage(url):
    script = {"head": '<think>Hm.</think>{"text": "', "loop": UNIT}
    forced = {
        "tool_choice": {"type": "function", "function": {"name": "write"}},
        "stream_options": {"include_usage": True},
    }
    events, error = until_error(ask(url, "chat/completions", script, tools=True, stream=True, **forced))
    assert "must not be run" in str(error)
    assert events[-1].usage.completion_tokens > 100
    assert events[-1].usage.prompt_tokens > 10


def test_a_call_that_began_long_before_its_loop_is_still_known_to_be_open(url, folder):
    words = "".join(token for token in workload()[: 3 * MAX_BACKLOG] if re.fullmatch(r"[a-zA-Z ,.]+", token))
    script = CALL | {"head": CALL["head"] + words}
    events, error = until_error(ask(url, "chat/completions", script, max_tokens=8000, tools=True, stream=True))
    assert "must not be run" in str(error)
    assert records(folder, events[0].id)[0]["detection"]["start"] > len(words) - len(UNIT)
    # The event that is stopped keeps its arguments back, and a busy server merges any number of tokens into it.
    sent = "".join(c.function.arguments or "" for e in events for c in e.choices[0].delta.tool_calls or ())
    assert ('{"text": "' + words + UNIT * 1000).startswith(sent)


@pytest.mark.parametrize("endpoint", WITH_TOOLS)
def test_a_whole_reply_holds_no_cut_call(url, endpoint):
    reply = ending(ask(url, endpoint, CALL, tools=True))
    assert (reasons(endpoint, reply), reply["spinguard"]["channel"]) == (cut_short(endpoint), "tool")
    assert not re.search(r'"tool_calls": \[\{|"type": "(function_call|tool_use)"', json.dumps(reply))


def test_a_call_that_is_made_without_end_is_stopped(url):
    script = {
        "head": "<think>Hm.</think>",
        "loop": '<tool_call>\n{"name": "write", "arguments": {"text": "a"}}\n</tool_call>\n',
    }
    _, error = until_error(ask(url, "chat/completions", script, tools=True, stream=True))
    assert "must not be run" in str(error)


@pytest.mark.parametrize("script", [LOOP, CALL], ids=["text", "call"])
def test_a_looping_choice_does_not_cut_its_sibling(url, script):
    answer = "".join(workload()[:1500]).replace("<", "")
    script = script | {"healthy": [1], "healthy_text": "<think>So.</think>" + answer}
    stream = ask(url, "chat/completions", script, tools=True, stream=True, n=2)
    events = until_error(stream)[0] if "tool_call" in script["head"] else list(stream)
    choices = [choice for event in events for choice in event.choices]
    assert "".join(choice.delta.content or "" for choice in choices if choice.index == 1).strip() == answer.strip()
    ends = {choice.index: choice.finish_reason for choice in choices if choice.finish_reason}
    assert ends == ({1: "stop"} if "tool_call" in script["head"] else {0: "length", 1: "stop"})


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_in_a_batch_of_prompts_each_marker_names_its_choice(url, folder, stream):
    script = {"loop": UNIT, "healthy": [0], "healthy_text": "Fine."}
    reply = ask(url, "completions", script, ["One.", "Two."], n=2, stream=stream)
    items = list(reply) if stream else [reply]
    ends = {choice.index: choice.finish_reason for item in items for choice in item.choices if choice.finish_reason}
    assert ends == {0: "stop", 1: "length", 2: "stop", 3: "length"}
    assert {item.spinguard["choice"] for item in items if hasattr(item, "spinguard")} == ({1, 3} if stream else {3})
    assert sorted(record["choice"] for record in records(folder, items[0].id)) == [1, 3]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("endpoint", WITH_TOOLS)
def test_a_looping_thought_ends_in_an_answer_and_the_reply_says_so(url, endpoint, stream):
    reply = ask(url, endpoint, THOUGHT, stream=stream)
    items = list(reply) if stream else [reply]
    last = ending(items)
    finished = {"messages": "end_turn", "responses": ("completed", None)}.get(endpoint, ("stop", None))
    assert reasons(endpoint, last) == finished
    assert [thought["period"] for thought in last["spinguard"].pop("ended_thoughts")] == [len(UNIT)]
    assert last["spinguard"] == {}
    assert reply_text(items, stream) == THOUGHT["answer"]


def reply_text(items, stream):
    deltas = [
        d for item in items for d in (protocols.read(item) if stream else protocols.for_reply(item).read_whole(item))
    ]
    return "".join(delta.text for delta in deltas if isinstance(delta, Text) and delta.channel == ANSWER)


def test_a_loop_in_the_forced_answer_stops_the_request(url):
    reply = ending(ask(url, "chat/completions", THOUGHT | {"answer_loop": " That is all there is to say."}))
    assert reasons("chat/completions", reply) == STOPPED
    assert (reply["spinguard"]["channel"], len(reply["spinguard"]["ended_thoughts"])) == ("answer", 1)


def test_a_thought_that_loops_after_20000_tokens_ends_in_an_answer_with_no_token_computed_twice(url, folder):
    sound = "".join(workload()[:28000]).replace("<", "")
    reply = ask(url, "chat/completions", THOUGHT | {"head": "<think>" + sound, "count": 1}, max_tokens=32000)
    message = reply.choices[0].message
    assert (message.content, reply.choices[0].finish_reason) == (THOUGHT["answer"], "stop")
    assert message.reasoning.startswith(sound)
    assert records(folder, reply.id)[0]["found_at"] > 20_000
    complete(url)  # The worker learns at its next step that a request is over.
    computed = int(re.search(rf"computed (\d+) tokens for {reply.id}", (folder / "log").read_text())[1])
    assert reply.usage.total_tokens - 1 <= computed <= reply.usage.total_tokens  # The last may be in flight.


def test_a_forced_answer_obeys_its_schema(url):
    bounds = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}
    reply = ask(url, "chat/completions", THOUGHT | {"answer": '{"text": "42"}'}, response_format=bounds)
    assert json.loads(reply.choices[0].message.content) == {"text": "42"}


def test_an_answer_that_was_drafted_in_the_thought_passes(url):
    draft = "".join(workload()[:1500]).replace("<", "")
    script = {"head": f"<think>{draft}{draft}</think>{draft}<|im_end|>"}
    assert ask(url, "chat/completions", script, max_tokens=9000).choices[0].finish_reason == "stop"


def test_repeats_that_the_prompt_shows_pass_but_an_earlier_loop_excuses_nothing(url):
    script = {"head": f"<think>Hm.</think>{UNIT * 60}<|im_end|>"}
    assert ask(url, "chat/completions", script, f"Copy this:{UNIT * 60}").choices[0].finish_reason == "stop"
    turns = [("user", "Go."), ("assistant", UNIT * 60), ("user", "Go on.")]
    messages = [{"role": role, "content": content} for role, content in turns]
    assert ask(url, "chat/completions", script, messages=messages).choices[0].finish_reason == "length"


def test_repeats_that_a_schema_demands_pass(url):
    script = {"head": f"<think>Hm.</think>{json.dumps(['not applicable'] * 400)}<|im_end|>"}
    schema = {"type": "array", "items": {"type": "string"}, "minItems": 400, "maxItems": 400}
    assert ask(url, "chat/completions", script).choices[0].finish_reason == "length"
    bounded = ask(url, "chat/completions", script, structured_outputs={"json": schema})
    assert len(json.loads(bounded.choices[0].message.content)) == 400


def test_a_looping_prompt_is_not_held_against_the_answer(url):
    choice = complete(url, prompt=UNIT * 400, max_tokens=20)
    assert (choice.finish_reason, choice.stop_reason) == ("length", None)


@pytest.mark.parametrize(
    ("options", "headers"),
    [
        ({"spinguard": "off"}, {}),
        ({"spinguard": False}, {}),
        ({}, {"X-Spinguard": "off"}),
        ({"spinguard": "off"}, {"X-Spinguard": "on"}),
    ],
    ids=str,
)
def test_a_request_can_switch_the_guard_off_and_is_counted(url, options, headers):
    before = count(url, "spinguard_unguarded_total", '"off"')
    choice = complete(url, options, headers=headers, max_tokens=600)
    assert (choice.finish_reason, choice.stop_reason) == ("length", None)
    assert count(url, "spinguard_unguarded_total", '"off"') == before + 1


def test_a_request_can_bring_its_own_settings(url):
    text = complete(url, {"spinguard_preset": "pi-no-spin"}, headers={"X-Spinguard-Min-Repeats": "3"}).text
    hit = StreamGuard(Config.preset("pi-no-spin", min_repeats=3)).feed(text)
    assert len(text) - 30 < hit.end <= len(text)


@pytest.mark.parametrize(
    "options",
    [
        {"spinguard": "maybe"},
        {"spinguard": ["off"]},
        {"spinguard_sensitivity": "\x1b[31m\nERROR forged"},
        {"spinguard_max_unit": 2**62},
        {"spinguard_max_unit": 1_000_000},
        {"spinguard_max_unit": 1.5},
        {"spinguard_preset": [1]},
        {"spinguard_periodic": 7},
        {"spinguard_\nERROR forged": 1},
        {"spinguard_self": 1},
    ],
    ids=ascii,
)
def test_a_bad_value_leaves_the_servers_settings_in_force(url, folder, options):
    expected, logged = complete(url).text, len((folder / "log").read_text())
    choice = complete(url, options)
    assert (choice.text, choice.stop_reason) == (expected, "repetition_detected")
    log = (folder / "log").read_text()[logged:]
    assert "uses the server's settings" in log
    assert "\x1b[31m" not in log
    assert r"\nERROR forged" in log or "forged" not in log


def test_the_stop_waits_for_min_tokens(url):
    choice = complete(url, {"spinguard_preset": "pi-no-spin"}, min_tokens=900, return_token_ids=True)
    assert (choice.stop_reason, len(choice.token_ids)) == ("repetition_detected", 900)


@pytest.mark.parametrize(("tail", "how"), [("<|im_end|>", "finished"), ("", "length")])
def test_shadow_mode_changes_nothing_and_records_how_the_reply_ended(url, folder, tail, how):
    before = count(url, "spinguard_shadowed_replies_total", f'"{how}"')
    script = {"head": f"<think>Hm.</think>{UNIT * 40} Done.{tail}", "spinguard": "shadow"}
    reply = ask(url, "chat/completions", script, max_tokens=700)
    assert not hasattr(reply, "spinguard")
    (record,) = records(folder, reply.id)
    assert [record[key] for key in ("model", "action", "ending")] == ["smol", "shadowed", how]
    assert record["length"] == reply.usage.completion_tokens
    assert count(url, "spinguard_shadowed_replies_total", f'"{how}"') == before + 1


def test_a_client_that_hangs_up_is_recorded_and_counted(url, folder):
    before = count(url, "spinguard_replies_total", '"aborted"')
    with ask(url, "chat/completions", LOOP | {"spinguard": "shadow"}, max_tokens=30000, stream=True) as stream:
        text = ""
        while len(text) < 3000:
            event = next(stream)
            text += event.choices[0].delta.content or ""
    wait_until(lambda: records(folder, event.id))
    assert records(folder, event.id)[0]["ending"] == "aborted"
    complete(url)
    assert count(url, "spinguard_replies_total", '"aborted"') == before + 1


def test_metrics_show_loops_and_faults_and_answer_the_dashboard(url):
    before = [count(url, "spinguard_loops_total", f'"{action}"') for action in ("stopped", "ended_thought")]
    for script in (LOOP, THOUGHT, LOOP | {"spinguard": "shadow"}):
        ask(url, "chat/completions", script, max_tokens=600)
    after = [count(url, "spinguard_loops_total", f'"{action}"') for action in ("stopped", "ended_thought")]
    assert after == [number + 1 for number in before]
    assert "spinguard_guard_faults_total 0.0" in metrics(url)
    assert set(dashboard.unanswered(metrics(url))) <= set(dashboard.PROXY_ONLY)


def test_of_1000_concurrent_requests_exactly_the_looping_half_is_stopped(url):
    async def is_stopped(session, script, max_tokens):
        body = {"model": "smol", "prompt": "Go.", "max_tokens": max_tokens, "vllm_xargs": script}
        async with session.post(f"{url}/v1/completions", json=body) as response:
            return "spinguard" in await response.json()

    async def all_of_them():
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
            return await asyncio.gather(*(is_stopped(session, *request) for request in vllm_replay.crowd(1000, 800)))

    assert asyncio.run(all_of_them()) == [False, True] * 500


def test_the_docs_example(url):
    (example,) = [e for e in examples("docs/engines.md") if e.tested_in == "tests/hosts/test_vllm.py"]
    namespace = {}
    exec(example.code.replace("http://127.0.0.1:8000", url).replace(vllm_replay.MODEL, "smol"), namespace)
    assert namespace["reply"].spinguard["kind"] == "periodic"
