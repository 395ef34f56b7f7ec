"""Agent runs: a generator for each shape of loop and of healthy repetition. A call is the arguments of `record`."""

import itertools
import string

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


WRAPPING = "<returncode>0</returncode>\n<output>\n{}\n</output>"


def first_blocked(calls, config=None):
    """The number, from 1, of the first call that the guard blocks, or None."""
    guard = ToolGuard(config)
    for number, call in enumerate(calls, 1):
        if guard.check(*call[:2]):
            return number
        guard.record(*call)
    return None


def first_noted(calls, config=None):
    """The number, from 1, of the first call whose result gets a note, or None."""
    guard = ToolGuard(config)
    return next((number for number, call in enumerate(calls, 1) if guard.record(*call)), None)


def cycle(length):
    return itertools.cycle([("shell", {"command": f"git {NOUNS[i]}"}, f"output {i}") for i in range(length)])


def polls(results, seconds=None):
    return (("status", {"job": "j-7"}, result, seconds) for result in results)


def reads(results):
    return (("read", {"path": "lock.txt"}, result) for result in results)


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


def word(number):
    """A word of its own for each number."""
    return "".join("bcdfghklmn"[int(digit)] + "o" for digit in str(number))


def _shell(commands_and_results):
    return (("shell", {"command": command}, result) for command, result in commands_and_results)


def _scrolling_screen(rng):
    lines = [f"{noun}.py: line too long" for noun in NOUNS]
    for _ in _rounds():
        lines += ["$ make install", *["make: Nothing to be done."] * rng.randint(1, 3)]
        yield "terminal", {"keystrokes": "make install\n"}, "\n".join(lines[-40:])


def _edits_with_one_failure(rng):
    for i in _rounds():
        yield "edit", {"path": "tax.py", "old": word(i), "new": word(i + 1)}, "ok"
        yield "shell", {"command": "pytest -q"}, f"FAILED test_pennies\n1 failed in {rng.random():.2f}s"


def _timed_cycle(rng):
    for i in _rounds():
        yield "shell", {"command": f"lint {word(i % 20)}"}, f"{word(i % 20 + 50)} is tidy ({rng.randint(9, 400)} ms)"


def _growing_command(rng):
    listing = "".join(f"{noun}.c:{rng.randint(1, 400)}: draw({noun});\n" for noun in NOUNS) * 3
    return _shell(("grep -n draw *.c; " * 8 * i, listing * i) for i in _rounds(250))


def _counter_in_a_name(rng):
    for i in _rounds():
        yield "write_file", {"path": f"out/summary_{i}.md", "text": "All is well."}, f"Wrote out/summary_{i}.md"


def _shell_edits(rng):
    for i in _rounds(60):
        yield "bash", {"command": f"cd /repo && sed -i 's/{word(i)}/{word(i + 1)}/' tax.py"}, WRAPPING.format("")
        yield "bash", {"command": "ruff check"}, WRAPPING.format("All checks passed!")


def _searches(rng):
    for i in _rounds():
        found = f"{word(i)}.py: import {word(i + 500)}" if i % 2 else "exit code 1"
        yield "bash", {"command": f"grep -r {word(i + 500)}"}, found


def _letters(rng):
    return "".join(rng.choices(string.ascii_letters, k=16))


def _acknowledgements(rng):
    parts = ["Roger", "Will do", "Sounds good", "Copy", "Thanks"], ["standing by", "talk soon", "all set", "waiting"]
    for i in _rounds():
        yield "send", {"body": ", ".join(map(rng.choice, parts))}, {"delivered": True, "id": 1000 + i}


def _edits_and(results):
    for i, result in enumerate(results):
        yield "edit", {"path": "tax.py", "old": word(i), "new": word(i + 1)}, "ok"
        yield "shell", {"command": "./check"}, result


def _tail(rng):
    for i in _rounds():
        yield "shell", {"command": "tail build.log"}, "\n".join(f"compiled {word(i + k)}" for k in range(10))
        yield "shell", {"command": "pgrep make"}, "4711"


# name: (calls, the call by which it must have had a note, the call by which it must be blocked)
LOOPS = {
    "identical": (lambda rng: cycle(1), 4, 5),
    "same error": (lambda rng: itertools.repeat(("write", {}, "Error: 'path' is required")), 4, 5),
    "key press that fails": (lambda rng: itertools.repeat(("press_key", {"key": "F13"}, "Error: no such key")), 4, 5),
    "clean working tree": (lambda rng: _shell([("git status", "nothing to commit, working tree clean")] * 400), 4, 5),
    "ping-pong": (lambda rng: cycle(2), 5, 6),
    "long cycle": (lambda rng: cycle(rng.randint(3, 8)), 17, 18),
    "failed edit": (_failed_edit, 5, 6),
    "edits that undo each other": (_undoing_edits, 9, 10),
    "duration": (lambda rng: polls(f"1 failed in {rng.uniform(0.3, 0.9):.2f}s" for _ in _rounds()), 8, 13),
    "timestamp": (lambda rng: reads(f"[2031-03-04T10:{i // 60:02}:{i % 60:02}Z] locked" for i in _rounds()), 8, 13),
    "unix time": (lambda rng: reads({"owner": "backup", "at": 1_900_000_000 + 7 * i} for i in _rounds()), 8, 13),
    "request counter": (lambda rng: polls(f"503 unavailable (request #{990 + i})" for i in _rounds()), 8, 13),
    "request id": (lambda rng: polls({"error": "busy", "request_id": f"req_Z{_hex(rng)}"} for _ in _rounds()), 8, 13),
    "screenshot": (lambda rng: polls(f"png {rng.randint(81000, 81999)} B sha1={_hex(rng)}" for _ in _rounds()), 25, 40),
    "reworded": (_reworded, 25, 80),
    "unnamed counter": (lambda rng: polls(f"busy [{i}]" for i in _rounds()), 28, 110),
    "endless wait": (lambda rng: polls(itertools.repeat("running"), 300), 20, 102),
    "endless quick poll": (lambda rng: polls(itertools.repeat("pending")), 8, 102),
    "endless poll without a cue": (lambda rng: polls(f"10:00:{i % 60:02} läuft" for i in _rounds()), 6, 33),
    "endless key press without a cue": (lambda rng: itertools.repeat(("tecla", {"k": "Abajo"}, "hecho")), 6, 33),
    "short answer to a query": (
        lambda rng: itertools.repeat(("db", {"q": "names of users with no order"}, "Ann")),
        4,
        5,
    ),
    "short listing": (lambda rng: _shell([("ls", "src")] * 400), 4, 5),
    "short answer with data": (lambda rng: itertools.repeat(("calc", {"sum": "2+2"}, "4")), 4, 5),
    "same message": (lambda rng: itertools.repeat(("send", {"to": "ann", "text": "Hello"}, "ok")), 4, 5),
    "endless key press": (lambda rng: itertools.repeat(("press_key", {"key": "Down"}, "ok")), 8, 102),
    "scrolling screen": (_scrolling_screen, 10, 45),
    "past the end of a file": (lambda rng: (("read", {"start": 100 * i}, "") for i in _rounds()), 20, 202),
    "creeping limit": (lambda rng: (("get_logs", {"limit": 99 + i}, "started; idle") for i in _rounds()), 20, 202),
    "numbered echoes": (lambda rng: _shell((f"echo probe{i}", f"probe{i}") for i in _rounds()), 10, 45),
    "throwaway word": (lambda rng: _shell((f"git status # {word(i)}", " M src/cart.py") for i in _rounds()), 20, 202),
    "growing command": (_growing_command, 20, 202),
    "same 404": (lambda rng: (("fetch", {"url": f"/?q={word(i)}"}, "404: nothing here") for i in _rounds()), 8, 42),
    "counter in a file name": (_counter_in_a_name, 20, 203),
    "edits with one failure": (_edits_with_one_failure, 16, 82),
    "long cycle with durations": (_timed_cycle, 27, 52),
    "nonce of letters": (lambda rng: polls(f"<x-{_letters(rng)}> Error: no key" for _ in _rounds()), 12, 60),
    "latency in a field": (
        lambda rng: reads({"route": "/cart", "latency_ms": rng.randrange(900)} for _ in _rounds()),
        8,
        13,
    ),
    "counter in the name of a long file": (
        lambda rng: (("create", {"path": f"try_{i}.py", "text": "import os\n" * 900}, "ok") for i in _rounds()),
        20,
        203,
    ),
}

# Loops that cannot be told from work well enough for a block. Each gets a note within 30 calls.
DOUBTFUL = {
    "throwaway word, no output": lambda rng: _shell((f"git diff # {word(i)}", "") for i in _rounds()),
    "searches that find nothing": lambda rng: (("find", {"x": word(i)}, f"{word(i)}: none") for i in _rounds()),
    "acknowledgements with receipts": _acknowledgements,
    "edits that move a failure's line": lambda rng: _edits_and(f"tax.py:{i}: KeyError: net" for i in _rounds()),
    "edits with one answer, in any language": lambda rng: _edits_and(["期望 5，实际 4"] * 400),
}

# Work that repeats itself so much that it may get a note, but must not be blocked.
REPETITIVE = {
    "key presses": lambda rng: [("press_key", {"key": "Down"}, "ok")] * 90,
    "key presses by an action": lambda rng: [("computer", {"action": "key", "text": "Tab"}, "")] * 90,
    "key presses by a shell": lambda rng: _shell([("xdotool key Down", "")] * 90),
    "key presses without a cue": lambda rng: [("android", {"keycode": "DPAD_DOWN"}, "sent")] * 30,
    "key presses that are echoed": lambda rng: [("кнопка", {"имя": "F8"}, "Нажата F8")] * 30,
    "moves of a cursor": lambda rng: [("move_cursor", {"dx": 1, "dy": 0}, "")] * 30,
    "polls of a flag": lambda rng: [("get_export", {"id": 9}, {"ready": False, "rows": 120})] * 30,
    "polls of a share": lambda rng: [("upload", {"id": 9}, "40%")] * 30,
    "polls in German": lambda rng: [("check_build", {}, "läuft")] * 30,
    "polls with an age": lambda rng: _shell(("kubectl get job seed", f"seed  0/1  {3 * i}s") for i in _rounds(30)),
    "a log that falls silent": lambda rng: _shell(("cat ci.log", f"step 1\n{word(min(i, 2))}") for i in _rounds(30)),
    "dice": lambda rng: (("wuerfeln", {}, str(rng.randint(1, 6))) for _ in _rounds(30)),
    "moves in a game": lambda rng: [("move", {"to": "north"}, "You walk on.")] * 90,
    "steps in a debugger": lambda rng: (("gdb", {"command": "next"}, f"line {i % 3}") for i in _rounds(90)),
    "an empty inbox": lambda rng: [("check_inbox", {}, "Empty")] * 90,
    "commands that return an id": lambda rng: _shell(("docker run -d worker", _hex(rng, 64)) for _ in _rounds(90)),
    "batch of verdicts": lambda rng: (("get_order", {"id": 5000 + i}, "shipped") for i in _rounds()),
    "batch of rows": lambda rng: (("sql", {"q": f"insert into t values ({i})"}, "INSERT 0 1 rows") for i in _rounds()),
    "numbered pages": lambda rng: (("write", {"path": f"p{i}.md", "text": f"Page {i}"}, "ok") for i in _rounds()),
    "quick polls": lambda rng: polls(['{"state": "RUNNING", "error": null}'] * 90 + ["done"], 0.1),
    "quick polls in Chinese": lambda rng: [("get_job_status", {"id": 7}, "运行中")] * 90,
    "untimed waits": lambda rng: _shell([("sleep 60; curl -s localhost", "Connection refused")] * 90),
    "creates that return a hash": lambda rng: (("create_user", {}, {"id": _hex(rng)}) for _ in _rounds(90)),
    "creates that return a number": lambda rng: (("spawn", {}, f"worker {i}") for i in _rounds(90)),
    "batch by id": lambda rng: (("delete_row", {"id": i}, "ok") for i in _rounds()),
    "batch of numbered files": lambda rng: (("delete_file", {"path": f"log_{i}.txt"}, "ok") for i in _rounds()),
    "batch of commands": _move_files,
    "batch in another language": lambda rng: (("登録", {"name": word(i)}, "完了") for i in _rounds()),
    "log that grows by a line": _tail,
    "waiting": lambda rng: polls(["running"] * rng.randint(5, 90) + ["passed"], rng.uniform(15, 600)),
    "sleep, then look": lambda rng: [("sleep", {"s": 60}, "", 60), ("status", {}, "idle", 0.1)] * 90,
    "count that starts over": lambda rng: polls(f"epoch {i // 30}, batch {i % 30}" for i in _rounds(90)),
    "second look at several files": lambda rng: itertools.islice(cycle(8), 16),
}

# Work that gets neither a note nor a block.
HEALTHY = {
    "percent": lambda rng: polls(f"running, {i / 4}% done at 10:00:{i % 60:02}" for i in _rounds()),
    "share of a total": lambda rng: polls(f"{i}/400 files, {rng.randint(5, 90)} MB/s" for i in _rounds()),
    "percent that starts over": lambda rng: polls(f"layer {i // 4}: {i % 4 * 25}%" for i in _rounds()),
    "falling queue": lambda rng: polls(f"position {90 - i} in the queue" for i in _rounds(90)),
    "readings": lambda rng: (("read_sensor", {}, round(rng.uniform(-9, 9), 4)) for _ in _rounds()),
    "drain": _drain,
    "numeric pages": lambda rng: polls(",".join(str(rng.random()) for _ in range(20)) for _ in _rounds()),
    "edit and test": _edit_and_test,
    "edits through a shell": _shell_edits,
    "short answers in a wrapping": lambda rng: _shell((f"calc {i}", WRAPPING.format(i * 37)) for i in _rounds()),
    "searches of which some find nothing": _searches,
    "paging": lambda rng: (("read", {"start": 40 * i}, f"{i}: {rng.choice(NOUNS)}") for i in _rounds()),
    "batch of notes": _notes,
    "batch of files": lambda rng: (("prepend", {"path": f"{word(i)}.ts", "text": "//"}, "ok") for i in _rounds()),
    "batch with echoes": lambda rng: (("put", {"key": word(i)}, f"Stored {word(i)}") for i in _rounds()),
    "sums": lambda rng: (("add", {"a": 1000 + i, "b": 7 * i}, str(1000 + 8 * i)) for i in _rounds()),
    "pages of ids": lambda rng: polls("\n".join(_hex(rng) for _ in range(20)) for _ in _rounds()),
    "a few waits": lambda rng: polls(["running"] * 15 + ["passed"], 60),
}
