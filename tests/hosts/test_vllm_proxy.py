"""The proxy with --recover, in front of a real vLLM server that has no guard of its own."""

import json
import re
import urllib.request

import pytest

from hosts.rigs import vllm_replay
from hosts.rigs.serving import server
from support.servers import proxy_process

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Those of the hosts.

UNIT = " Something is missing, therefore I will check everything again."
SOUND = "The first step is to add the two numbers. The second is to halve their sum."
CALL = '<tool_call>\n{"name": "write", "arguments": {"text": "Grüße, 北京"}}\n</tool_call>'
SCRIPTS = {
    "an answer": "<think></think>The answer is 42. Grüße, 北京 🌊<|im_end|>",
    "a thought and an answer": f"<think>{SOUND}</think>\n\nIt is 42.<|im_end|>",
    "only a thought": f"<think>{SOUND}</think><|im_end|>",
    "a token limit in the thought": f"<think>{SOUND * 9}",
    "a call": f"<think>Hm.</think>{CALL}<|im_end|>",
    "text and two calls": f"<think>Hm.</think>I will write it.\n{CALL}\n{CALL}<|im_end|>",
    "a token limit": f"<think>Hm.</think>{SOUND * 9}",
    "nothing": "<|im_end|>",
}
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
CHAT = [{"role": "user", "content": "Go."}]
REQUESTS = {
    "chat/completions": {
        "messages": CHAT,
        "max_tokens": 120,
        "tools": [{"type": "function", "function": {"name": "write", "parameters": SCHEMA}}],
    },
    "completions": {"prompt": "Go.", "max_tokens": 120},
    "responses": {
        "input": CHAT,
        "max_output_tokens": 120,
        "tools": [{"type": "function", "name": "write", "parameters": SCHEMA}],
    },
    "messages": {"messages": CHAT, "max_tokens": 120, "tools": [{"name": "write", "input_schema": SCHEMA}]},
}
DIFFER_EACH_TIME = {"id", "call_id", "created", "created_at", "completed_at", "signature"}


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    with server(vllm_replay.thinker(folder), folder / "log") as url:
        yield url


@pytest.fixture(scope="module")
def proxy(vllm):
    with proxy_process(vllm, "--recover") as url:
        yield url


def post(url, endpoint, script, **fields):
    body = json.dumps({"model": "smol", **REQUESTS[endpoint], "vllm_xargs": script, **fields}).encode()
    with urllib.request.urlopen(
        urllib.request.Request(f"{url}/v1/{endpoint}", body, {"content-type": "application/json"})
    ) as reply:
        return reply.read().decode()


def comparable(text):
    """The reply, with each value that differs from one request to the next replaced by its type."""
    return json.loads(
        text, object_hook=lambda fields: fields | {key: type(fields[key]) for key in DIFFER_EACH_TIME & fields.keys()}
    )


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
@pytest.mark.parametrize("endpoint", REQUESTS)
def test_a_healthy_whole_reply_equals_vllms_own(vllm, proxy, endpoint, script):
    assert comparable(post(proxy, endpoint, {"head": script})) == comparable(post(vllm, endpoint, {"head": script}))


@pytest.mark.parametrize("endpoint", REQUESTS)
def test_of_a_thought_that_is_never_closed_only_vllms_count_of_reasoning_tokens_differs(vllm, proxy, endpoint):
    """vLLM's own stream reports 0 for it, and its own whole reply the true count."""
    replies = (post(url, endpoint, {"head": f"<think>{SOUND}<|im_end|>"}) for url in (proxy, vllm))
    ours, theirs = (comparable(re.sub(r'"reasoning_tokens":\d+', '"reasoning_tokens":0', text)) for text in replies)
    assert ours == theirs


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2},
        {"stop": ["second"]},
        {"return_token_ids": True},
        {"include_reasoning": False},
        {"tool_choice": "none"},
        {
            "messages": [*CHAT, {"role": "assistant", "content": "Well"}],
            "continue_final_message": True,
            "add_generation_prompt": False,
            "echo": True,
        },
    ],
    ids=lambda fields: list(fields)[-1],
)
def test_so_does_one_with_options(vllm, proxy, fields):
    script = {"head": SCRIPTS["a thought and an answer"]}
    ours, theirs = (comparable(post(url, "chat/completions", script, **fields)) for url in (proxy, vllm))
    assert ours == theirs


def said(reply, stream):
    """The reasoning, the content and the finish reason of a chat."""
    if not stream:
        (choice,) = json.loads(reply)["choices"]
        return choice["message"]["reasoning"], choice["message"]["content"], choice["finish_reason"]
    choices = [
        choice for data in re.findall(r"^data: (\{.*)", reply, re.MULTILINE) for choice in json.loads(data)["choices"]
    ]
    texts = ("".join(choice["delta"].get(key) or "" for choice in choices) for key in ("reasoning", "content"))
    return *texts, choices[-1]["finish_reason"]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_looping_thought_is_closed_in_a_prefill_and_the_model_answers(proxy, stream):
    script = {"head": f"<think>{SOUND}", "loop": UNIT, "resumed": "It is 42."}
    reply = post(proxy, "chat/completions", script, max_tokens=4000, stream=stream)
    reasoning, content, reason = said(reply, stream)
    assert reasoning.strip().startswith(SOUND)
    assert (content.strip(), reason) == ("It is 42.", "stop")
    assert '"resumed":true' in reply


def test_a_looping_answer_goes_on_from_before_its_repeats(proxy):
    script = {"head": f"<think>Hm.</think>{SOUND}", "loop": UNIT, "resumed": " So it is 42."}
    reasoning, content, reason = said(post(proxy, "chat/completions", script, max_tokens=4000), stream=False)
    assert (reasoning, reason) == ("Hm.", "stop")
    assert re.fullmatch(f"{SOUND}({UNIT})? +So it is 42.", content)
