"""LangChain and LangGraph: a middleware for `create_agent`, and a wrapper for the model of any other graph or chain."""

from ..._extras import require

require("langchain", "langchain")
from .adapter import SpinguardMiddleware, guard_model  # noqa: E402

__all__ = ["SpinguardMiddleware", "guard_model"]
