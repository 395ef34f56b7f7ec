"""How often each recovery policy turns a looping prompt into a finished answer, and at what cost in tokens.

    llama-server -m smol.gguf --alias smol --host 127.0.0.1 --port 8080 -c 8192 -np 1
    python bench/recovery.py --url http://127.0.0.1:8080 --cache replies.jsonl

Every request is saved in the cache, so that policies share identical requests and a run can be resumed.
"""

import argparse
import hashlib
import itertools
import json
import logging
import statistics
import zlib
from pathlib import Path

from openai import OpenAI

import spinguard

MAX_TOKENS = 1536
LOOPING_PROMPTS = 32
MIN_ANSWER = 100  # Characters.

THEMES = [
    "the sea",
    "winter",
    "a city at night",
    "friendship",
    "the desert",
    "rain",
    "mountains",
    "time",
    "fire",
    "home",
]
KINDS = [
    "animals",
    "fruits",
    "countries",
    "colours",
    "musical instruments",
    "jobs",
    "birds",
    "sports",
    "trees",
    "tools",
]
TASKS = [
    "Write a long poem about {theme}.",
    "List 50 {kind}.",
    "Write lyrics for a pop song about {theme}, with a chorus.",
    "Give me as many {kind} as you can, separated by commas.",
    "Write a dialogue between two people about {theme}.",
    "Write a nursery rhyme about {kind}.",
    "Name all the {kind} that you know.",
]
PROMPTS = [task.format(theme=theme, kind=kind) for theme, kind in zip(THEMES, KINDS, strict=True) for task in TASKS]


def arms():
    def dropping(quote=False, **sampling):
        return spinguard.Settings(policy=spinguard.Policy(keep_loop=False, quote=quote, sampling=sampling))

    return {
        "no guard": spinguard.Settings(enabled=False),
        "pi-repetition-guard": spinguard.Settings.preset("pi-repetition-guard"),
        "drop, quote": dropping(quote=True),
        "drop": dropping(),
        "default": spinguard.Settings(),
    }


def is_stale(text, size=400):
    """A judge that owes nothing to the guard: some stretch deflates to under 15%, given the text before it."""
    data = text.encode()
    for start in range(1, len(data) - size + 1, 20):
        packer = zlib.compressobj(9, wbits=-15, zdict=data[:start])
        if len(packer.compress(data[start : start + size]) + packer.flush()) < 0.15 * size:
            return True
    return False


class CutShort(Exception):
    """The saved reply was closed earlier than its present reader would close it."""


class Model:
    """A greedy llama-server behind a cache. A reply is a list of [text, finish reason, tokens out, tokens in]."""

    def __init__(self, url, name, cache):
        self.client = OpenAI(base_url=f"{url}/v1", api_key="none", timeout=3600)
        self.name, self.cache = name, cache
        self.replies = dict(map(json.loads, cache.read_text().splitlines())) if cache.exists() else {}

    def stream(self, messages, sampling, seen):
        """Yield chat chunks, and append to `seen` the rows that they were made from."""
        request = {"messages": messages, "temperature": 0, "seed": 1, "max_tokens": MAX_TOKENS, **sampling}
        key = hashlib.sha256(json.dumps([self.name, request], sort_keys=True).encode()).hexdigest()
        if key in self.replies:
            for row in self.replies[key]:
                seen.append(row)
                yield as_chunk(row)
            if not seen[-1][1]:
                del self.replies[key]
                raise CutShort
            return
        extra = {"timings_per_token": True}
        try:
            create = self.client.chat.completions.create
            with create(model=self.name, stream=True, extra_body=extra, **request) as stream:
                for chunk in stream:
                    if timings := getattr(chunk, "timings", None):
                        choice, read = chunk.choices[0], timings["prompt_n"] + timings["cache_n"]
                        seen.append([choice.delta.content or "", choice.finish_reason, timings["predicted_n"], read])
                        yield as_chunk(seen[-1])
        finally:
            if seen:
                self.replies[key] = seen
                with self.cache.open("a") as file:
                    print(json.dumps([key, seen]), file=file)


def as_chunk(row):
    return {"choices": [{"delta": {"content": row[0]}, "finish_reason": row[1]}]}


def trial(model, prompt, settings, max_attempts=None):
    attempts = []

    def generate(messages, **sampling):
        attempts.append([])
        return model.stream(messages, sampling, attempts[-1])

    messages = [{"role": "user", "content": prompt}]
    try:
        supervisor = spinguard.Supervisor(settings)
        *_, done = spinguard.recover(generate, messages, supervisor=supervisor, max_attempts=max_attempts)
        text, ending = done.text, done.finish_reason
    except spinguard.LoopError:
        text, ending = "", "gave up"
    except CutShort:
        return trial(model, prompt, settings, max_attempts)
    if ending != "gave up" and is_stale(text):
        ending = "runaway" if ending == "length" else "repetitive"
    elif ending == "stop":
        ending = "finished" if len(text) >= MIN_ANSWER else "too short"
    written, read = (sum(rows[-1][column] for rows in attempts) for column in (2, 3))
    return {"prompt": prompt, "ending": ending, "text": text, "attempts": len(attempts), "out": written, "in": read}


def measure(args):
    model, policies = Model(args.url, args.model, args.cache), arms()
    looping = (prompt for prompt in PROMPTS if trial(model, prompt, policies["no guard"])["ending"] == "runaway")
    prompts = list(itertools.islice(looping, LOOPING_PROMPTS))
    print(f"{len(prompts)} of the first {PROMPTS.index(prompts[-1]) + 1} prompts run away\n")
    endings = ["finished", "gave up", "runaway", "repetitive", "length", "too short"]
    print("| policy |", " | ".join(endings), "| attempts | tokens out | tokens in | answer characters |")
    results = {}
    for name in args.arms or policies:
        rows = results[name] = [trial(model, prompt, policies[name], args.attempts) for prompt in prompts]
        counts = [sum(row["ending"] == ending for row in rows) for ending in endings]
        means = [round(statistics.mean(row[key] for row in rows), 1) for key in ("attempts", "out", "in")]
        length = statistics.median([len(row["text"]) for row in rows if row["ending"] == "finished"] or [0])
        print("|", " | ".join(map(str, [name, *counts, *means, length])), "|", flush=True)
        if args.answers:
            args.answers.write_text(json.dumps(results, indent=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True, help="the origin of a llama-server")
    parser.add_argument("--model", default="smol")
    parser.add_argument("--cache", type=Path, required=True, help="a JSON Lines file of replies; made if missing")
    parser.add_argument("--arms", nargs="+", help="the policies to run; all by default")
    parser.add_argument("--attempts", type=int, help="the most replies for a prompt; the policy's cap by default")
    parser.add_argument("--answers", type=Path, help="write every final answer here")
    logging.getLogger("spinguard").setLevel(logging.ERROR)
    measure(parser.parse_args())


if __name__ == "__main__":
    main()
