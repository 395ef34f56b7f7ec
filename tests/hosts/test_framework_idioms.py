"""What is particular to each framework, `guarded` on its streams, and docs/frameworks.md. See test_frameworks.py."""

import asyncio
import json
import time

import agents
import pydantic
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel

from hosts.rigs import frameworks
from hosts.rigs.frameworks import LOOP as EVENT_LOOP
from hosts.rigs.frameworks import WAYS, Task
from hosts.rigs.scripted_model import CHAT, ENDPOINTS, RESPONSES, ModelServer, loops, says
from spinguard import LoopError, Settings, ToolConfig, faults, guarded
from spinguard.integrations.langchain import SpinguardMiddleware, guard_model
from spinguard.integrations.openai_agents import GuardedModel
from spinguard.integrations.pydantic_ai import Spinguard
from spinguard.recovery import compact
from support.docs import examples
from support.events import ARGUMENTS, LOOP, PROSE, UNIT
from support.servers import wait_until

ANSWER = says(("answer", PROSE))
CALL = says(("tool", ARGUMENTS))
QUESTION = {"messages": [("user", "Write the notes.")]}
run = EVENT_LOOP.run_until_complete


class Notes(pydantic.BaseModel):
    path: str
    text: str


def write(path: str, text: str) -> str:
    """Write a file."""
    return "Error: the disk is read-only."


@pytest.fixture
def upstream():
    known = faults.count()
    with ModelServer() as server:
        yield server
    assert faults.count() == known


def task(upstream, endpoint=CHAT, guard=True):
    return Task(upstream.url, endpoint, write, {} if guard else None)


def test_the_docs_examples_recover(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    namespace = {"tools": [write]}
    for example in examples("docs/frameworks.md"):
        upstream.play(loops(), ANSWER)
        namespace.pop("answer", None)
        exec(example.code, namespace)
        assert (namespace["answer"], len(upstream.requests)) == (PROSE, 2)


@pytest.mark.parametrize("way", ["langchain-invoke", "pydantic-run_sync", "agents-run"])
def test_a_tool_that_waits_may_be_called_again_and_again(upstream, way):
    def write(path: str, text: str) -> str:
        """Wait for a file."""
        time.sleep(0.05)
        return "Nothing."

    upstream.play(*[CALL] * 8, ANSWER)
    events = []
    guard = {"settings": Settings(tools=ToolConfig(wait_seconds=0.05)), "on_event": events.append}
    assert (WAYS[way](Task(upstream.url, CHAT, write, guard)).text, events) == (PROSE, [])


class TestLangChain:
    def test_structured_output_is_recovered(self, upstream):
        upstream.play(loops("reasoning"), says(("answer", ARGUMENTS)))
        model = frameworks.chat_model(task(upstream))
        agent = create_agent(model, response_format=ProviderStrategy(Notes), middleware=[SpinguardMiddleware()])
        assert agent.invoke(QUESTION)["structured_response"] == Notes(path="notes.txt", text="Hello")

    @pytest.mark.parametrize("order", [1, -1])
    def test_its_own_retries_do_not_repeat_a_looping_request(self, upstream, order):
        upstream.play(loops(), ANSWER)
        middleware = [SpinguardMiddleware(), ModelRetryMiddleware(initial_delay=0)][::order]
        agent = create_agent(frameworks.chat_model(task(upstream)), middleware=middleware)
        assert agent.invoke(QUESTION)["messages"][-1].text == PROSE
        first, second = (request.json() for request in upstream.requests)
        assert first["messages"] != second["messages"]

    @pytest.mark.parametrize("options", [{"disable_streaming": True}, {"n": 2}])
    def test_a_model_with_streaming_off_or_several_choices_is_judged_whole(self, upstream, options):
        upstream.play(loops(), ANSWER)
        model = guard_model(frameworks.chat_model(task(upstream), **options))
        assert (ChatPromptTemplate([("user", "Write {what}.")]) | model).invoke({"what": "notes"}).text == PROSE
        assert not any(request.json().get("stream") for request in upstream.requests)

    @pytest.mark.parametrize("endpoint", ENDPOINTS)
    @pytest.mark.parametrize("channel", ["answer", "tool"])
    def test_a_model_that_cannot_be_tapped_is_watched_by_its_chunks(self, upstream, endpoint, channel):
        upstream.play(loops(channel), ANSWER)
        model = frameworks.chat_model(task(upstream, endpoint)).with_retry(stop_after_attempt=1).with_fallbacks([])
        assert guard_model(model).invoke("Write the notes.").text == PROSE
        wait_until(lambda: upstream.requests[0].hung_up)

    @pytest.mark.parametrize("key", ["content", "refusal"])
    def test_a_healthy_reply_keeps_the_fields_of_a_whole_one(self, upstream, key):
        upstream.play(says(("answer", PROSE), answer_key=key))
        model = frameworks.chat_model(task(upstream))
        plain = model.invoke("Write the notes.")
        assert PROSE in (plain.text, plain.additional_kwargs["refusal"])
        for reply in guard_model(model).invoke("Write the notes."), run(guard_model(model).ainvoke("Write the notes.")):
            assert (reply.text, reply.additional_kwargs) == (plain.text, plain.additional_kwargs)
            assert reply.response_metadata == plain.response_metadata | {"id": reply.response_metadata["id"]}

    def test_a_fake_model_keeps_its_calls(self):
        class Fake(GenericFakeChatModel):
            def bind_tools(self, tools, **options):
                return self

        call = AIMessage("", tool_calls=[{"name": "write", "args": json.loads(ARGUMENTS), "id": "1"}])
        agent = create_agent(Fake(messages=iter([LOOP, call, PROSE])), [write], middleware=[SpinguardMiddleware()])
        assert [message.type for message in agent.invoke(QUESTION)["messages"]] == ["human", "ai", "tool", "ai"]

    def test_each_attempt_streams_under_an_id_of_its_own(self, upstream):
        upstream.play(loops(), ANSWER)
        texts = {}
        for chunk, _ in frameworks.langchain_agent(task(upstream)).stream(QUESTION, stream_mode="messages"):
            texts[chunk.id] = texts.get(chunk.id, "") + chunk.text
        looped, answer = texts.values()
        assert (LOOP.startswith(looped), answer) == (True, PROSE)

    def test_two_agents_that_trade_acknowledgements_are_stopped(self, upstream):
        upstream.play(says(("answer", "Thanks, you too!")))
        model = frameworks.chat_model(task(upstream))
        agent = create_agent(model, middleware=[SpinguardMiddleware()], checkpointer=InMemorySaver())

        def talk():
            for _ in range(20):
                agent.invoke({"messages": [("user", "Thanks, you too!")]}, {"configurable": {"thread_id": "1"}})

        with pytest.raises(LoopError, match="only repeats itself"):
            talk()
        assert b"[spinguard]" in upstream.requests[-1].body

    def test_runs_that_share_an_agent_do_not_share_a_guard(self, upstream):
        def script(exchange):
            prompt = exchange.json()["messages"][-1]["content"]
            (loops() if prompt == "Loop." else says(("answer", prompt[:5])))(exchange)

        upstream.play(script)
        prompts = ["Loop.", "Hello"] * 4
        agent = frameworks.langchain_agent(task(upstream))
        inputs = [{"messages": [("user", prompt)]} for prompt in prompts]
        for states in agent.batch(inputs), run(agent.abatch(inputs)):
            assert [state["messages"][-1].text for state in states] == prompts
        assert len(upstream.requests) == 2 * 12


class TestPydanticAI:
    def test_a_streamed_loop_is_rejected_in_the_frameworks_own_way(self, upstream):
        async def kinds():
            async with frameworks.pydantic_agent(task(upstream)).run_stream_events("Write the notes.") as events:
                return [event.event_kind async for event in events]

        upstream.play(loops(), ANSWER)
        assert run(kinds()).count("model_response_rejected") == 1

    @pytest.mark.parametrize("result", [404, None, {"found": False}, ["none"], Notes(path="notes.txt", text="")])
    def test_a_note_joins_a_result_of_any_type(self, upstream, result):
        def write(path: str, text: str):
            """Write a file."""
            return result

        upstream.play(*[CALL] * 4, ANSWER)
        WAYS["pydantic-run_sync"](Task(upstream.url, CHAT, write, {}))
        assert "[spinguard]" in upstream.requests[-1].json()["messages"][-1]["content"]

    def test_no_event_is_lost_beside_a_fallback(self, upstream):
        async def text():
            agent = frameworks.pydantic_agent(task(upstream))
            async with agent.run_stream_events("Write.", capabilities=[ModelFallback(agent.model)]) as events:
                parts = [event async for event in events if event.event_kind in ("part_start", "part_delta")]
            start = max(index for index, event in enumerate(parts) if event.event_kind == "part_start")
            return parts[start].part.content + "".join(event.delta.content_delta for event in parts[start + 1 :])

        upstream.play(loops(), ANSWER)
        assert run(text()) == PROSE

    def test_structured_output_is_recovered(self, upstream):
        upstream.play(loops("tool", "final_result"), says(("tool", ARGUMENTS), tool="final_result"))
        agent = frameworks.pydantic_agent(task(upstream), output_type=Notes)
        assert agent.run_sync("Write the notes.").output == Notes(path="notes.txt", text="Hello")

    def test_run_stream_never_takes_a_retrys_tool_call_for_an_empty_answer(self, upstream):
        upstream.play(loops(), CALL, ANSWER)
        with pytest.raises(LoopError, match="called a tool instead"):
            WAYS["pydantic-run_stream"](task(upstream))

    @pytest.mark.parametrize("way", ["pydantic-iter_stream", "pydantic-stream_events"])
    def test_other_streams_go_on_with_that_call(self, upstream, way):
        upstream.play(CALL, loops(), CALL, ANSWER)
        assert WAYS[way](task(upstream)).text == PROSE

    def test_run_stream_recovers_structured_output(self, upstream):
        async def output():
            async with frameworks.pydantic_agent(task(upstream), output_type=Notes).run_stream("Write.") as result:
                return await result.get_output(), result.all_messages()[-1].parts[0].outcome

        upstream.play(loops("tool", "final_result"), says(("tool", ARGUMENTS), tool="final_result"))
        assert run(output()) == (Notes(path="notes.txt", text="Hello"), "skipped")  # As the docs say.

    def test_a_model_that_cannot_stream_is_judged_whole(self):
        texts = iter([LOOP, PROSE])
        model = FunctionModel(lambda messages, info: pydantic_ai.ModelResponse([pydantic_ai.TextPart(next(texts))]))
        assert pydantic_ai.Agent(model, capabilities=[Spinguard()]).run_sync("Write.").output == PROSE

    def test_a_wrapper_that_changes_only_whole_requests_still_sees_them(self, upstream):
        seen = []

        class Counting(WrapperModel):
            async def request(self, *arguments):
                seen.append(arguments)
                return await super().request(*arguments)

        upstream.play(loops(), ANSWER)
        agent = frameworks.pydantic_agent(task(upstream))
        assert (agent.run_sync("Write.", model=Counting(agent.model)).output, len(seen)) == (PROSE, 2)

    @pytest.mark.parametrize("endpoint", ENDPOINTS)
    def test_a_compacted_history_keeps_the_users_words_and_can_be_sent(self, upstream, endpoint):
        def write(path: str, text: str) -> dict:
            """Write a file."""
            return {"path": path, "log": PROSE * 3, "file": pydantic.AnyUrl("file:///notes")}

        calls = [says(("answer", PROSE), ("tool", json.dumps({"path": f"file{n}", "text": ""}))) for n in range(8)]
        upstream.play(*calls, ANSWER)
        agent = frameworks.pydantic_agent(Task(upstream.url, endpoint, write, None), system_prompt="Never delete.")
        picture = pydantic_ai.BinaryContent(b"\x89PNG", media_type="image/png")
        history = agent.run_sync(["Keep the database.", picture]).all_messages()
        agent.run_sync("Go on.", message_history=compact(history, 12_000))
        whole, shorter = (request.body.decode() for request in upstream.requests[-2:])
        assert len(shorter) < len(whole) / 3
        assert all(text in shorter for text in ("Never delete.", "Keep the database.", "image/png", "file0", "file7"))


class TestAgentsSdk:
    def test_a_name_needs_the_provider(self):
        with pytest.raises(TypeError, match="GuardedProvider"):
            GuardedModel("gpt-5")

    @pytest.mark.parametrize("endpoint", [CHAT, RESPONSES])
    def test_a_whole_reply_equals_the_unguarded_one(self, upstream, endpoint):
        def reply(guard):
            upstream.play(says(("reasoning", "Think."), ("answer", PROSE)))
            result = agents.Runner.run_sync(**frameworks.agents_run(task(upstream, endpoint, guard)))
            (response,) = result.raw_responses
            kinds = [item.type for item in response.output]
            return kinds, result.final_output, response.usage, bool(response.response_id)

        assert reply(True) == reply(False)

    def test_a_tool_loop_is_seen_where_the_server_keeps_the_history(self, upstream):
        upstream.play(CALL)
        with pytest.raises(LoopError):
            agents.Runner.run_sync(
                **frameworks.agents_run(task(upstream, RESPONSES), True), auto_previous_response_id=True
            )
        assert len(upstream.requests) == 5 + 6

    def test_a_stored_conversation_is_not_sent_its_input_twice(self, upstream):
        upstream.play(loops())
        with pytest.raises(LoopError):
            agents.Runner.run_sync(**frameworks.agents_run(task(upstream, RESPONSES)), conversation_id="c")
        assert len(upstream.requests) == 1


async def drain(stream):
    return [item async for item in stream]


async def langchain_chunks(task):
    return list(guarded(frameworks.chat_model(task).stream("Write the notes.")))


async def langgraph_pairs(task):
    # Before Python 3.12, ChatOpenAI's timeout swallows the graph's cancellation if a chunk is already waiting.
    agent = create_agent(frameworks.chat_model(task, stream_chunk_timeout=None), [task.tool])
    return await drain(guarded(agent.astream(QUESTION, stream_mode="messages")))


async def pydantic_events(task):
    return await drain(guarded(frameworks.pydantic_agent(task).run_stream_events("Write the notes.")))


async def agents_events(task):
    return await drain(guarded(agents.Runner.run_streamed(**frameworks.agents_run(task)).stream_events()))


STREAMS = [langchain_chunks, langgraph_pairs, pydantic_events, agents_events]


@pytest.mark.parametrize("read", STREAMS)
class TestGuarded:
    @pytest.mark.parametrize("channel", ["answer", "tool"])
    def test_a_loop_raises_and_closes_upstream(self, upstream, read, channel):
        async def check():
            with pytest.raises(LoopError) as raised:
                await read(task(upstream, guard=False))
            await asyncio.to_thread(upstream.wait_for_hang_up)
            return raised.value.channel

        upstream.play(loops(channel))
        assert run(check()) == channel

    def test_results_and_what_each_reply_says_again_are_no_loop(self, upstream, read):
        def write(path: str, text: str) -> str:
            """Write a file."""
            return LOOP

        calls = [says(("answer", UNIT * 5), ("tool", ARGUMENTS))] * 20
        upstream.play(*calls, ANSWER)
        assert len(run(read(Task(upstream.url, CHAT, write, None)))) > 10
