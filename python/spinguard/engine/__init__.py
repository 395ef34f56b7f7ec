"""What the adapters of inference engines share. It works on token ids, and imports no engine."""

from spinguard.engine.chat_format import ChatFormat
from spinguard.engine.guards import Guards
from spinguard.engine.job import Job

__all__ = ["ChatFormat", "Guards", "Job"]
