"""An agent's calls, each a (name, arguments, result), as the messages of each protocol."""

import json


def _chat(calls):
    functions = {key: {"name": name, "arguments": json.dumps(arguments)} for key, name, arguments, _ in calls}
    asked = [{"id": key, "type": "function", "function": function} for key, function in functions.items()]
    results = [{"role": "tool", "tool_call_id": key, "content": result} for key, _, _, result in calls]
    return [{"role": "assistant", "content": None, "tool_calls": asked}, *results]


def _messages(calls):
    uses = [{"type": "tool_use", "id": key, "name": name, "input": arguments} for key, name, arguments, _ in calls]
    results = [{"type": "tool_result", "tool_use_id": key, "content": result} for key, _, _, result in calls]
    return [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]


def _responses(calls):
    items = [
        {"type": "function_call", "call_id": key, "name": name, "arguments": json.dumps(arguments)}
        for key, name, arguments, _ in calls
    ]
    return items + [{"type": "function_call_output", "call_id": key, "output": result} for key, _, _, result in calls]


def _ollama(calls):
    asked = [{"function": {"name": name, "arguments": arguments}} for _, name, arguments, _ in calls]
    results = [{"role": "tool", "tool_name": name, "content": result} for _, name, _, result in calls]
    return [{"role": "assistant", "content": "", "tool_calls": asked}, *results]


def _gemini(calls):
    asked = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments, _ in calls]
    results = [{"functionResponse": {"name": name, "response": {"output": result}}} for _, name, _, result in calls]
    return [{"role": "model", "parts": asked}, {"role": "user", "parts": results}]


SHAPES = {"chat": _chat, "messages": _messages, "responses": _responses, "ollama": _ollama, "gemini": _gemini}


def said(text, shape="chat"):
    """A message of the user."""
    return {"role": "user", "parts": [{"text": text}]} if shape == "gemini" else {"role": "user", "content": text}


def history_of(calls, shape="chat", together=1):
    """One turn, in which each reply makes `together` of the calls."""
    calls = [(f"call_{number}", *call[:3]) for number, call in enumerate(calls)]
    replies = (calls[start : start + together] for start in range(0, len(calls), together))
    return [said("Fix the rounding.", shape), *(message for reply in replies for message in SHAPES[shape](reply))]
