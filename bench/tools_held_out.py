"""Model-written, model-labelled agent runs: each shape again, in other words, languages and sizes.

They measure how the rules carry over. A case whose verdict a rule was changed to mend must move to the tests.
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


def shell(command, output="", seconds=0.2):
    return "run_terminal_cmd", {"cmd": command}, output, seconds


def edit(path):
    return "modifier", {"fichier": path, "avant": name(), "apres": name()}, "Fichier modifié."


def picture(seed):
    return base64.b64encode(random.Random(seed).randbytes(9000)).decode()


def screen(step):
    rows = ["sh-5.2$ ./configure", "checking for cc... no", "configure: aborting", ""] * 30
    return "pty", {"send": "./configure\r"}, "\n".join(rows[step % 4 :][:50])


CYCLE = [("git branch", "* dev"), ("ls out", "a.o b.o"), ("whoami", "ci"), ("cat VERSION", "3.1"), ("df .", "/ 71G")]

# name: the calls of step i
LOOPS = {
    "same read": lambda i: [("datei_lesen", {"pfad": "kasse.rb"}, "class Kasse\n  def summe = posten.sum\nend")],
    "same short answer": lambda i: [("weather", {"city": "Oslo"}, "4 C")],
    "same error": lambda i: [("reservar", {"mesa": None}, "Falta el campo obligatorio: mesa")],
    "two calls in turn": lambda i: [("wiki", {"q": "VAT"}, "See Sales tax"), ("wiki", {"q": "Sales tax"}, "See VAT")],
    "cycle of five": lambda i: [shell(*CYCLE[i % 5])],
    "edit that does not apply": lambda i: [shell("head -1 a.lua", "x = 1"), ("sub", {"old": "x=1"}, "0 matches")],
    "test with a time": lambda i: [shell("go test ./...", f"--- FAIL: TestTax\nFAIL shop {rng.random():.3f}s", 2)],
    "reworded status": lambda i: [
        ("melden", {"text": pick("Die Arbeit|Der Auftrag|Alles", "ist|wurde", "fertig.|erledigt.|beendet.")}, "gut")
    ],
    "same picture, new hash": lambda i: [
        ("capture", {}, f"jpeg {rng.randint(40, 44)} kB md5 {rng.randbytes(16).hex()}")
    ],
    "throwaway word": lambda i: [shell(f"ls dist; : {name()}", "bundle.js index.html")],
    "growing command": lambda i: [shell("wc -l a.c; " * (i + 1), "120 a.c\n" * (i + 1))],
    "error in a random fence": lambda i: [("ui", {"do": "zoom"}, f"<d-{(t := token(12))}>Unsupported action</d-{t}>")],
    "numbered echoes": lambda i: [shell(f"echo ping_{i + 300}", f"ping_{i + 300}\n")],
    "numbered prints": lambda i: [("python", {"code": f"print('sync {i}')"}, f"sync {i}")],
    "varied no-ops": lambda i: [shell(f"echo {text}", text) for text in [pick("alors|bon|enfin", "je note|je pars")]],
    "busy wait": lambda i: [shell(":")],
    "no-op under new titles": lambda i: [("js", {"src": "void 0", "label": pick("Quick|Final", "try|look|go")}, "")],
    "tap that toggles a screen": lambda i: [("toucher", {"point": [90, 1400]}, picture(i % 2), 1.5)],
    "clicks around one spot": lambda i: [("souris", {"x": rng.randint(200, 206), "y": rng.randint(50, 53)}, "Cliqué.")],
    "scrolling without end": lambda i: [("wheel", {"dy": 600}, "Viewport shifted by 600 px")],
    "typing and tapping": lambda i: [("input_text", {"s": "bus times"}, "done"), ("touch", {"id": 14}, "done")],
    "pages past the end": lambda i: [("rows", {"table": "sales", "page": 9 + i}, "[]")],
    "same 404": lambda i: [("http", {"url": f"https://example.org/v{i}/{name()}"}, "页面不存在 (404)")],
    "creeping limit": lambda i: [shell(f"journalctl -u db -n {50 + 10 * i}", "-- No entries --")],
    "unknown tool": lambda i: [("terminal", {"line": f"cat {name()}"}, "Herramienta desconocida: terminal")],
    "emoji in turn": lambda i: [("dm", {"peer": "qa", "body": "👍"}, "🙏", 2)],
    "acknowledgements in turn": lambda i: [
        ("tell", {"who": "ab"[i % 2], "what": pick("Vale,|Gracias,|Perfecto,", "quedo atento.|nada más.")}, "enviado")
    ],
    "duplicates": lambda i: [("glob", {"pattern": "*.md"}, "NEWS.md\nTODO.md", 0.01)],
    "counter in a file name": lambda i: [("guardar", {"ruta": f"fin_{i}.txt", "texto": "Hecho."}, f"fin_{i}.txt: 6 B")],
    "edits, same failure": lambda i: [edit("iva.php"), shell("phpunit", "Tests: 8, Failures: 1. IvaTest::testCero")],
    "cycle of 20 with durations": lambda i: [
        shell(f"./verify part{i % 20}", f"part{i % 20}: {i % 20 * 31} rows, took {rng.uniform(1, 3):.1f} s")
    ],
    "scrolling screen": lambda i: [screen(i)],
}

# name: (steps, the calls of step i)
CLEAN = {
    "poll with progress": (45, lambda i: [("avancement", {"tache": "t9"}, f"encodage : {2 * i} %")]),
    "long waits": (9, lambda i: [shell("gh run watch 77", "lint: ausstehend", 240)]),
    "stream read on": (130, lambda i: [("recv", {"fd": 5}, "\n".join(f"{name()} joined {name()}" for _ in range(4)))]),
    "edit and test": (30, lambda i: [edit(f"{name()}.ml"), shell("dune test", f"{30 - i} échecs sur 64", 4)]),
    "paging": (60, lambda i: [("seite", {"nr": i}, "\n".join(f"{name()};{rng.randrange(999)}" for _ in range(25)))]),
    "moves and edits": (70, lambda i: [shell(f"git mv {name()}.go pkg/"), edit("main.go")]),
    "shared board": (14, lambda i: [("tablero", {}, "\n".join(f"T-{k} en curso" for k in range(i // 2, i // 2 + 3)))]),
    "board that seldom moves": (24, lambda i: [("todo", {"team": 2}, f"open: {9 - i // 6}, mine: 0")]),
    "build with sleeps": (150, lambda i: [shell("timeout /t 4", "", 4), ("console", {"pid": 8}, f"CC {name()}.o")]),
    "build that is quiet at times": (
        90,
        lambda i: [("pause", {"ms": 2000}, "", 2), ("stdout_of", {"pid": 8}, "" if i % 9 else f"LD {name()}")],
    ),
    "patches to one file": (55, lambda i: [edit("app/Http/Controllers/Admin/BillingController.php")]),
    "one tool, new answers": (80, lambda i: [("nu", {"c": f"open {name()}.toml"}, f"{name()} = {name()}")]),
    "probe after each fix": (7, lambda i: [edit("Caddyfile"), shell("http :8080/me", "502 Bad Gateway", 1)]),
    "headers": (180, lambda i: [("voranstellen", {"datei": f"{name()}.rs", "text": "// SPDX: MIT"}, "erledigt")]),
    "cursor keys": (24, lambda i: [("taste", {"name": "Rechts"}, "Keine sichtbare Änderung.", 0.3)]),
    "cursor keys in Japanese": (18, lambda i: [("キー入力", {"キー": "下"}, "完了")]),
    "backspaces": (35, lambda i: [("vnc", {"op": "stroke", "sym": "BackSpace"}, json.dumps({"ack": True}))]),
    "keys through a shell": (16, lambda i: [shell("ydotool key 108:1 108:0")]),
    "keys with a sentence": (14, lambda i: [("ui", {"do": "Tab"}, "The action was carried out on the active window.")]),
    "keys between typing": (8, lambda i: [*[("kbd", {"k": "Left"}, "")] * 7, ("kbd", {"k": name()}, "")]),
    "two keys in turn": (12, lambda i: [("pad", {"b": "A"}, "1 frame"), ("pad", {"b": "B"}, "1 frame")]),
    "volume": (12, lambda i: [("lauter", {"raum": "Küche"}, "in Ordnung")]),
    "robot": (20, lambda i: [("jog", {"axis": "z", "mm": 1}, json.dumps({"accepted": True, "fault": None}))]),
    "quick poll": (15, lambda i: [("estado", {"pedido": 31}, "en preparación", 0.2)]),
    "quick poll in Russian": (22, lambda i: [("zadacha", {"id": "z4"}, "выполняется")]),
    "quick poll of a flag": (
        12,
        lambda i: [("operation", {"name": "op/5"}, json.dumps({"name": "op/5", "done": False}))],
    ),
    "quick poll of a record": (
        12,
        lambda i: [
            ("video", {"id": "v1"}, json.dumps({"id": "v1", "title": "Intro", "stage": "TRANSCODE", "url": None}))
        ],
    ),
    "quick poll through a shell": (
        11,
        lambda i: [shell("squeue -h -j 5521", "5521 gpu train ana PD 0:00 1 (Priority)")],
    ),
    "quick poll with a clock": (
        25,
        lambda i: [shell("docker ps -f name=db", f"db   Up {2 * i + 1} seconds (unhealthy)")],
    ),
    "quick poll with a time": (20, lambda i: [("lease", {}, json.dumps({"held": True, "at": f"09:14:{2 * i:02}"}))]),
    "quick poll of a lock": (10, lambda i: [shell("test -e /run/ready && echo oui || echo non", "non")]),
    "creates with an id": (45, lambda i: [("nouveau_panier", {}, json.dumps({"panier": new_id()}))]),
    "creates with a number": (35, lambda i: [("ticket_anlegen", {"art": "Test"}, f"Vorgang {880 + i} angelegt")]),
    "creates with a short id": (30, lambda i: [("sandbox", {"image": "node"}, f"sbx_{token(10)}")]),
    "lookups with one answer": (90, lambda i: [("stock", {"sku": f"K{400 + i}"}, "disponible en magasin")]),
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
