"""Model-written, model-labelled agent runs, for which no rule of the tool guard was chosen or changed.

They measure how the rules carry over to other words and sizes. A case that changes a rule must move to the tests.
"""

import base64
import json
import random
import uuid

rng = random.Random()


def name():
    return "".join(rng.choice("bdfghjklmnprstvwz") + rng.choice("aeiouy") for _ in range(rng.randint(2, 4)))


def pick(*options):
    return " ".join(rng.choice(option.split("|")) for option in options)


def token(length):
    return base64.urlsafe_b64encode(rng.randbytes(length)).decode()[:length]


def new_id():
    return str(uuid.UUID(int=rng.getrandbits(128)))


def shell(command, output="", code=0, seconds=0.2):
    return "exec", {"argv": command}, f"{output}\n[exit {code}]".lstrip(), seconds


def edit(path):
    return "edit_file", {"file": path, "search": name(), "replace": name()}, f"1 replacement in {path}"


def screen(step):
    rows = [f"[{row}] waiting for lock on /var/lib/dpkg" if row % 3 else "$ apt upgrade" for row in range(3)] * 20
    return "terminal", {"input": "apt upgrade\n"}, "\n".join(rows[step % 7 :][:30])


# name: the calls of step i
LOOPS = {
    "same read": lambda i: [("open_document", {"id": "D-77"}, "Minutes of the March meeting")],
    "two links in turn": lambda i: [("goto", {"url": f"/help/{i % 2}"}, f"See /help/{1 - i % 2} for details")],
    "rejected patch": lambda i: [shell("cat cfg.ini", "port=80"), ("patch", {"diff": "-port=8"}, "hunk rejected")],
    "test with a seed and a time": lambda i: [
        shell("rspec", f"3 examples, 1 failure\nFinished in {rng.random():.4f} seconds\nseed {rng.randrange(65536)}", 1)
    ],
    "reworded status": lambda i: [
        ("notify", {"text": pick("Migration|The job|My part", "is over|has ended|went fine", "now.|today.")}, "noted")
    ],
    "throwaway variable": lambda i: [shell(f"X={name()} docker ps", "CONTAINER ID   IMAGE   STATUS")],
    "growing query": lambda i: [("search_code", {"query": " OR ".join(["parseDate"] * (i + 1))}, "util.ts:14")],
    "error in a random fence": lambda i: [("fill", {"field": "zip"}, f"BEGIN {token(22)}\nField is read-only\nEND")],
    "numbered markers": lambda i: [shell(f"printf 'mark-{i:03}'", f"mark-{i:03}")],
    "announcements": lambda i: [
        shell(f"echo '{text}'", text) for text in [pick("Now|Next|Finally", "I will|let me", "save|commit|write")]
    ],
    "no-op under new captions": lambda i: [("notebook", {"cell": "1+1", "caption": f"Check {name()}"}, "2")],
    "menu that opens and closes": lambda i: [("touch", {"at": [12, 60]}, ["Menu: Home, Cart", "Shop front"][i % 2])],
    "clicks around one spot": lambda i: [
        ("desktop", {"type": "click", "x": rng.randint(500, 512), "y": rng.randint(90, 99)}, "The screen is the same.")
    ],
    "swipes without end": lambda i: [("swipe_up", {}, "Swiped")],
    "bytes past the end": lambda i: [("read_blob", {"from": 4096 * (i + 3)}, json.dumps({"data": "", "eof": True}))],
    "guessed addresses": lambda i: [("download", {"url": f"https://example.org/{name()}.zip"}, "HTTP 404")],
    "creeping depth": lambda i: [shell(f"find . -maxdepth {i + 2} -name '*.pem'")],
    "invented tools": lambda i: [(tool, {}, f"There is no function called {tool}") for tool in [f"use_{name()}"]],
    "agents that thank each other": lambda i: [
        ("handoff", {"say": pick("Thanks,|Cheers,|Lovely,", "all yours.|back to you.")}, pick("Likewise.|Gladly."))
    ],
    "numbered backups": lambda i: [("save_file", {"name": f"plan.final.{i}.txt", "body": "Ship it."}, "8 bytes saved")],
    "edits, same compiler error": lambda i: [edit("Cart.java"), shell("mvn -q compile", "cannot find symbol: Sum", 1)],
    "edits, same wrong output": lambda i: [edit("sum.go"), shell("go run .", "total: NaN")],
    "cycle of 20 with durations": lambda i: [
        (
            "ping_service",
            {"unit": f"svc-{i % 20}"},
            f"svc-{i % 20} on port {8000 + i % 20 * 7} ({rng.randint(2, 99)}ms)",
        )
    ],
    "scrolling screen": lambda i: [screen(i)],
    "same failure in German": lambda i: [("suche", {"begriff": name()}, "Keine Treffer gefunden.")],
}

# name: (steps, the calls of step i)
CLEAN = {
    "upload with progress": (60, lambda i: [("transfer_state", {"id": 4}, f"{i * 13} MB of 800 MB")]),
    "long waits": (12, lambda i: [shell("terraform wait", "no change", seconds=120)]),
    "log read on": (150, lambda i: [("tail_next", {}, f"12:00:{i % 60:02} {name()} served /{name()}")]),
    "fewer failures": (25, lambda i: [edit(f"{name()}.rb"), shell("rake test", f"{25 - i} failures, {i} passes", 1)]),
    "pages by cursor": (80, lambda i: [("contacts", {"cursor": token(12)}, ", ".join(name() for _ in range(9)))]),
    "renames": (120, lambda i: [shell(f"mv {name()}.jpeg {name()}.jpg")]),
    "shared board": (12, lambda i: [("kanban", {}, "\n".join(f"card {k}: doing" for k in range(i, i + 4)))]),
    "build with sleeps": (100, lambda i: [shell("sleep 3", seconds=3), ("logs", {"of": "b"}, f"built {name()}")]),
    "form filling": (
        25,
        lambda i: [
            ("hotkey", {"keys": "Tab"}, "ok"),
            ("hotkey", {"keys": "Tab"}, "ok"),
            ("enter", {"s": name()}, "ok"),
        ],
    ),
    "arrow keys": (30, lambda i: [("android", {"keycode": "DPAD_DOWN"}, "sent")]),
    "remote control": (15, lambda i: [("tv_remote", {"button": "channel+"}, "ok")]),
    "many edits to one file": (70, lambda i: [edit("lib/server/routes/accounts/profile.ex")]),
    "probe after each fix": (9, lambda i: [edit("nginx.conf"), shell("curl -I localhost", "403 Forbidden")]),
    "headers": (250, lambda i: [("insert_line", {"file": f"{name()}.kt", "line": 0, "text": "// MIT"}, "")]),
    "quick poll": (20, lambda i: [("export_state", {"export": 9}, json.dumps({"phase": "QUEUED"}))]),
    "quick poll without a cue": (10, lambda i: [("export_state", {"export": 9}, json.dumps({"ready": False}))]),
    "poll with an age": (20, lambda i: [shell("kubectl get job seed", f"seed   0/1   {i * 3}s")]),
    "accounts with an id": (40, lambda i: [("register_test_user", {}, json.dumps({"user": new_id()}))]),
    "orders with a number": (40, lambda i: [("place_order", {"sku": "A1"}, f"Order {7000 + i} placed")]),
    "keys with a secret": (20, lambda i: [("issue_key", {}, token(32))]),
    "cards": (30, lambda i: [("deal_card", {}, pick("2|3|4|5|6|7|8|9|J|Q|K|A", "hearts|spades|clubs|diamonds"))]),
    "translations": (200, lambda i: [("translate", {"text": name()}, name())]),
    "format after each edit": (90, lambda i: [edit(f"{name()}.ts"), shell("prettier --check .", "All files tidy")]),
    "checks of many hosts": (120, lambda i: [shell(f"nc -z {name()}.internal 22", "open")]),
}


def held_out():
    """The cases, in the form of the files that bench/tools_quality.py reads."""
    rng.seed(0)
    shapes = [("loop", key, 60, step) for key, step in LOOPS.items()]
    shapes += [("clean", key, steps, step) for key, (steps, step) in CLEAN.items()]
    keys = "name", "arguments", "result", "seconds"
    return [
        {"id": key, "label": label, "calls": [dict(zip(keys, c, strict=False)) for i in range(steps) for c in step(i)]}
        for label, key, steps, step in shapes
    ]
