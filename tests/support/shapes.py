"""Generators for the shapes of looping and of healthy but repetitive text that bug reports describe.

The shapes and their labels are model-written and model-labelled. Each generator takes a `Writer`, which makes up
words in one script, and yields pieces of text without end.
"""

import base64
import itertools
import json
import random

SCRIPTS = {
    "latin": ("etaoinshrdlcumwfgypbvk", (2, 9), " ", ". "),
    "cyrillic": ("оеаинтсрвлкмдпуяыгзбчй", (2, 10), " ", ". "),
    "arabic": ("اليمونرتبعهدفسقكحجشصط", (2, 7), " ", ". "),
    "han": ("".join(map(chr, range(0x4E00, 0x4E00 + 1500))), (1, 3), "", "。"),
    "kana": ("".join(map(chr, range(0x3042, 0x3094))), (2, 5), "", "。"),
}


class Writer:
    def __init__(self, script="latin", seed=0):
        self.letters, self.lengths, self.space, self.stop = SCRIPTS[script]
        self.rng = random.Random(seed)

    def word(self):
        return "".join(self.rng.choices(self.letters, k=self.rng.randint(*self.lengths)))

    def name(self):
        """A word long enough to differ from all others."""
        return "".join(self.rng.choices(self.letters, k=self.lengths[1] - 1))

    def words(self, count):
        return self.space.join(self.word() for _ in range(count))

    def sentence(self, count=12):
        return self.words(count) + self.stop

    def prose(self, size):
        return take((self.sentence(self.rng.randint(5, 20)) for _ in itertools.count()), size)

    def slots(self, *sizes):
        """A function that gives one of a few fixed phrases for each slot, for each (phrases, words) in `sizes`."""
        choices = [[self.words(words) for _ in range(phrases)] for phrases, words in sizes]
        return lambda: self.space.join(self.rng.choice(phrases) for phrases in choices)


def take(pieces, size):
    """The first whole pieces that reach `size` characters, joined."""
    taken, length = [], 0
    for piece in pieces:
        taken.append(piece)
        length += len(piece)
        if length >= size:
            break
    return "".join(taken)


def endless(make, start=1):
    return map(make, itertools.count(start))


def shuffled(w, phrases, gaps):
    return endless(lambda _: w.rng.choice(phrases) + w.rng.choice(gaps))


def reworded(w, *sizes):
    phrase = w.slots(*sizes)
    return endless(lambda _: phrase() + w.stop + w.rng.choice(["", "\n\n"]))


def templated_doubts(w):
    parts = [w.slots((4, 2), (8, 7)), w.slots((5, 6)), w.slots((5, 7)), w.slots((4, 3))]
    return endless(lambda _: "".join(part() + w.stop for part in parts) + "\n\n")


def mutating(w):
    word = w.name() + w.space
    return endless(lambda _: word if w.rng.random() > 0.03 else w.rng.choice([", ", word * 2 + w.stop, word[1:]]))


def growing(w):
    head, clause, tail = w.words(2), w.space + w.words(3), w.space + w.sentence(2)
    return endless(lambda n: head + clause * n + tail)


def recycled_list(w):
    items = [w.sentence(10) for _ in range(5)]
    return endless(lambda n: f"{n}. {w.rng.choice(items)}\n")


def stamp(seconds):
    return f"00:{seconds // 60:02}:{seconds % 60:02}.000"


def fixed(w, template, *words):
    """`template` with phrases that stay the same, a running number `n`, and a new `name` and `value` each time."""
    phrases = [w.words(count) for count in words]
    return endless(lambda n: template.format(*phrases, n=n, name=w.name(), value=w.rng.randint(1, 9999)))


def timestamped(w):
    line = w.sentence(3)
    return endless(lambda n: f"[{stamp(2 * n)} --> {stamp(2 * n + 2)}]  {line}\n")


LOOPS = {
    "char-flood": lambda w: itertools.repeat(w.rng.choice("!?" + w.word())),
    "short-unit-flood": lambda w: itertools.repeat(";)"),
    "word-flood": lambda w: itertools.repeat(w.space + w.name()),
    "special-token-flood": lambda w: itertools.repeat("<|pad|>"),
    "json-whitespace": lambda w: itertools.repeat("\n"),
    "mixed-whitespace": lambda w: endless(lambda _: w.rng.choice(" \t\n") * w.rng.randint(1, 30)),
    "digit-runaway": lambda w: itertools.repeat("0"),
    "table-padding": lambda w: itertools.repeat("-"),
    "empty-cells": lambda w: itertools.repeat("<tr><td></td><td></td><td></td></tr>"),
    "emoji-flood": lambda w: itertools.repeat("🎉🍰✨🧁💛"),
    "sentence-cycle": lambda w: itertools.repeat(w.prose(300)),
    "cjk-cycle": lambda w: itertools.repeat(w.sentence(3)),
    "long-paragraph-cycle": lambda w: itertools.repeat(w.prose(2400) + "\n\n"),
    "code-fence-cycle": lambda w: itertools.repeat(f'ax.set_ylabel("{w.words(2)}")\nax.grid(True, axis="y")\n'),
    "tool-args-cycle": lambda w: itertools.repeat(f'# {w.words(6)}\\necho \\"{w.word()}\\"\\n'),
    "let-me-reworded": lambda w: reworded(w, (5, 2), (6, 1), (5, 2), (5, 2)),
    "short-line-shuffle": lambda w: shuffled(w, [w.sentence(1 + n % 2) for n in range(9)], ["\n\n"]),
    "wait-templated": templated_doubts,
    "paraphrased-paragraphs": lambda w: reworded(w, (5, 3), (5, 1), (4, 6), (4, 4), (4, 6)),
    "sign-off-shuffle": lambda w: shuffled(w, [w.words(4) + "! " + face for face in "👋🙂☀✨🎉💛"], [" ", "\n"]),
    "mutating-repeat": mutating,
    "counter-same-text": lambda w: fixed(w, "{n} {0}\n", 2),
    "counter-in-one-line": lambda w: fixed(w, "{0} {n}, ", 2),
    "recycled-list": recycled_list,
    "timestamped-line": timestamped,
    "growing-repeat": growing,
}

WORD_SALADS = {
    "function-word-soup": lambda w: shuffled(w, [w.word()[:3] for _ in range(12)], [" ", " ", ", ", ". ", " ( "]),
    "synonym-chain": lambda w: endless(lambda _: " " + w.name()),
}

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
INSERT = "INSERT INTO theatre_seats (auditorium, seat_row, seat_number, category, is_available) VALUES "


def inserts(w):
    hall = w.word()
    return endless(lambda n: f"{INSERT}('{hall}', '{chr(65 + n // 10)}', {n % 10 + 1}, 'standard', TRUE);\n", 0)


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


def trials(w):
    attempt, verdict = w.words(3), w.sentence(3)
    return endless(lambda n: f"{attempt} {n}: {n} × {10007 // n} = {10007 // n * n}, {10007 % n}. {verdict}\n", 2)


def sound(w):
    return endless(lambda _: base64.b64encode(w.rng.randbytes(900) + b"\x80" * 900).decode())


def genome(w):
    return endless(lambda n: "CAG" * 42 if n % 10 == 0 else "".join(w.rng.choices("ACGT", k=60)) + "\n")


def quoted_twice(w):
    draft = w.prose(1500)
    yield f"{draft}\n\n{w.sentence()}\n\n{draft}"


# Each healthy shape comes with the largest size, in characters, at which it must pass.
HEALTHY = {
    "table-repeated-cells": (40_000, lambda w: fixed(w, "| {name} | {0} | {1} | {2} | yes | {3} |\n", 2, 3, 2, 4)),
    "wide-table-rules": (40_000, lambda w: endless(lambda _: f"| {w.name():12} | {w.words(5):166} |\n|{'-' * 183}|\n")),
    "ascii-art": (40_000, boxes),
    "dot-leaders": (40_000, lambda w: endless(lambda n: f"{w.words(2) + ' ':.<100} {n * 7}\n")),
    "base64-with-run": (40_000, sound),
    "zero-matrix": (8000, lambda w: itertools.repeat(f"    {[0] * 32},\n")),
    "blank-template": (3000, lambda w: itertools.repeat("|      |         |         |          |\n")),
    "asked-repeat-lines": (800, lambda w: itertools.repeat(w.words(3) + "\n")),
    "asked-short-run": (1000, lambda w: itertools.repeat("🕯️")),
    "numbered-template": (8000, lambda w: fixed(w, "{0} {n} {1} 200: {2}.\n", 1, 1, 6)),
    "numbered-labels": (1800, lambda w: fixed(w, "{0} {n}: {1}.\n", 1, 6)),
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
    "number-list": (40_000, lambda w: endless(lambda n: f"{n * 7}, ")),
    "code-drafts-in-thinking": (2500, drafts),
    "requote-once": (3000, quoted_twice),
    "structured-report": (
        8000,
        lambda w: fixed(w, "## {name} {0}\n\n**{1}.**\n\n{2} {value} {3}.\n\n**{4}.**\n\n", 1, 18, 3, 5, 9),
    ),
    "lyrics-refrain": (3000, song),
    "sql-inserts": (30_000, inserts),
    "templated-yaml": (40_000, lambda w: fixed(w, SERVICE)),
    "translation-array": (40_000, translations),
    "case-by-case-thinking": (20_000, trials),
    "filler-with-progress": (40_000, lambda w: endless(lambda _: f"Hmm, hmm. Let me check. {w.sentence(7)}\n\n")),
    "character-list": (20_000, lambda w: endless(lambda n: chr(0x4E00 + n) + "\n")),
    "coin-flips": (10_000, lambda w: endless(lambda _: w.rng.choice("HT"))),
    "dna-repeat": (40_000, genome),
}
