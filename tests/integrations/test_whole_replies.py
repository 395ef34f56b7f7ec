"""Requests that ask for no stream."""

import json
import pickle

import pytest

from spinguard import Settings
from spinguard.integrations.asgi import GuardMiddleware, Reporter
from spinguard.integrations.proxy import Relay
from support import events
from support.events import LOOP, PROSE, chunk, frames
from support.servers import answers, fetch, request, serving, streams

CHAT = "chat/completions"
_, ASKED = events.asking(CHAT, stream=False)
PREFILLED = {**ASKED, "messages": [*ASKED["messages"], {"role": "assistant", "content": "Well,"}]}


class Witness(Reporter):
    def __init__(self):
        self.outcomes, self.causes = [], []

    def replied(self, outcome):
        self.outcomes.append(outcome)

    def unguarded(self, cause):
        self.causes.append(cause)


def completion(content, reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": reason}
    usage = {"prompt_tokens": 5, "completion_tokens": 900, "total_tokens": 905}
    return json.dumps({"id": "c9", "object": "chat.completion", "choices": [choice], "usage": usage}, indent=1).encode()


def through(upstream, body=ASKED, settings=None, **options):
    witness = Witness()
    with serving(GuardMiddleware(Relay(upstream.url), settings, reporter=witness, **options)) as url:
        return fetch(url, body=body), witness


@pytest.mark.parametrize(("options", "action"), [({}, "passed"), ({"shadow": True}, "shadowed")])
def test_a_whole_reply_passes_unchanged_but_is_judged(upstream, options, action):
    upstream.play(answers(completion(LOOP, "length")))
    data, witness = through(upstream, **options)
    assert (data, upstream.requests[0].json()) == (completion(LOOP, "length"), ASKED)
    [outcome] = witness.outcomes
    assert (outcome.request_id, outcome.ending, outcome.length, outcome.streamed) == ("c9", "length", len(LOOP), False)
    assert [finding.action for finding in outcome.findings] == [action]


@pytest.mark.parametrize(
    ("script", "options", "cause"),
    [
        (answers(b'{"token": "a"}'), {}, "unreadable"),
        (answers(b"Hello", headers=[("content-type", "text/plain")]), {}, "unreadable"),
        (answers(completion(LOOP)), {"max_event_bytes": 1000}, "too_large"),
        (answers(completion(LOOP)), {"max_event_bytes": 1000, "recover": True, "body": PREFILLED}, "too_large"),
        (answers(completion(LOOP)), {"settings": Settings(enabled=False), "recover": True}, "off"),
    ],
)
def test_what_passes_unjudged_is_counted_by_cause(upstream, script, options, cause):
    upstream.play(script)
    data, witness = through(upstream, **options)
    assert (data, witness.causes) == (fetch(upstream.url), [cause])


def test_stop_early_stops_without_a_retry(upstream):
    upstream.play(streams(frames(events.looping(CHAT, size=100))[:-4], then="stall"))
    whole = json.loads(through(upstream, stop_early=True)[0])
    [choice] = whole["choices"]
    assert (choice["finish_reason"], whole["usage"]["estimated"]) == ("length", True)
    assert LOOP.startswith(choice["message"]["content"])
    upstream.wait_for_hang_up()
    assert len(upstream.requests) == 1


def test_a_stop_as_an_error_has_a_status_that_no_sdk_retries(upstream):
    upstream.play(streams(frames(events.looping(CHAT, size=100))))
    app = GuardMiddleware(Relay(upstream.url), Settings(stop_as="error"), stop_early=True)
    with serving(app) as url, request(url, body=ASKED) as response:
        assert (response.status, json.load(response)["spinguard"]["kind"]) == (422, "periodic")


@pytest.mark.parametrize("body", [PREFILLED, {**ASKED, "n": 2}, {**ASKED, "prompt_logprobs": 1}])
def test_a_request_whose_stream_would_differ_is_sent_as_it_came(upstream, body):
    upstream.play(answers(completion(PROSE)))
    assert through(upstream, body, recover=True)[0] == completion(PROSE)
    assert [seen.json() for seen in upstream.requests] == [body]


def test_such_a_reply_is_judged_whole_and_retried(upstream):
    upstream.play(answers(completion(LOOP, "length")), answers(completion(PROSE)))
    whole = json.loads(through(upstream, PREFILLED, recover=True)[0])
    assert whole["choices"] == json.loads(completion(PROSE))["choices"]
    assert len(whole["spinguard"]["aborted_attempts"]) == 1
    assert upstream.requests[1].json()["messages"][-1] == PREFILLED["messages"][-1]


def test_an_answer_that_followed_a_looping_thought_is_kept(upstream):
    upstream.play(answers(completion(PROSE, reasoning_content=LOOP)))
    assert through(upstream, PREFILLED, recover=True)[0] == completion(PROSE, reasoning_content=LOOP)


def tool(name, arguments):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}}]}


def detail(**fields):
    return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}


@pytest.mark.parametrize(
    ("deltas", "expected"),
    [
        (
            [{"content": [{"type": "text", "text": "The answer "}]}, {"content": "is "}, {"content": "42."}],
            {"content": [{"type": "text", "text": "The answer is 42."}]},
        ),
        (
            [tool("read", '{"a": 1}'), tool("read", '{"a": 2}')],
            {
                "content": None,
                "tool_calls": [{"type": "function", **tool("read", f'{{"a": {n}}}')["tool_calls"][0]} for n in (1, 2)],
            },
        ),
        (
            [
                detail(text="Let "),
                detail(text="me "),
                detail(text="see."),
                detail(signature="c2ln"),
                {"content": "Yes"},
            ],
            {"content": "Yes", **detail(text="Let me see.", signature="c2ln")},
        ),
    ],
)
def test_fragments_are_joined_as_the_server_would(upstream, deltas, expected):
    upstream.play(streams(frames([chunk(delta) for delta in deltas])))  # It ends with [DONE] and no reason.
    [choice] = json.loads(through(upstream, recover=True)[0])["choices"]
    assert (choice["message"], choice["finish_reason"]) == ({"role": "assistant", **expected}, None)


def test_a_sign_of_life_that_is_no_json_does_not_spoil_the_reply(upstream):
    first, *rest = frames(events.chat([("answer", PROSE)]))
    upstream.play(streams([first, b"event: ping\ndata: 2027-01-04 12:00:00\n\n", *rest]))
    assert json.loads(through(upstream, recover=True)[0])["choices"][0]["message"]["content"] == PROSE
    assert len(upstream.requests) == 1


def test_a_large_whole_reply_is_read_and_marked_away_from_the_event_loop(upstream):
    offloaded = []

    async def offload(function, *arguments):
        offloaded.append(function.__name__)
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        return pickle.loads(pickle.dumps(function(*arguments)))

    upstream.play(answers(completion(LOOP * 20, "length")), answers(completion(PROSE, padding="x" * 300_000)))
    data, witness = through(upstream, PREFILLED, recover=True, offload=offload)
    assert json.loads(data)["choices"][0]["message"]["content"] == PROSE
    assert [finding.action for finding in witness.outcomes[0].findings] == ["retried"]
    assert offloaded == ["read_reply", "read_reply", "mark_whole"]
