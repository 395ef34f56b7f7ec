"""What an engine's adapter says about a request."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence


@dataclasses.dataclass(frozen=True, slots=True)
class Job:
    """An engine's request, with one choice.

    Attributes:
        output: The engine's own sequence of the ids generated so far. It must only grow.
        options: What the client sent with the request. Those that are not spinguard's are ignored.
        constraints: The JSON schemas, regexes and grammars that bound the reply.
        thought_end: Returns the ids that the engine could force now to end this request's thought, or none.
    """

    id: str
    prompt: Sequence[int]
    output: Sequence[int]
    model: str | None = None
    choice: int = 0
    streamed: bool = True
    options: Mapping[str, object] = dataclasses.field(default_factory=dict)
    constraints: Sequence[object] = ()
    thought_end: Callable[[], Sequence[int]] = tuple
