"""All that is read from a whole body or written to one, without I/O.

The functions take and return only what pickles, so that another process can do this for a large body.
"""

from __future__ import annotations

import json
from typing import Final, Literal, NamedTuple

from ... import faults, overrides, protocols
from ...policy import Supervisor
from ...protocols import Ask, Protocol
from ...protocols.history import Request
from ...recovery.revision import Revision, with_advice
from ...recovery.run import Run
from ...settings import Settings
from ...tools.replay import Advice, advise
from ...wire import Delta
from ...wire.fields import Json
from ...wire.framing import dump_body, parse
from ...wire.reply import CHARACTERS_PER_TOKEN

LARGE_BYTES: Final = 256 << 10
"""A smaller body is parsed on the event loop, in about a millisecond."""

LONG_PROMPT_BYTES: Final = 1 << 20
"""A guard reads this much in some 15 milliseconds."""

MAX_PROMPT_BYTES: Final = 4 << 20
"""About a million tokens. Of a longer prompt, the guards read the start and the end."""

_OUTLINE_ITEMS, _OUTLINE_CHARACTERS = 16, 1000  # Of each list and string.

Mode = Literal["shadow", "stop", "stop_early", "recover"]


class Digest(NamedTuple):
    """What a loop needs of its request. `outline` is the request, or of a large one all but its earlier messages."""

    prompt: bytes
    input_tokens: int
    outline: bytes


class Plan(NamedTuple):
    """How to serve a request.

    Attributes:
        settings: For this model and request.
        retries: A loop may be answered with another attempt.
        assembles: The client wants a whole reply, and `first` asks for a stream so that a loop can be stopped.
        advice: On the tool calls in the request's history.
        follows_advice: It is acted on, and not only reported.
        first: The body of the first attempt, if that is not the request's own.
        shortened: Loops were cut out of the history.
        digest: Of a large request.
    """

    ask: Ask
    settings: Settings
    retries: bool = False
    assembles: bool = False
    advice: Advice | None = None
    follows_advice: bool = False
    first: bytes | None = None
    shortened: bool = False
    digest: Digest | None = None

    @property
    def has_long_prompt(self) -> bool:
        """A guard that read it on the event loop would hold up the other streams."""
        return self.digest is not None and len(self.digest.prompt) > LONG_PROMPT_BYTES


def plan(data: bytes, path: str, headers: list[tuple[bytes, bytes]], settings: Settings, mode: Mode) -> Plan:
    """The plan for a request to a protocol's `path`. One that cannot be read goes upstream as it came."""
    protocol, request = _protocol_of(path), parse(data) or {}
    ask = protocol.ask(path, request)
    settings = overrides.resolve(settings, ask.model, overrides.options_of(request, headers))
    if mode == "shadow":
        settings = settings.replace(shadow=True, models={})
    result = Plan(ask, settings, digest=_digest(protocol, request, data) if len(data) > LARGE_BYTES else None)
    if not (request and settings.enabled):
        return result
    try:
        return _with_first_attempt(result, protocol, request, "shadow" if settings.shadow else mode)
    except Exception:
        faults.report("a request is sent as it came")
        return result


def digest(data: bytes, path: str) -> Digest:
    return _digest(_protocol_of(path), parse(data) or {}, data)


def revise(data: bytes, path: str, advice: Advice | None, revision: Revision, as_stream: bool) -> bytes:
    """The body of a retry."""
    protocol = _protocol_of(path)
    request = dict(revision.apply(protocol.history, _advised(protocol, parse(data) or {}, advice)))
    return dump_body(protocol.streamed(request) if as_stream else request)


def read_reply(data: bytes, path: str) -> tuple[str, list[Delta]] | None:
    """The id and the deltas of a whole reply. None if it is not JSON."""
    protocol = _protocol_of(path)
    try:
        reply = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return protocol.id_of(reply), protocol.read_whole(reply)


def _with_first_attempt(result: Plan, protocol: Protocol, request: Json, mode: Mode) -> Plan:
    history, ask = protocol.history, result.ask
    advice = advise(history, history.messages(request), result.settings)
    assembles = ask.assembles and mode in ("stop_early", "recover")
    result = result._replace(advice=advice, assembles=assembles)
    first: Request = request
    if mode == "recover":
        advised = _advised(protocol, request, advice)
        first = Run(history, advised, Supervisor(result.settings)).request
        retries = ask.choices == 1 and history.retryable(request)
        result = result._replace(retries=retries, follows_advice=True, shortened=first is not advised)
    if assembles:
        first = protocol.streamed(dict(first))
    return result if first is request else result._replace(first=dump_body(first))


def _advised(protocol: Protocol, request: Json, advice: Advice | None) -> Request:
    given = protocol.history.messages(request)
    advised = with_advice(protocol.history, given, advice)
    return request if advised is given else protocol.history.with_messages(request, advised)


def _digest(protocol: Protocol, request: Json, data: bytes) -> Digest:
    history = protocol.history
    try:
        prompt = history.prompt(request).encode(errors="replace")
        messages = history.conversation(history.messages(request))
        said = (part.text for each in messages if each.role == "assistant" for part in each.of("text", "call"))
        size = len(prompt) + sum(map(len, said)) + len(dump_body(history.tools(request)))
        if len(data) > LARGE_BYTES:
            last = [each.raw for each in messages[-1:]]
            if last and len(dump_body(last)) > LARGE_BYTES:
                last = [history.message("assistant" if messages[-1].role == "assistant" else "user", "")]
            data = dump_body(outline := history.with_messages(request, last))
            if len(data) > LARGE_BYTES:  # Instructions or tools, of which a retry needs only the shape.
                data = dump_body(_clipped(outline))
    except Exception:
        faults.report("a reply is judged without its prompt")
        return Digest(b"", len(data) // CHARACTERS_PER_TOKEN, b"{}")
    if len(prompt) > MAX_PROMPT_BYTES:
        prompt = prompt[: MAX_PROMPT_BYTES // 2] + b"\n" + prompt[-MAX_PROMPT_BYTES // 2 :]
    return Digest(prompt, max(size // CHARACTERS_PER_TOKEN, 1), data)


def _clipped(value: object) -> object:
    if isinstance(value, dict):
        return {key: _clipped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_clipped(item) for item in value[:_OUTLINE_ITEMS]]
    return value[:_OUTLINE_CHARACTERS] if isinstance(value, str) else value


def _protocol_of(path: str) -> Protocol:
    protocol = protocols.for_path(path)
    assert protocol is not None
    return protocol
