"""How often each recovery policy turns a looping prompt into a finished answer, and at what cost in tokens.

    llama-server -m smol.gguf --alias smol --host 127.0.0.1 --port 8080 -c 32768 -np 8
    python bench/recovery.py --url http://127.0.0.1:8080 --cache replies.jsonl

Every request is saved in the cache, so that policies share identical requests and a run can be resumed.
"""

import argparse
import json
import logging
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import spinguard
from recovery_judge import verdict
from recovery_model import PROMPTS, CutShort, Model
from spinguard import Policy, Settings

ENDINGS = ["finished", "gave up", "runaway", "repetitive", "cut", "too short"]
ARMS = {
    "no guard": lambda: Settings(enabled=False),
    "pi-repetition-guard": lambda: Settings.preset("pi-repetition-guard"),
    "no resume": lambda: Settings(policy=Policy(resumes=0)),
    "default": Settings,
}


def trial(model, prompt, settings, max_attempts=None):
    attempts = []

    def generate(messages, **sampling):
        attempts.append([])
        return model.stream(messages, sampling, attempts[-1])

    messages = [{"role": "user", "content": prompt}]
    try:
        supervisor = spinguard.Supervisor(settings)
        *_, done = spinguard.recover(generate, messages, supervisor=supervisor, max_attempts=max_attempts)
        text, ending = done.text, verdict(done.text, done.finish_reason)
    except spinguard.LoopError:
        text, ending = "", "gave up"
    except CutShort:
        return trial(model, prompt, settings, max_attempts)
    written, read = (sum(rows[-1][column] for rows in attempts) for column in (2, 3))
    return {"prompt": prompt, "ending": ending, "text": text, "attempts": len(attempts), "out": written, "in": read}


def summary(name, rows):
    counts = [sum(row["ending"] == ending for row in rows) for ending in ENDINGS]
    means = [round(statistics.mean(row[key] for row in rows), 1) for key in ("attempts", "out", "in")]
    length = statistics.median([len(row["text"]) for row in rows if row["ending"] == "finished"] or [0])
    return f"| {' | '.join(map(str, [name, *counts, *means, length]))} |"


def measure(args):
    model, results = Model(args.url, args.model, args.cache, args.seed), {}
    with ThreadPoolExecutor(args.slots) as pool:
        tried = PROMPTS[args.prompts][slice(*args.range)]
        arm, ending = ("default", "gave up") if args.stopped else ("no guard", "runaway")
        firsts = pool.map(lambda prompt: trial(model, prompt, ARMS[arm](), 1), tried)
        prompts = [row["prompt"] for row in firsts if row["ending"] == ending]
        print(f"{len(prompts)} of {len(tried)} prompts loop\n")
        print("| policy |", " | ".join(ENDINGS), "| attempts | tokens out | tokens in | answer characters |")
        for name in args.arms:
            trials = [pool.submit(trial, model, prompt, ARMS[name](), args.attempts) for prompt in prompts]
            results[name] = [each.result() for each in trials]
            print(summary(name, results[name]), flush=True)
            if args.answers:
                args.answers.write_text(json.dumps(results, indent=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True, help="the origin of a llama-server")
    parser.add_argument("--model", default="smol")
    parser.add_argument("--cache", type=Path, required=True, help="a JSON Lines file of replies; made if missing")
    parser.add_argument("--prompts", choices=PROMPTS, default="held out")
    parser.add_argument("--range", type=int, nargs=2, default=[0, None], help="a slice of them; all by default")
    parser.add_argument(
        "--stopped", action="store_true", help="use those that the guard stops, not those that run away"
    )
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS, help="the policies to run")
    parser.add_argument("--attempts", type=int, help="the most replies for a prompt; the policy's cap by default")
    parser.add_argument("--seed", type=int, default=1, help="for the attempts that sample")
    parser.add_argument("--slots", type=int, default=8, help="requests at a time")
    parser.add_argument("--answers", type=Path, help="write every final answer here")
    logging.getLogger("spinguard").setLevel(logging.ERROR)
    measure(parser.parse_args())


if __name__ == "__main__":
    main()
