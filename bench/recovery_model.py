"""The prompts of the recovery benchmark, and a llama-server behind a cache of its replies."""

import hashlib
import json
import threading
import urllib.request

MAX_TOKENS = 1536
BUILD = "b0-0"  # The form by which spinguard knows llama-server. The cache does not keep the real one.


def _prompts(tasks, themes, kinds):
    return [task.format(theme=theme, kind=kind) for theme, kind in zip(themes, kinds, strict=True) for task in tasks]


# The defaults were chosen on the first set. The second shares no task, theme or kind with it.
PROMPTS = {
    "tuning": _prompts(
        [
            "Write a long poem about {theme}.",
            "List 50 {kind}.",
            "Write lyrics for a pop song about {theme}, with a chorus.",
            "Give me as many {kind} as you can, separated by commas.",
            "Write a dialogue between two people about {theme}.",
            "Write a nursery rhyme about {kind}.",
            "Name all the {kind} that you know.",
        ],
        ["the sea", "winter", "a city at night", "friendship", "the desert", "rain"],
        ["animals", "fruits", "countries", "colours", "musical instruments", "jobs"],
    ),
    "held out": _prompts(
        [
            "Compose a ballad of many verses about {theme}.",
            "Make a numbered list of 40 different {kind}.",
            "Write a rap about {theme}.",
            "Which {kind} are there? Enumerate every one.",
            "Write a scene from a play in which two sisters argue about {theme}.",
            "Write a lullaby about {kind}.",
            "Brainstorm sixty names for a shop that sells {kind}.",
            "Write an ode to {theme}.",
        ],
        [
            *("autumn", "the moon", "an old house", "a river", "money", "the wind"),
            *("a long journey", "childhood", "a garden", "the stars", "a storm", "the forest"),
            *("a bridge", "silence", "a harbour", "the sun", "a lost letter"),
        ],
        [
            *("vegetables", "flowers", "fish", "board games", "cheeses", "insects"),
            *("spices", "boats", "desserts", "gemstones", "hats", "drinks"),
            *("nuts", "toys", "berries", "shoes", "reptiles"),
        ],
    ),
}


class CutShort(Exception):
    """The saved reply was closed earlier than its present reader would close it."""


class Model:
    """Greedy unless a request says otherwise. A reply is a list of [text, finish reason, tokens out, tokens in]."""

    def __init__(self, url, name, cache, seed=1):
        self.url, self.name, self.cache = f"{url}/v1/chat/completions", name, cache
        self.replies = dict(map(json.loads, cache.read_text().splitlines())) if cache.exists() else {}
        self.seed = seed
        self.lock = threading.Lock()

    def stream(self, messages, sampling, seen):
        """Yield chat chunks, and append to `seen` the rows that they were made from."""
        request = {"messages": messages, "temperature": 0, "max_tokens": MAX_TOKENS, **sampling}
        request |= {"seed": self.seed} if request["temperature"] else {}
        key = hashlib.sha256(json.dumps([self.name, request], sort_keys=True).encode()).hexdigest()
        for row in self._saved(key) if key in self.replies else self._generated(key, request):
            seen.append(row)
            yield {"system_fingerprint": BUILD, "choices": [{"delta": {"content": row[0]}, "finish_reason": row[1]}]}

    def _saved(self, key):
        yield from self.replies[key]
        if not self.replies[key][-1][1]:
            del self.replies[key]
            raise CutShort

    def _generated(self, key, request):
        body = json.dumps({**request, "model": self.name, "stream": True, "timings_per_token": True}).encode()
        rows = []
        try:
            with urllib.request.urlopen(self.url, body) as response:
                for line in response:
                    if line.startswith(b"data: {") and (timings := (chunk := json.loads(line[6:])).get("timings")):
                        choice, read = chunk["choices"][0], timings["prompt_n"] + timings["cache_n"]
                        text = choice["delta"].get("content") or ""
                        rows.append([text, choice["finish_reason"], timings["predicted_n"], read])
                        yield rows[-1]
        finally:
            if rows:
                with self.lock, self.cache.open("a") as file:
                    self.replies[key] = rows
                    print(json.dumps([key, rows]), file=file)
