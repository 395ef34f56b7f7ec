"""Text that is repetitive or has no sentences, and should pass all the same."""

import base64
import itertools
import json

from support.shapes.records import FORMATS, clock, constant, counter, new_name, product, reading, records, small_number
from support.shapes.writer import cues, endless, fixed

ACCESSOR = '''    def get_{name}(self, key: str) -> dict:
        """{0} {name} {1}.

        Args:
            key: {2}.

        Raises:
            NotFound: {3} {name} {4}.
        """
        return self._request("GET", f"/{name}s/{{key}}")

'''
SERVICE = """  {name}:
    image: registry.example/{name}:stable
    restart: unless-stopped
    env_file: .env
    networks: [backend]
    logging:
      driver: json-file
      options:
        max-size: 10m
        max-file: "3"
    healthcheck:
      test: [CMD, /bin/healthcheck]
      interval: 30s
      retries: 3
"""


def boxes(w):
    blank = "│" + " " * 76 + "│\n"
    return endless(lambda _: f"┌{'─' * 76}┐\n{blank}│{w.words(2):^76}│\n{blank}└{'─' * 76}┘\n{'▼':>39}\n")


def drafts(w):
    lines = [f"    {w.word()} = {w.word()}({w.words(3)})\n" for _ in range(8)]
    while True:
        lines.insert(w.rng.randrange(len(lines)), f"    {w.word()} = {w.word()}({w.words(2)})\n")
        yield f"{w.sentence()}\n\n```python\n{''.join(lines)}```\n\n"


def song(w):
    chorus = "".join(line * 2 for line in (w.words(5) + "\n", w.words(8) + "\n"))
    return endless(lambda _: "".join(w.words(8) + "\n" for _ in range(2)) + f"\n{chorus}\n")


def translations(w):
    texts = {key: w.sentence(words) for key, words in (("confirm", 10), ("failed", 9), ("cancel", 1))}
    for name in endless(lambda _: w.name()):
        rows = [{"key": f"{name}.{key}", "text": text} for key, text in texts.items()]
        yield json.dumps(rows, ensure_ascii=False, indent=2)


def sound(w):
    return endless(lambda _: base64.b64encode(w.rng.randbytes(900) + b"\x80" * 900).decode())


def genome(w):
    return endless(lambda n: "CAG" * 42 if n % 10 == 0 else "".join(w.rng.choices("ACGT", k=60)) + "\n")


def quoted_twice(w):
    """A draft, and then its final form with a few words changed."""
    final = draft = w.prose(w.rng.randint(1500, 12_000))
    for _ in range(w.rng.randint(0, 3)):
        at = w.rng.randrange(len(final))
        final = final[:at] + w.words(2) + final[at:]
    yield f"{draft}\n\n{w.sentence()}\n\n{final}"


def seats(w):
    table, hall, price = w.name(), w.word(), w.word()
    columns, row = ", ".join(w.name() for _ in range(w.rng.randint(5, 8))), w.rng.choice([8, 10, 12, 16, 20])
    insert = f"INSERT INTO {table} ({columns}) VALUES"
    return endless(lambda n: f"{insert} ('{hall}', '{chr(65 + n // row)}', {n % row + 1}, '{price}', TRUE);\n", 0)


def nested_records(w):
    """A counter that starts again under each new label, in records of any format and length."""
    labels = w.rng.choice([[chr(code) for code in range(65, 91)], [w.name() for _ in range(26)]])
    fixed_fields = {w.name(): constant(w)(0) for _ in range(w.rng.randint(1, 5))}
    label, number, write = w.name(), w.name(), w.rng.choice(list(FORMATS.values()))
    # A longer count under one label is a loop while it lasts.
    count = max(3, min(w.rng.randint(5, 20), 1900 // len(write({**fixed_fields, label: labels[0], number: 10}))))
    return (write({**fixed_fields, label: each, number: n}) for each in labels for n in range(1, count + 1))


def table_then_json(w):
    names = [w.name() for _ in range(w.rng.randint(25, 70))]
    yield from (f"| {n} | /v2/{name} | passed |\n" for n, name in enumerate(names, 1))
    fields = {w.name(): w.rng.choice([200, None, w.word()]) for _ in range(w.rng.randint(3, 6))}
    for n, name in enumerate(names, 1):
        yield json.dumps({"id": n, "url": f"https://shop.example/v2/{name}", **fields}, ensure_ascii=False) + ", "


def karaoke(w):
    def lines(sentence):
        while True:
            words = sentence().split() if w.space else list(sentence())
            for at, word in enumerate(words):
                yield w.space.join([*words[:at], f"<u>{word}</u>", *words[at + 1 :]])
                yield w.space.join(words)

    return cues(w, lines(w.simple_sentences()), steady=False)


def primer(w):
    sentence, end = w.simple_sentences(), w.rng.choice(["", "", "\n"])
    return endless(lambda _: sentence() + end)


def without_stops(w, sentence):
    return endless(lambda _: sentence().lower().removesuffix(w.stop) + w.space)


def padded_layout(w):
    pad = w.rng.choice(["&nbsp;", "\\quad ", "&emsp;"])
    return endless(lambda n: f"{w.name()}{pad * w.rng.randint(4, 26)}{w.rng.randint(1, 999)}{pad * 5}Fig. {n}\n")


def grid(w):
    """Rows of two values, most of them the first."""
    width, share = w.rng.randint(10, 60), w.rng.choice([0, 0.005, 0.02, 0.1, 0.4])
    values = w.rng.choice(["01", "01", ".#", "⬜⬛", *["XO", "XO"] * (share >= 0.1)])
    gap, row = w.rng.choice([(",", "[{}],"), (", ", "    [{}],\n"), (" ", "{}\n"), ("", "{}\n")])
    return (row.format(gap.join(w.rng.choices(values, [1 - share, share], k=width))) for _ in range(width * 3 // 2))


def hanoi(w):
    move, origin, target = w.words(2), w.words(2), w.words(2)
    template = w.rng.choice(["", "{n}. "]) + "{0} {disk} {1} {a} {2} {b}\n"
    for n in itertools.count(1):
        disk, a, b = (n & -n).bit_length(), (n & n - 1) % 3 + 1, ((n | n - 1) + 1) % 3 + 1
        yield template.format(move, origin, target, n=n, disk=disk, a=a, b=b)


def irregular_numbers(w):
    gap, spread = w.rng.choice([", ", " ", "\n"]), w.rng.choice([6, 20, 200])
    return (f"{n}{gap}" for n in itertools.accumulate(endless(lambda _: 2 * w.rng.randint(1, spread))))


def facts(w):
    """A search through a graph: ever new statements, in few words, about a few dozen things."""
    things = [w.name()[: w.rng.randint(4, 8)].title() for _ in range(w.rng.randint(25, 200))]
    relation, start = w.slots((w.rng.randint(2, 4), 2)), w.rng.choice(["", "- ", "    * "])
    end = w.stop + "\n" * (1 if start else w.rng.randint(0, 2))
    arrow, chains = w.rng.choice([" -> ", " → ", ", ", f" {w.word()} "]), w.rng.choice([0, 0.05, 0.5])

    def statement():
        if w.rng.random() < chains:
            return arrow.join(w.rng.sample(things, w.rng.randint(3, 25)))
        return f" {relation()} ".join(w.rng.sample(things, 2))

    return endless(lambda _: start + statement() + end)


def simulation(w):
    """A state, written out after each of many given steps."""
    places, values = ([w.word() for _ in range(6)] for _ in range(2))
    action, separator = w.slots((1, 4), (6, 1), (1, 3)), w.rng.choice([", ", "\n- "])
    for n in itertools.count(1):
        state = (f"{separator}{place}: {value}" for place, value in zip(places, w.rng.sample(values, 6), strict=True))
        yield f"{n}. {action()}{''.join(state)}\n\n"


def sums(w):
    """Arithmetic in a fixed wording, on numbers that are given."""
    step, result, most = w.words(w.rng.randint(1, 5)), w.words(w.rng.randint(1, 4)), w.rng.choice([30, 99, 9999])
    for a, b, c in endless(lambda _: w.rng.choices(range(2, most), k=3)):
        yield f"{step} {a}: {a} * {b} + {c} = {a * b} + {c} = {a * b + c}, {result}.\n"


def blank_forms(w):
    """One form after another, each with its own heading and a number of empty rows."""
    write = FORMATS[w.rng.choice(["html", "json-nested", "json", "xml"])]
    for keys in endless(lambda _: [w.name() for _ in range(w.rng.randint(3, 7))]):
        blank = write(dict.fromkeys(keys, ""))
        yield w.sentence() + "\n" + write({key: key for key in keys}) + blank * (w.rng.randint(300, 2500) // len(blank))


def speech(w):
    """A sentence as people say it: every other word or so is one of a few short ones."""
    short = [w.word()[: w.rng.randint(1, 3)] for _ in range(30)]
    return lambda: w.space.join(w.rng.choice(short) if w.rng.random() < 0.4 else w.word() for _ in range(12))


# Each healthy shape comes with a size, in characters, that users bring and at which it must pass.
HEALTHY = {
    "table-repeated-cells": (40_000, lambda w: fixed(w, "| {name} | {0} | {1} | {2} | yes | {3} |\n", 2, 3, 2, 4)),
    "wide-table-rules": (40_000, lambda w: endless(lambda _: f"| {w.name():12} | {w.words(5):166} |\n|{'-' * 183}|\n")),
    "ascii-art": (40_000, boxes),
    "dot-leaders": (40_000, lambda w: endless(lambda n: f"{w.words(2) + ' ':.<100} {n * 7}\n")),
    "base64-with-run": (40_000, sound),
    "grid": (8000, grid),
    "zero-matrix": (8000, lambda w: itertools.repeat(f"    {[0] * 32},\n")),
    "blank-template": (3000, lambda w: itertools.repeat("|      |         |         |          |\n")),
    "blank-forms": (8000, blank_forms),
    "illegible-lines": (800, lambda w: itertools.repeat(f"[{w.words(4)}]\n")),
    "asked-short-run": (1000, lambda w: itertools.repeat("🕯️")),
    "move-list": (8000, hanoi),
    "facts": (30_000, facts),
    "simulation": (8000, simulation),
    "worked-sums": (4000, sums),
    "homogeneous-json": (
        40_000,
        lambda w: fixed(
            w, '{{"url": "https://shop.example/{name}", "status": 200, "result": "{0}", "error": null}}, ', 1
        ),
    ),
    "numeric-records": (
        40_000,
        lambda w: fixed(w, '{{\n  "id": {n},\n  "sensor": "{0}",\n  "reading": {value},\n  "unit": "{1}"\n}},\n', 2, 1),
    ),
    "time-series": (40_000, lambda w: fixed(w, "2026-03-01T{n}:00,{0},{value},{1},200\n", 2, 1)),
    "shared-prefix-list": (
        40_000,
        lambda w: fixed(w, "services/backoffice/src/main/kotlin/example/{0}/persistence/repositories/{name}.kt\n", 1),
    ),
    "similar-bullets": (40_000, lambda w: fixed(w, "- {0} `{name}` {1}.\n", 10, 1)),
    "boilerplate-code": (40_000, lambda w: fixed(w, ACCESSOR, 2, 3, 6, 2, 5)),
    "named-records": (40_000, lambda w: records(w, [new_name, *w.rng.sample([counter, clock], w.rng.randint(0, 1))])),
    "measured-records": (40_000, lambda w: records(w, [reading, *w.rng.sample([counter, clock, reading], 2)])),
    "one-reading-records": (40_000, lambda w: records(w, [reading, w.rng.choice([counter, clock])])),
    "order-lines": (40_000, lambda w: records(w, [counter, product, small_number, reading])),
    "table-then-json": (16_000, table_then_json),
    "litany": (20_000, lambda w: fixed(w, "{0} {name}, {1}.\n", 1, 4)),
    "padded-layout": (20_000, padded_layout),
    "primer": (40_000, primer),
    "timed-transcript": (40_000, lambda w: cues(w, primer(w), steady=w.rng.random() < 0.3)),
    "karaoke": (20_000, karaoke),
    "number-list": (6000, irregular_numbers),
    "random-numbers": (40_000, lambda w: endless(lambda _: f"{w.rng.randrange(10_000)}, ")),
    "code-drafts-in-thinking": (6000, drafts),
    "requote-once": (24_000, quoted_twice),
    "structured-report": (
        20_000,
        lambda w: fixed(w, "## {name} {0}\n\n**{1}.**\n\n{2} {value} {3}.\n\n**{4}.**\n\n", 1, 18, 3, 5, 9),
    ),
    "lyrics-refrain": (5000, song),
    "sql-inserts": (25_000, seats),
    "nested-records": (25_000, nested_records),
    "templated-yaml": (40_000, lambda w: fixed(w, SERVICE)),
    "yaml-in-a-string": (40_000, lambda w: fixed(w, SERVICE.replace("\n", "\\n"))),
    "translation-array": (40_000, translations),
    "filler-with-progress": (40_000, lambda w: endless(lambda _: f"Hmm, hmm. Let me check. {w.sentence(7)}\n\n")),
    "character-list": (20_000, lambda w: endless(lambda n: chr(0x4E00 + n) + "\n")),
    "coin-flips": (10_000, lambda w: endless(lambda _: w.rng.choice("HT"))),
    "bits": (10_000, lambda w: endless(lambda _: w.rng.choice("01"))),
    "dna-repeat": (40_000, genome),
    "base64": (40_000, lambda w: endless(lambda _: base64.b64encode(w.rng.randbytes(300)).decode())),
    "hex": (40_000, lambda w: endless(lambda _: w.rng.randbytes(100).hex())),
    "sequence-in-one-line": (20_000, lambda w: endless(lambda _: "".join(w.rng.choices("ACGT", k=60)))),
    "speech-without-stops": (40_000, lambda w: without_stops(w, speech(w))),
    "primer-without-stops": (20_000, lambda w: without_stops(w, w.simple_sentences())),
    "script-without-spaces": (40_000, lambda w: endless(lambda _: w.word() + " " * (w.rng.random() < 0.08))),
    "keywords": (10_000, lambda w: endless(lambda _: w.name() + ", ")),
}
