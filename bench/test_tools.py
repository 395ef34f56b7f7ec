"""`check` and `record` together, beside the yardstick: `json.dumps` of the arguments and a hash of the result.

pytest bench/test_tools.py --benchmark-only --benchmark-columns=min
"""

import hashlib
import json
import random

import pytest

from spinguard import ToolGuard

CALLS = 200


def lines(seed, count, words=("order", "total", "return", "self", "if", "None", "=", "(", ")")):
    rng = random.Random(seed)
    return "\n".join(" ".join(rng.choices(words, k=9)) for _ in range(count))


def read(i):
    return {"path": f"src/app/module_{i}.py", "offset": i, "limit": 40}


WORKLOADS = {
    "typical": lambda i: (read(i), lines(i, 10)),
    "arguments as JSON text": lambda i: (json.dumps(read(i)), lines(i, 10)),
    "Japanese": lambda i: ({"query": f"請求書の丸め {i}"}, lines(i, 10, ("注文", "合計", "を", "返す", "。"))),
    "edits that all return ok": lambda i: ({"path": f"m{i}.py", "old": lines(i, 1), "new": lines(-i, 2)}, "ok"),
    "polling": lambda i: ({"job": "j-7"}, f"2031-03-04T10:00:{i % 60:02}Z running, {i / 2}% done"),
    "same call, new 2 KB result": lambda i: ({"command": "pytest -q"}, lines(i, 50)),
    "100 KB in and out": lambda i: ({"path": "big.py", "text": lines(0, 2500) + str(i)}, lines(0, 2500) + str(i)),
}


def guarded(calls):
    guard = ToolGuard()
    for arguments, result in calls:
        assert guard.check("tool", arguments) is None
        guard.record("tool", arguments, result)


def dumps(calls):
    for arguments, _ in calls:
        json.dumps(arguments, sort_keys=True)


def hashing(calls):
    for _, result in calls:
        hashlib.blake2b(result.encode()).digest()


@pytest.fixture(scope="module", params=WORKLOADS)
def workload(request):
    return request.param, [WORKLOADS[request.param](i) for i in range(CALLS)]


@pytest.mark.parametrize("job", [guarded, dumps, hashing])
def test_calls(benchmark, workload, job):
    benchmark.group, calls = workload
    if job is dumps:  # Dumping a string would sort nothing.
        calls = [(json.loads(arguments) if isinstance(arguments, str) else arguments, "") for arguments, _ in calls]
    benchmark.pedantic(job, [calls], rounds=15)
