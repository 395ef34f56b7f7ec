"""What each framework's adapter costs, in CPU time of the event loop's thread, against the same run without it.

Run it in the environment that .ci/hosts/frameworks.sh makes: PYTHONPATH=tests python bench/frameworks.py
"""

import itertools
import json
import time

from hosts.rigs.frameworks import WAYS, Task
from hosts.rigs.scripted_model import CHAT, ModelServer, says
from support.shapes import Writer

ROUNDS = 3
EVENTS = 3000
STEPS = 40
STREAMED = ["langchain-astream", "pydantic-stream_events", "agents-run_streamed"]
WHOLE = ["langchain-ainvoke", "pydantic-run_sync", "agents-run"]


def main():
    writer = Writer()
    results = itertools.cycle([writer.prose(5000) for _ in range(STEPS)])

    async def write(path: str, text: str) -> str:
        """Write a file."""
        return next(results)

    calls = [says(("tool", json.dumps({"path": f"file{step}", "text": ""}))) for step in range(STEPS)]
    workloads = {
        f"a reply of {EVENTS} events": [says(("answer", writer.prose(7 * EVENTS)))],
        f"{STEPS} calls with 5 KB results": [*calls, says(("answer", "Done."))],
    }
    with ModelServer() as server:
        for (name, scripts), way in itertools.product(workloads.items(), STREAMED + WHOLE):
            seconds = {False: [], True: []}
            for _, guarded in itertools.product(range(ROUNDS), seconds):
                server.play(*scripts)
                start = time.thread_time()
                WAYS[way](Task(server.url, CHAT, write, {} if guarded else None))
                seconds[guarded].append(time.thread_time() - start)
                assert len(server.requests) == len(scripts)
            plain, guarded = min(seconds[False]), min(seconds[True])
            print(f"{name:28} {way:24} {plain * 1e3:7.0f} ms, guarded {guarded * 1e3:7.0f} ms: {guarded / plain:.2f}x")


if __name__ == "__main__":
    main()
