"""Agent runs: a generator for each shape of loop and of healthy repetition. A call is the arguments of `record`."""

import itertools

from spinguard import ToolGuard

NOUNS = [
    "order",
    "invoice",
    "basket",
    "refund",
    "coupon",
    "pallet",
    "carrier",
    "ledger",
    "tenant",
    "quota",
    "region",
    "shelf",
    "audit",
    "ticket",
]


def first_blocked(calls, config=None):
    """The number, from 1, of the first call that the guard blocks, or None."""
    guard = ToolGuard(config)
    for number, call in enumerate(calls, 1):
        if guard.check(*call[:2]):
            return number
        guard.record(*call)
    return None


def cycle(length):
    return itertools.cycle([("shell", {"command": f"git {NOUNS[i]}"}, f"output {i}") for i in range(length)])


def polls(results, seconds=None):
    return (("status", {"job": "j-7"}, result, seconds) for result in results)


def _rounds(count=400):
    return range(1, count + 1)


def _hex(rng, digits=16):
    return f"f{rng.getrandbits(4 * digits - 4):0{digits - 1}x}"


def _failed_edit(rng):
    edit = {"path": f"{rng.choice(NOUNS)}.py", "old": "a*b", "new": "a * b"}
    return itertools.cycle([("read", {"path": edit["path"]}, "a + b"), ("edit", edit, "Error: old text not found")])


def _undoing_edits(rng):
    for old, new in itertools.cycle([rng.sample(NOUNS, 2)]):
        for a, b in (old, new), (new, old):
            yield "edit", {"old": a, "new": b}, "ok"
            yield "test", {}, f"NameError: {b}"


def _reworded(rng):
    parts = ["Work", "The review", "Analysis", "My check"], ["is done", "finished", "complete", "wrapped up"]
    endings = ".", ", nothing to add.", "; final answer next.", ", submitting now."
    for _ in _rounds():
        yield "report", {"status": " ".join(map(rng.choice, parts)) + rng.choice(endings)}, "ok"


def _edit_and_test(rng):
    for left in reversed(_rounds()):
        yield "edit", {"path": f"{rng.choice(NOUNS)}{left}.py", "old": "utcnow()", "new": "now(UTC)"}, "ok"
        yield "shell", {"command": "pytest -q"}, f"{left // 3} failed"


def _move_files(rng):
    for i in _rounds():
        yield "shell", {"command": f"git mv app/{rng.choice(NOUNS)}_{i}.py app/models/"}, ""


def _drain(rng):
    for i in _rounds():
        lines = (f"thread {3 * i + k}: in {rng.choice(NOUNS)} at 0x{_hex(rng, 8)}" for k in range(3))
        yield "read_more", {"session": 3}, "\n".join(lines)


def _notes(rng):
    for a, b in rng.sample(list(itertools.permutations(NOUNS, 2)), 80):
        yield "add_note", {"text": f"Look into the {a}{b} next."}, "ok"


# name: (calls, the call by which it must be blocked)
LOOPS = {
    "identical": (lambda rng: cycle(1), 5),
    "same error": (lambda rng: itertools.repeat(("write", {}, "Error: 'path' is required")), 5),
    "ping-pong": (lambda rng: cycle(2), 6),
    "long cycle": (lambda rng: cycle(rng.randint(3, 8)), 18),
    "failed edit": (_failed_edit, 6),
    "edits that undo each other": (_undoing_edits, 10),
    "duration": (lambda rng: polls(f"1 failed in {rng.uniform(0.3, 0.9):.2f}s" for _ in _rounds()), 20),
    "timestamp": (lambda rng: polls(f"[2031-03-04T10:{i // 60:02}:{i % 60:02}Z] pending" for i in _rounds()), 14),
    "unix time": (lambda rng: polls({"state": "pending", "at": 1_900_000_000 + 7 * i} for i in _rounds()), 14),
    "request counter": (lambda rng: polls(f"503 unavailable (request #{990 + i})" for i in _rounds()), 14),
    "request id": (lambda rng: polls({"error": "busy", "request_id": f"req_Z{_hex(rng)}"} for _ in _rounds()), 14),
    "screenshot": (lambda rng: polls(f"png {rng.randint(81000, 81999)} B sha1={_hex(rng)}" for _ in _rounds()), 20),
    "reworded": (_reworded, 40),
    "unnamed counter": (lambda rng: polls(f"busy [{i}]" for i in _rounds()), 104),
    "endless wait": (lambda rng: polls(itertools.repeat("running"), 300), 102),
}

HEALTHY = {
    "percent": lambda rng: polls(f"running, {i / 4}% done at 10:00:{i % 60:02}" for i in _rounds()),
    "share of a total": lambda rng: polls(f"{i}/400 files, {rng.randint(5, 90)} MB/s" for i in _rounds()),
    "percent that starts over": lambda rng: polls(f"layer {i // 4}: {i % 4 * 25}%" for i in _rounds()),
    "count that starts over": lambda rng: polls(f"epoch {i // 30}, batch {i % 30}" for i in _rounds(90)),
    "falling queue": lambda rng: polls(f"position {90 - i} in the queue" for i in _rounds(90)),
    "waiting": lambda rng: polls(["running"] * rng.randint(5, 90) + ["passed"], rng.uniform(15, 600)),
    "sleep, then look": lambda rng: [("sleep", {"s": 60}, "", 60), ("status", {}, "running", 0.1)] * 40,
    "drain": _drain,
    "numeric pages": lambda rng: polls(",".join(str(rng.random()) for _ in range(20)) for _ in _rounds()),
    "edit and test": _edit_and_test,
    "paging": lambda rng: (("read", {"start": 40 * i}, f"{i}: {rng.choice(NOUNS)}") for i in _rounds()),
    "batch of commands": _move_files,
    "batch of notes": _notes,
    "second look at several files": lambda rng: itertools.islice(cycle(8), 16),
}
