"""One request to each endpoint, through the official SDKs."""

import warnings

import anthropic
import openai

from spinguard.protocols import read
from spinguard.wire import Text


def client(url, endpoint, *, is_async=False):
    if endpoint == "ollama":
        import ollama

        return (ollama.AsyncClient if is_async else ollama.Client)(url, timeout=120)
    if endpoint == "gemini":
        from google import genai

        sdk = genai.Client(api_key="secret-key", vertexai=False, http_options={"base_url": url})
        return sdk.aio if is_async else sdk
    options = {"api_key": "secret-key", "max_retries": 0, "timeout": 120}
    if endpoint == "messages":
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, **options)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", **options)


def call(sdk, endpoint, prompt="Go on.", *, helper=False, max_tokens=4000, **extra_body):
    """What `create(stream=True)` returns or, with `helper`, `stream()`."""
    if endpoint == "ollama":
        return sdk.chat("smol", [{"role": "user", "content": prompt}], stream=True)
    if endpoint == "gemini":
        return sdk.models.generate_content_stream(model="smol", contents=prompt)
    turns = {"messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens}
    arguments = {
        "completions": {"prompt": prompt, "max_tokens": max_tokens},
        "responses": {"input": prompt, "max_output_tokens": max_tokens},
    }.get(endpoint, turns) | {"model": "smol", "extra_body": extra_body}
    resource = sdk.chat.completions if endpoint == "chat/completions" else getattr(sdk, endpoint)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The SDK deprecates legacy completions.
        return resource.stream(**arguments) if helper else resource.create(**arguments, stream=True)


def text_of(events, channel="answer"):
    deltas = (delta for event in events for delta in read(event))
    return "".join(delta.text for delta in deltas if isinstance(delta, Text) and delta.channel.kind == channel)
