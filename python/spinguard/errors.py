"""The error that ends a looping stream."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from spinguard.quoting import describe

if TYPE_CHECKING:
    from spinguard._core import Detection


class LoopError(RuntimeError):
    """The model looped and was stopped. The message is one line and holds no model text.

    Attributes:
        detections: Every loop of this reply, oldest first: one for each attempt that was stopped.
        text: The answer text that came before the last loop's repeats.
        channel: Where the last loop was, such as "answer" or "reasoning".
        reason: Why no more attempts were made, if any could have been.
    """

    def __init__(
        self,
        detections: Iterable[Detection],
        text: str = "",
        channel: str = "answer",
        reason: str = "",
    ) -> None:
        self.detections = tuple(detections)
        if not self.detections:
            raise ValueError("detections is empty; a LoopError needs at least one")
        self.text = text
        self.channel = channel
        self.reason = reason
        message = f"the model looped ({channel}): {describe(self.detection)}"
        super().__init__(f"{message}; gave up: {reason}" if reason else message)

    @property
    def detection(self) -> Detection:
        """The last loop."""
        return self.detections[-1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detections, self.text, self.channel, self.reason), self.__dict__
