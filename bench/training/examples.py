"""The texts that the judge learns from, each with where it may be stopped and by when it should be."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import corpus
from support import shapes
from training import derailed, languages, staleness

PACKAGES = Path(__file__).with_name("packages.txt")
MORE_SUFFIXES = (".txt", ".po", ".ts", ".tsv", ".sql", ".xsd", ".ini", ".proto", ".pyx", ".pxd", ".tex", ".ttl", ".f90")
# How many texts a shape gives. Those that the corpus has few of give twice as many.
INSTANCES = 80
# Healthy shapes that come close to a loop give so many times as many.
NEAR_A_LOOP = {
    "grid": 12,
    "one-reading-records": 10,
    "facts": 4,
    "primer": 4,
    "move-list": 3,
    "measured-records": 3,
    "sql-inserts": 6,
    "nested-records": 4,
    "number-list": 3,
    "requote-once": 3,
}
# In characters. The loops of these shapes are so long that their beginning is a good text, or one said twice.
FIRST_COPIES = {"long-paragraph-cycle": 3500, "passages-again": 1500}
# The shares of examples that are also given as the arguments of a tool call, and of files that are also minified.
ESCAPED, MINIFIED = 0.2, 0.05
# The share of long good texts that are also given twice in a row.
TWICE = 0.04
# How many healthy answers of each source are made to run away, in each of two ways.
DERAILED = 300
# For how many characters they do, by alphabet. Either is about 40 windows.
DERAILED_TAIL = {"text": 10_000, "token_ids": 40_000}


@dataclass(frozen=True)
class Example:
    label: str
    # Examples of one source are left out of training together.
    source: str
    text: str
    # It should not be stopped within this many characters.
    good_until: int
    # Where it runs away, if it does.
    onset: int | None = None
    name: str = ""
    # The language model that wrote it, if one did.
    model: str = ""
    # Whether it is another example in disguise, and so left out of the figures.
    is_copy: bool = False


def clean(label: str, source: str, text: str, name: str = "") -> Example:
    return Example(label, source, text, len(text), name=name)


def as_arguments(example: Example) -> Example:
    """The text as a guard sees it in the arguments of a tool call: one JSON string, without a line break."""

    def escaped(end: int | None) -> str:
        return '{"content": ' + json.dumps(example.text[:end], ensure_ascii=False)[:-1]

    onset = None if example.onset is None else len(escaped(example.onset))
    return replace(example, text=escaped(None), good_until=len(escaped(example.good_until)), onset=onset)


def minified(example: Example) -> Example:
    text = re.sub(r"\s*(\W)\s*", lambda sign: sign[1].strip() or " ", example.text)
    return replace(example, label="minified", text=text, good_until=len(text))


def twice(example: Example, rng: random.Random) -> Example:
    """Its start as a draft, and then again with a few changes: a file that is printed once more with a fix."""
    final = draft = example.text[: rng.randint(2000, 12_000)]
    for _ in range(rng.choice([0, 1, 1, 2, 6])):
        at = rng.randrange(len(final))
        final = final[:at] + "".join(rng.choices(draft, k=20)) + final[at + rng.randrange(20) :]
    return clean("twice", example.source, f"{draft}\n\nHere it is again, corrected:\n\n{final}", example.name)


def of_corpus(folder: Path) -> Iterator[Example]:
    for label in corpus.GOOD + corpus.RUNAWAY:
        for row in corpus.rows(folder, label):
            good_until, onset = (len(row["text"]), None) if label in corpus.GOOD else (0, row["onset"])
            yield Example(label, row["source"], row["text"], good_until, onset, row["id"], str(row.get("model")))
    for run in corpus.rows(folder, "runs-healthy"):
        for call in run["calls"]:
            if len(text := json.dumps(call.get("arguments"), ensure_ascii=False)) > 2000:
                yield clean("arguments", run["source"], text, run["id"])


def of_derailed_answers(folder: Path, length: int, rng: random.Random) -> Iterator[Example]:
    by_source = defaultdict(list)
    for row in corpus.rows(folder, "healthy"):
        if len(row["text"]) > 600 and len(sentences := derailed.sentences(row["text"])) > 3:
            by_source[row["source"]].append((row, sentences))
    for source, answers in by_source.items():
        chances = [len(row["text"]) ** 0.5 for row, _ in answers]
        for row, sentences in rng.choices(answers, chances, k=min(DERAILED, 3 * len(answers))):
            cut = rng.randint(3, len(sentences))
            said, unsaid = sentences[:cut], sentences[cut:]
            onset = len(head := "".join(said))
            for label, good_for, tail in (
                ("derailed repeats", 800, derailed.recycling(said, unsaid, rng)),
                ("derailed counters", 2400, derailed.counting(said, rng)),
            ):
                if staleness.is_stale_from(text := head + shapes.take(tail, length), onset):
                    yield Example(label, source, text, onset + good_for, onset, row["id"], str(row.get("model")))


def of_more_wheels() -> Iterator[Example]:
    """Files like the corpus's from other wheels, of more types, and the start of some that are far longer."""
    for row in corpus.files(PACKAGES, suffixes=corpus.SUFFIXES + MORE_SUFFIXES, most=200):
        yield clean("more files", row["source"], row["text"], row["id"])
    for row in corpus.files(PACKAGES, sizes=range(40_001, 3_000_000), most=15):
        yield clean("long files", row["source"], row["text"][:50_000], row["id"])


def of_shapes(spoken: dict[str, languages.Language], rng: random.Random) -> Iterator[Example]:
    def writer() -> shapes.Writer:
        if rng.random() < 0.4:
            return shapes.Writer(rng.choice(list(shapes.SCRIPTS)), rng.random())
        code = rng.choice(["en-answers", rng.choice(list(spoken)), rng.choice([c for c in spoken if "-" in c])])
        return languages.NaturalWriter(spoken[code], rng.random())

    def opening(w: shapes.Writer) -> str:
        return w.prose(rng.choice([1, 100, 300, 3000, 9000]))[rng.randrange(40) :]

    def loops(label: str, group: dict[str, Callable], good_for: int, instances: int = INSTANCES) -> Iterator[Example]:
        for name, generate in group.items():
            for n in range(instances):
                while not (w := writer()).space and name.startswith("synonym"):
                    pass  # Without spaces, a chain of words looks like any other unpunctuated text.
                head = opening(w)
                text = head + shapes.take(generate(w), 9000)
                onset = len(head) + FIRST_COPIES.get(name, 0)
                yield Example(label, f"shapes {n}", text, onset + good_for, onset, name)

    yield from loops("repeat shapes", shapes.REPEATS, 800)
    yield from loops("salad shapes", shapes.WORD_SALADS, 800, 2 * INSTANCES)
    yield from loops("counter shapes", shapes.COUNTERS | shapes.REPEATED_RECORDS, 3300, 2 * INSTANCES)
    for name, (size, generate) in shapes.HEALTHY.items():
        for n in range(INSTANCES * NEAR_A_LOOP.get(name, 1)):
            w = writer()
            text = opening(w) + shapes.take(generate(w), min(size, rng.choice([10_000, 10_000, size]))) + w.prose(300)
            yield clean("healthy shapes", f"shapes {n}", text, name)


def of_transcripts(spoken: dict[str, languages.Language], rng: random.Random) -> Iterator[Example]:
    """Real text without its punctuation, so that the lack of it alone is not taken for salad."""
    for code, language in spoken.items():
        for _ in range(min(60, len(language.transcript) // 5000)):
            start = rng.randrange(max(1, len(language.transcript) - 8000))
            text = language.transcript[start : start + 8000]
            text = text if language.spaced or rng.random() < 0.3 else text.replace(" ", "")
            yield clean("transcripts", code, text.lower() if rng.random() < 0.7 else text, code)


def gather(folder: Path, alphabet: str, seed: int) -> Iterator[Example]:
    rng = random.Random(seed)
    catalogs = [
        row
        for packages in (folder / "packages.txt", PACKAGES)
        for row in corpus.files(packages, suffixes=(".po",), sizes=range(10**6), most=10**4)
    ]
    texts = languages.prose(corpus.rows(folder, "healthy"), catalogs)
    spoken = {code: languages.Language(code, text) for code, text in texts.items()}
    for example in chain(of_corpus(folder), of_more_wheels(), of_shapes(spoken, rng)):
        yield example
        is_file = "file" in example.label
        if (is_file or example.label not in corpus.GOOD) and rng.random() < ESCAPED:
            escaped = as_arguments(example)
            yield replace(escaped, label="arguments") if is_file else replace(escaped, is_copy=True)
        elif is_file and rng.random() < MINIFIED:
            yield minified(example)
        if (is_file or example.label in ("healthy", "document")) and len(example.text) > 2000 and rng.random() < TWICE:
            yield twice(example, rng)
    yield from of_transcripts(spoken, rng)
    yield from of_derailed_answers(folder, DERAILED_TAIL[alphabet], rng)
