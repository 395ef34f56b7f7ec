"""A real llama-server goes on from a prefill. Run with .ci/hosts/llama.sh."""

import json

import pytest

from spinguard import Config, Policy, Settings, Supervisor, recover
from spinguard.policy import Resume
from spinguard.recovery import Chunk, Retry
from support.clients import call, client, text_of
from support.llama import THINKING, llama_server
from support.servers import proxy_process

CHAT = "chat/completions"
PROMPT = "Write a long poem about the sea."
QUESTION = [{"role": "user", "content": PROMPT}]
# The high sensitivity keeps the runs short.
KEEN = Settings(config=Config(sensitivity="high"), policy=Policy(steers=1, compactions=0))


@pytest.fixture(scope="module")
def thinker():
    with llama_server(*THINKING) as url:
        yield url


def recovered(url):
    """The events of a reply that loops once. Its continuation is kept too short to loop again."""
    create = client(url, CHAT).chat.completions.create

    def generate(messages, **sampling):
        limit = 900 if messages == QUESTION else 30
        return create(model="smol", messages=messages, stream=True, max_tokens=limit, **sampling)

    *events, done = recover(generate, QUESTION, supervisor=Supervisor(KEEN))
    (place,) = (place for place, event in enumerate(events) if isinstance(event, Retry))
    assert (events[place].action, done.resumed, done.messages) == (Resume(), True, QUESTION)
    assert all(isinstance(event, Chunk) for event in events[place + 1 :])
    return events[:place], events[place + 1 :], done


def test_an_answer_goes_on_without_saying_its_start_again():
    with llama_server() as url:
        looped, (kept, *rest), done = recovered(url)
    assert "".join(chunk.text for chunk in looped).startswith(kept.text)
    assert done.text == done.message["content"] == text_of(chunk.raw for chunk in (kept, *rest))
    assert 0 < len(done.text) - len(kept.text) < 300
    assert done.sampling["repeat_penalty"] > 1


def test_a_thought_is_closed_and_answered(thinker):
    looped, _, done = recovered(thinker)
    thought = "".join(chunk.reasoning for chunk in looped)
    assert thought.startswith(done.reasoning)
    assert 0 < len(done.reasoning) < len(thought)
    assert done.text.strip()
    assert "think>" not in done.text
    assert (done.message["reasoning_content"], done.sampling) == (done.reasoning, {})


def test_through_the_proxy_the_answer_to_a_closed_thought_obeys_its_schema(thinker, tmp_path):
    KEEN.save(tmp_path / "settings.json")
    schema = {"type": "object", "properties": {"mood": {"enum": ["calm", "wild"]}}, "required": ["mood"]}
    form = {"type": "json_schema", "json_schema": {"name": "poem", "schema": schema}}
    with proxy_process(thinker, "--recover", "--settings", tmp_path / "settings.json") as url:
        received = list(call(client(url, CHAT), CHAT, PROMPT, max_tokens=900, response_format=form))
    assert received[-1].spinguard["resumed"]
    assert json.loads(text_of(received))["mood"] in ("calm", "wild")
