"""Histories in each protocol, and the rules by which its servers refuse one. None of this uses spinguard's readers."""

import itertools
import json
from typing import NamedTuple

from hypothesis import strategies as st

CHANT = "Never touch the backups. " * 60
PICTURE = "iVBORw0K" * 2000


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict
    result: str


def _optional(**fields):
    return {key: value for key, value in fields.items() if value}


def _assert_roles_take_turns(roles):
    assert roles[0] == "user"
    assert all(first != second or first == "tool" for first, second in itertools.pairwise(roles))


class Chat:
    def user(self, text, speaker=""):
        return {"role": "user", "content": text, **_optional(name=speaker)}

    def reply(self, text, thought="", calls=(), aside="", extra=""):
        tool_calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
            for c in calls
        ]
        signed = [{"type": "thinking", "thinking": thought, "signature": f"signed {len(thought)}"}] if thought else []
        fields = _optional(tool_calls=tool_calls, reasoning_content=thought, thinking_blocks=extra and signed)
        results = [{"role": "tool", "tool_call_id": c.id, "content": c.result} for c in calls]
        return [{"role": "assistant", "content": text or None, **fields}, *results]

    def check(self, messages, original):
        _assert_roles_take_turns([message["role"] for message in messages])
        waiting = []
        for index, message in enumerate(messages):
            if message["role"] == "tool":
                assert message["tool_call_id"] == waiting.pop(0)
                continue
            assert not waiting
            assert message["content"] or message.get("tool_calls") or message.get("reasoning_content")
            for call in message.get("tool_calls", ()):
                assert isinstance(json.loads(call["function"]["arguments"]), dict)
                waiting.append(call["id"])
            for block in message.get("thinking_blocks", ()):
                assert messages[:index] == original[:index]
                assert block in original[index]["thinking_blocks"]
        assert not waiting


class Messages:
    def user(self, text, speaker=""):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def reply(self, text, thought="", calls=(), aside="", extra=""):
        blocks = [{"type": "thinking", "thinking": thought, "signature": f"signed {len(thought)}"}] if thought else []
        if extra == "hosted":
            found = [{"type": "web_search_result", "url": "u", "title": "t", "encrypted_content": "sealed " * 300}]
            blocks.append({"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {"query": "q"}})
            blocks.append({"type": "web_search_tool_result", "tool_use_id": "srv", "content": found})
        if extra == "opaque":
            blocks.insert(0, {"type": "compaction", "content": "KEEP " * 900})
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls]
        image = [{"type": "image", "source": {"type": "base64", "data": PICTURE}}] if extra == "image" else []
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": [{"type": "text", "text": c.result}, *image]}
            for c in calls
        ]
        results += [{"type": "text", "text": aside}] if aside and calls else []
        return [{"role": "assistant", "content": blocks}, *([{"role": "user", "content": results}] if calls else [])]

    def check(self, messages, original):
        _assert_roles_take_turns([message["role"] for message in messages])
        waiting = []
        for index, message in enumerate(messages):
            assert message["content"]
            blocks = [] if isinstance(message["content"], str) else message["content"]
            assert [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting
            assert sum(block["type"] == "tool_result" for block in blocks) == len(waiting)
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            kinds = [block["type"] for block in blocks]
            assert kinds.count("server_tool_use") == kinds.count("web_search_tool_result")
            for block in blocks:
                assert block.get("text") != ""
                assert isinstance(block.get("input", {}), dict)
                if block["type"] == "thinking":
                    assert messages[:index] == original[:index]
                    assert block in original[index]["content"]
                elif block["type"] == "web_search_tool_result":
                    assert block["content"][0]["encrypted_content"] == "sealed " * 300
        assert not waiting


class Responses:
    def user(self, text, speaker=""):
        return {"role": "user", "content": [{"type": "input_text", "text": text}]}

    def reply(self, text, thought="", calls=(), aside="", extra=""):
        items = [{"type": "compaction", "id": "cmp", "encrypted_content": "KEEP " * 900}] if extra == "opaque" else []
        after = "after_thought" if thought else "alone"
        if thought:
            summary = [{"type": "summary_text", "text": thought}]
            items.append({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "sealed"})
        if extra == "hosted":
            items.append({"type": "web_search_call", "id": "ws", "status": "completed", "action": {"query": "q"}})
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            items.append({"type": "message", "id": after, "role": "assistant", "content": content})
        items += [
            {
                "type": "function_call",
                "id": after,
                "call_id": c.id,
                "name": c.name,
                "arguments": json.dumps(c.arguments),
            }
            for c in calls
        ]
        return items + [{"type": "function_call_output", "call_id": c.id, "output": c.result} for c in calls]

    def check(self, items, original):
        waiting, thinking = [], False
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type")
            if kind == "reasoning":
                assert item in original
                assert following.get("id") in ("after_thought", "ws")
            thinking = kind == "reasoning" or (thinking and "id" in item)
            assert thinking or item.get("id") != "after_thought"
            if kind == "function_call":
                assert isinstance(json.loads(item["arguments"]), dict)
                waiting.append(item["call_id"])
            elif kind == "function_call_output":
                waiting.remove(item["call_id"])
            if item.get("role") == "assistant" and not isinstance(item["content"], str):
                assert {block["type"] for block in item["content"]} == {"output_text"}
        assert not waiting


class Ollama:
    def user(self, text, speaker=""):
        return {"role": "user", "content": text}

    def reply(self, text, thought="", calls=(), aside="", extra=""):
        tool_calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        results = [{"role": "tool", "tool_name": c.name, "content": c.result} for c in calls]
        return [{"role": "assistant", "content": text, **_optional(thinking=thought, tool_calls=tool_calls)}, *results]

    def check(self, messages, original):
        _assert_roles_take_turns([message["role"] for message in messages])
        waiting = []
        for message in messages:
            assert isinstance(message["content"], str)
            if message["role"] == "tool":
                assert message["tool_name"] == waiting.pop(0)
            else:
                assert not waiting
                assert all(isinstance(call["function"]["arguments"], dict) for call in message.get("tool_calls", ()))
                waiting = [call["function"]["name"] for call in message.get("tool_calls", ())]
        assert not waiting


class Gemini:
    def user(self, text, speaker=""):
        return {"role": "user", "parts": [{"text": text}]}

    def reply(self, text, thought="", calls=(), aside="", extra=""):
        parts = [{"text": thought, "thought": True}] if thought else []
        parts += [{"text": text}] if text else []
        for c in calls:
            parts.append({"functionCall": {"name": c.name, "args": c.arguments}})
            parts[-1] |= {"thoughtSignature": "c2lnbmVk"} if thought else {}
        results = [{"functionResponse": {"name": c.name, "response": {"output": c.result}}} for c in calls]
        results += [{"text": aside}] if aside and calls else []
        return [{"role": "model", "parts": parts}, *([{"role": "user", "parts": results}] if calls else [])]

    def check(self, contents, original):
        _assert_roles_take_turns([content["role"] for content in contents])
        signed = [part for content in original for part in content["parts"] if "thoughtSignature" in part]
        waiting = []
        for content in contents:
            assert content["parts"]
            results = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
            assert [result["name"] for result in results] == waiting
            assert all(isinstance(result["response"], dict) for result in results)
            waiting = [part["functionCall"]["name"] for part in content["parts"] if "functionCall" in part]
            assert all(part in signed for part in content["parts"] if "thoughtSignature" in part)
        assert not waiting


FORMATS = {"chat": Chat(), "messages": Messages(), "responses": Responses(), "ollama": Ollama(), "gemini": Gemini()}


def prose(seed, length):
    """Text that does not repeat itself."""
    words = (f"{(seed + 7) * 7919 * number**3 % 99_991:x}" for number in range(1, length // 4 + 2))
    return " ".join(words)[:length]


@st.composite
def histories(draw, form, loop):
    """A valid history that awaits a reply, what the user said in it, and the names of its calls."""
    lengths, messages, said, names = st.sampled_from([8, 300, 6000]), [], [], []

    def own_text():
        return draw(st.sampled_from(["", "", loop, None, None])) or prose(len(messages), draw(lengths))

    def user_text():
        said.append(f"User {len(said)} says {draw(st.sampled_from([CHANT, 'no.', prose(len(said), 3000)]))}")
        return said[-1]

    def reply(count):
        calls = []
        for _ in range(count):
            names.append(f"tool_{len(names)}_")
            arguments = draw(st.sampled_from([{}, {"text": prose(1, 9000)}, {"rows": list(range(2000))}]))
            calls.append(Call(f"call_{len(names)}", names[-1], arguments, prose(len(names), draw(lengths))))
        thought = own_text() if draw(st.booleans()) else ""
        text = own_text() if not calls or draw(st.booleans()) else ""
        aside = user_text() if calls and isinstance(form, (Messages, Gemini)) and draw(st.booleans()) else ""
        return form.reply(text, thought, calls, aside, draw(st.sampled_from(["", "", "hosted", "opaque", "image"])))

    turns = draw(st.integers(1, 4))
    for turn in range(turns):
        messages.append(form.user(user_text(), draw(st.sampled_from(["", "ann", "bo"]))))
        for count in draw(st.lists(st.integers(1, 2), max_size=4)):
            messages += reply(count)
        if turn < turns - 1:
            messages += reply(0)
    return messages, said, names
