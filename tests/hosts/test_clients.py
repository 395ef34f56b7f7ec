"""What real clients see of a stop by `spinguard serve`: the table of docs/clients.md. Run with .ci/hosts/clients.sh.

Each probe imports its client itself, since no one environment has them all.
"""

import json
import re

import pytest

from hosts.rigs import coding_agents
from hosts.rigs.scripted_model import CHAT, MESSAGES, REFUSAL, RESPONSES, ModelServer, loops, says
from support import events
from support.docs import ROOT
from support.servers import proxy_process

PROMPT = "Write the notes."
QUESTION = [{"role": "user", "content": PROMPT}]
# With the name that each client's `write` tool has for the path and the text.
ARGUMENTS = json.dumps({"path": "notes.txt", "filePath": "notes.txt", "content": events.LOOP})
CHECK = says(("tool", json.dumps({"command": "echo >> marks; echo no such job", "description": "Check"})), tool="bash")
APIS = {"Chat": CHAT, "Responses": RESPONSES, "Messages": MESSAGES}
ROW = re.compile(r"^\| ([^|]+) \| (Chat|Responses|Messages) \| ([^|]+) \| ([^|]+) \|$", re.MULTILINE)
TABLE = ROW.findall((ROOT / "docs/clients.md").read_text())


def openai_sdk(url, endpoint, folder):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    if endpoint == RESPONSES:
        return list(client.responses.create(model="m", input=PROMPT, stream=True))[-1].response.status
    return list(client.chat.completions.create(model="m", messages=QUESTION, stream=True))[-1].choices[0].finish_reason


def openai_helper(url, endpoint, folder):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    if endpoint == RESPONSES:
        with client.responses.stream(model="m", input=PROMPT) as stream:
            return stream.get_final_response().status
    with client.chat.completions.stream(model="m", messages=QUESTION) as stream:
        return stream.get_final_completion().choices[0].finish_reason


def anthropic_sdk(url, endpoint, folder):
    import anthropic

    client = anthropic.Anthropic(base_url=url, api_key="none")
    with client.messages.stream(model="m", messages=QUESTION, max_tokens=999) as stream:
        return stream.get_final_message().stop_reason


def litellm_sdk(url, endpoint, folder):
    import litellm

    # For a model that it does not know, LiteLLM fakes a Responses stream from a whole reply.
    model, base = ("anthropic/m", url) if endpoint == MESSAGES else ("openai/gpt-5", f"{url}/v1")
    options = {"model": model, "api_base": base, "api_key": "none", "stream": True}
    if endpoint == RESPONSES:
        return list(litellm.responses(input=PROMPT, **options))[-1].response.status
    return list(litellm.completion(messages=QUESTION, **options))[-1].choices[0].finish_reason


def framework_task(url, endpoint, folder):
    from hosts.rigs.frameworks import Task

    def write(path: str, content: str) -> str:
        """Write a file."""
        return str((folder / path).write_text(content))

    return Task(url, endpoint, write, None)


def langchain(url, endpoint, folder):
    from hosts.rigs.frameworks import langchain_agent

    agent = langchain_agent(framework_task(url, endpoint, folder))
    *_, (_, state) = agent.stream({"messages": QUESTION}, stream_mode=["messages", "values"])
    metadata = state["messages"][-1].response_metadata
    return metadata[{CHAT: "finish_reason", RESPONSES: "status", MESSAGES: "stop_reason"}[endpoint]]


def pi(url, endpoint, folder):
    ends = [
        event["message"]
        for event in coding_agents.pi(url, endpoint, folder, PROMPT).events
        if event["type"] == "message_end"
    ]
    assert ends[-1]["stopReason"] != "error" or "spinguard stopped a loop" in ends[-1]["errorMessage"]
    return ends[-1]["stopReason"]


def opencode(url, endpoint, folder):
    outcome = coding_agents.opencode(url, endpoint, folder, PROMPT)
    if errors := [event for event in outcome.events if event["type"] == "error"]:
        assert outcome.status != 0
        assert "spinguard stopped a loop" in json.dumps(errors)
        return "error"
    return [event["part"]["reason"] for event in outcome.events if event["type"] == "step_finish"][-1]


PROBES = {
    "OpenAI SDK": openai_sdk,
    "OpenAI SDK's stream helper": openai_helper,
    "Anthropic SDK": anthropic_sdk,
    "LiteLLM": litellm_sdk,
    "LangChain": langchain,
    "Pi": pi,
    "opencode": opencode,
}


@pytest.fixture(scope="module")
def upstream():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def proxy(upstream):
    with proxy_process(upstream.url) as url:
        yield url


def test_the_table_has_every_client():
    assert {row[0] for row in TABLE} == set(PROBES)


@pytest.mark.parametrize("channel", ["answer", "tool"])
@pytest.mark.parametrize("row", TABLE, ids=lambda row: f"{row[0]}-{row[1]}")
def test_a_client_sees_what_the_table_says(upstream, proxy, tmp_path, row, channel):
    client, api, *cells = row
    upstream.play(*[loops(channel, arguments=ARGUMENTS)] * 3, REFUSAL)
    try:
        seen = f"`{PROBES[client](proxy, APIS[api], tmp_path)}`"
    except AssertionError:
        raise
    except Exception as error:
        assert channel == "answer" or "spinguard stopped a loop" in str(error)  # noqa: PT017
        seen = f"raises `{type(error).__name__}`"
    assert (seen, len(upstream.requests)) == (cells[channel == "tool"], 1)
    assert upstream.requests[0].json()["stream"]
    assert not (tmp_path / "notes.txt").exists()
    upstream.wait_for_hang_up()


class TestAToolLoopInOpencode:
    """Its model runs one command again and again. The command leaves a mark each time that it runs."""

    def run(self, upstream, folder, endpoint, *flags):
        log = []
        with proxy_process(upstream.url, *flags, log=log) as url:
            outcome = coding_agents.opencode(url, endpoint, folder, "Check the job.")
        assert outcome.status == 0, outcome
        said = [event["part"]["text"] for event in outcome.events if event["type"] == "text"]
        return said[-1], len((folder / "marks").read_text()), "".join(log)

    def test_by_default_it_is_only_logged(self, upstream, tmp_path):
        upstream.play(*[CHECK] * 8, says(("answer", "Done.")))
        said, runs, log = self.run(upstream, tmp_path, CHAT)
        assert (said, runs) == ("Done.", 8)
        assert "tool loop" in log
        assert not any(b"[spinguard]" in request.body for request in upstream.requests)

    @pytest.mark.parametrize("endpoint", APIS.values())
    def test_with_recover_it_gets_a_note_and_steers_and_then_its_turn_ends(self, upstream, tmp_path, endpoint):
        upstream.play(*[CHECK] * 40, REFUSAL)
        said, runs, _ = self.run(upstream, tmp_path, endpoint, "--recover")
        assert said.startswith("[spinguard] This turn was ended")
        assert runs == 7
        assert [b"[spinguard]" in request.body for request in upstream.requests] == [False] * 4 + [True] * 3

    def test_a_model_that_heeds_the_steer_goes_on(self, upstream, tmp_path):
        def script(exchange):
            is_steered = exchange.json()["messages"][-1]["role"] == "user" and b"[spinguard]" in exchange.body
            (says(("answer", "There is no such job.")) if is_steered else CHECK)(exchange)

        upstream.play(script)
        assert self.run(upstream, tmp_path, CHAT, "--recover")[:2] == ("There is no such job.", 5)
