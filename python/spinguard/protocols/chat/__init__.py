"""OpenAI's chat completions, with the fields that other servers add to them."""

from .history import ChatHistory
from .protocol import Chat
from .transcript import STOP_REASON, ChatTranscript, server_of

__all__ = ["STOP_REASON", "Chat", "ChatHistory", "ChatTranscript", "server_of"]
