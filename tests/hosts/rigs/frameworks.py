"""Every way to run an agent in each framework, behind one signature: `way(task)` returns a `Result`."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from hosts.rigs.scripted_model import CHAT, MESSAGES, RESPONSES
from spinguard.integrations.langchain import SpinguardMiddleware, guard_model
from spinguard.integrations.openai_agents import GuardedModel, GuardedProvider
from spinguard.integrations.pydantic_ai import Spinguard

agents.set_tracing_disabled(True)

SYSTEM = "You keep the notes."


class Task(NamedTuple):
    url: str
    endpoint: str
    tool: Callable
    guard: dict | None  # The adapter's arguments, or None to run without it.
    prompt: str = "Write the notes."


class Result(NamedTuple):
    text: str
    history: str  # What the framework would go on from, in any notation.
    output_tokens: int


def chat_model(task, **options):
    if task.endpoint == MESSAGES:
        return ChatAnthropic(model="m", base_url=task.url, api_key="none", max_tokens=999, **options)
    is_responses = task.endpoint == RESPONSES
    return ChatOpenAI(model="m", base_url=f"{task.url}/v1", api_key="none", use_responses_api=is_responses, **options)


def langchain_agent(task):
    middleware = [] if task.guard is None else [SpinguardMiddleware(**task.guard)]
    return create_agent(chat_model(task), [task.tool], system_prompt=SYSTEM, middleware=middleware)


def langgraph_agent(task):
    model = chat_model(task).bind_tools([tool(task.tool)])
    model = model if task.guard is None else guard_model(model, **task.guard)
    graph = StateGraph(MessagesState)
    graph.add_node("model", (lambda state: state["messages"]) | model | (lambda reply: {"messages": [reply]}))
    graph.add_node("tools", ToolNode([task.tool]))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile()


def graph_ways(name, build):
    def way(run):
        def result(task):
            messages = run(build(task), {"messages": [("user", task.prompt)]})["messages"]
            tokens = (messages[-1].usage_metadata or {}).get("output_tokens", 0)
            return Result(messages[-1].text, repr(messages), tokens)

        return result

    def stream(graph, given):
        return [state for mode, state in graph.stream(given, stream_mode=["messages", "values"]) if mode == "values"][
            -1
        ]

    async def astream(graph, given):
        items = graph.astream(given, stream_mode=["messages", "values"])
        return [state async for mode, state in items if mode == "values"][-1]

    return {
        f"{name}-invoke": way(lambda graph, given: graph.invoke(given)),
        f"{name}-ainvoke": way(lambda graph, given: LOOP.run_until_complete(graph.ainvoke(given))),
        f"{name}-stream": way(stream),
        f"{name}-astream": way(lambda graph, given: LOOP.run_until_complete(astream(graph, given))),
        f"{name}-stream_events": way(lambda graph, given: graph.stream_events(given, version="v3").output),
    }


def pydantic_agent(task, **options):
    if task.endpoint == MESSAGES:
        model = AnthropicModel("m", provider=AnthropicProvider(base_url=task.url, api_key="none"))
    else:
        kind = OpenAIChatModel if task.endpoint == CHAT else OpenAIResponsesModel
        model = kind("m", provider=OpenAIProvider(base_url=f"{task.url}/v1", api_key="none"))
    capabilities = [] if task.guard is None else [Spinguard(**task.guard)]
    return pydantic_ai.Agent(model, instructions=SYSTEM, tools=[task.tool], capabilities=capabilities, **options)


def pydantic_result(output, run):
    return Result(output, repr(run.all_messages()), run.all_messages()[-1].usage.output_tokens)


def pydantic_run_sync(task):
    run = pydantic_agent(task).run_sync(task.prompt)
    return pydantic_result(run.output, run)


async def pydantic_run_stream(task):
    async with pydantic_agent(task).run_stream(task.prompt) as run:
        outputs = [output async for output in run.stream_output(debounce_by=None)]
    return pydantic_result(outputs[-1], run)


async def pydantic_events(task):
    async with pydantic_agent(task).run_stream_events(task.prompt) as stream:
        events = [event async for event in stream]
    return pydantic_result(events[-1].result.output, events[-1].result)


async def pydantic_iter(task):
    agent = pydantic_agent(task)
    async with agent.iter(task.prompt) as run:
        async for node in run:
            if agent.is_model_request_node(node):
                async with node.stream(run.ctx) as stream:
                    async for _ in stream:
                        pass
    return pydantic_result(run.result.output, run.result)


def agents_run(task, by_name=False):
    """The arguments of `Runner.run`."""
    client = openai.AsyncOpenAI(base_url=f"{task.url}/v1", api_key="none")
    provider = agents.OpenAIProvider(openai_client=client, use_responses=task.endpoint == RESPONSES)
    model = "m" if by_name else provider.get_model("m")
    if task.guard is not None and by_name:
        provider = GuardedProvider(provider, **task.guard)
    elif task.guard is not None:
        model = GuardedModel(model, **task.guard)
    agent = agents.Agent("writer", instructions=SYSTEM, model=model, tools=[agents.function_tool(task.tool)])
    config = agents.RunConfig(model_provider=provider)
    return {"starting_agent": agent, "input": task.prompt, "run_config": config, "max_turns": 50}


def agents_result(run):
    return Result(run.final_output, repr(run.to_input_list()), run.raw_responses[-1].usage.output_tokens)


async def agents_by_name(task):
    return agents_result(await agents.Runner.run(**agents_run(task, by_name=True)))


async def agents_streamed(task):
    run = agents.Runner.run_streamed(**agents_run(task))
    async for _ in run.stream_events():
        pass
    return agents_result(run)


LOOP = asyncio.new_event_loop()  # LangChain shares one HTTP client between its models, and that is tied to a loop.
asyncio.set_event_loop(LOOP)


def awaited(way):
    return lambda task: LOOP.run_until_complete(way(task))


WAYS = {
    **graph_ways("langchain", langchain_agent),
    **graph_ways("langgraph", langgraph_agent),
    "pydantic-run_sync": pydantic_run_sync,
    "pydantic-run_stream": awaited(pydantic_run_stream),
    "pydantic-stream_events": awaited(pydantic_events),
    "pydantic-iter_stream": awaited(pydantic_iter),
    "agents-run_sync": lambda task: agents_result(agents.Runner.run_sync(**agents_run(task))),
    "agents-run": awaited(agents_by_name),
    "agents-run_streamed": awaited(agents_streamed),
}
