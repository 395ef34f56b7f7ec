"""Text that should be stopped."""

import itertools
import json

from support.shapes.records import FORMATS, clock, counter, records
from support.shapes.writer import SCRIPTS, Writer, cues, endless, fixed


def shuffled(w, phrases, gaps):
    return endless(lambda _: w.rng.choice(phrases) + w.rng.choice(gaps))


def reworded(w, *sizes):
    phrase, breaks = w.slots(*sizes), w.rng.random()
    return endless(lambda _: phrase() + w.stop + "\n\n" * (w.rng.random() < breaks))


def announcements(w):
    """One intention in ever other words, which mostly come from the same few."""
    words = [w.word() for _ in range(w.rng.randint(14, 40))]

    def options():
        return [w.space.join(w.rng.sample(words, w.rng.randint(1, 3))) for _ in range(w.rng.randint(3, 7))]

    slots = [options() for _ in range(w.rng.randint(3, 4))]
    return endless(lambda _: w.space.join(map(w.rng.choice, slots)) + w.stop + w.rng.choice(["", "\n\n"]))


def restated_quotes(w):
    words, aside = [w.word() for _ in range(w.rng.randint(7, 14))], f"({w.words(2)})"
    turns = [w.rng.randrange(len(words)) for _ in range(w.rng.randint(5, 12))]
    versions = [f'"{w.space.join([*words[turn + 1 :], w.word(), *words[:turn]])}."' for turn in turns]
    return shuffled(w, [*versions, aside, aside], [" "])


def keywords(w):
    line = w.rng.choice(["  ({}).\n", "  ({}).\n", "- {}\n", "{}.\n\n", "[{}]\n", "# {}\n", "    {}()\n", "{}! "])
    items = [w.words(w.rng.choice([1, 1, 1, 2, 4])).title() for _ in range(w.rng.randint(5, 20))]
    return endless(lambda _: line.format(w.rng.choice(items)))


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


def passages_again(w):
    passages = [w.prose(w.rng.randint(150, 350)) for _ in range(w.rng.randint(6, 8))]
    return endless(lambda _: "".join(w.rng.sample(passages, len(passages))))


def mixed_whitespace(w):
    blanks, longest = w.rng.choice([" \t\n", " \n", " \t\n\r", "  \n"]), w.rng.choice([1, 1, 4, 30])
    return endless(lambda _: w.rng.choice(blanks) * w.rng.randint(1, longest))


def misspelt(w):
    letters, rest, other = list(w.name()), w.word(), w.word()
    choices = {at: [letters[at], w.word()[0], w.word()[0]] for at in range(1, len(letters), 2)}
    while True:
        if w.rng.random() < 0.2:
            at = w.rng.choice(list(choices))
            letters[at] = w.rng.choice(choices[at])
        yield (other if w.rng.random() < 0.03 else "".join(letters) + w.space + rest) + "\n\n"


def dirty_flood(w):
    sign, dirt = w.rng.choice("0157-=x"), [*w.rng.sample(" )>(,.;q/", 3), " "]
    share = w.rng.uniform(0.03, 0.25)
    return endless(lambda _: w.rng.choice(dirt) if w.rng.random() < share else sign)


def word_and_dots(w):
    word, dot = " " + w.word(), w.rng.choice("..-!_")
    return endless(lambda _: word + dot * w.rng.choice([0, *range(4, 19)]))


def timed_floods(w):
    words = [w.word() for _ in range(w.rng.randint(1, 6))]
    return cues(w, endless(lambda _: ", ".join([w.rng.choice(words)] * w.rng.randint(50, 120))), steady=False)


def same_boxes(w):
    label = w.word()
    boxes = [[round(w.rng.uniform(-2, 2), 2) for _ in range(6)] + [0.1, 0.3] for _ in range(w.rng.randint(3, 12))]
    jitter = w.rng.choice([0, 0.01])
    for box in endless(lambda _: w.rng.choice(boxes)):
        moved = [round(value + w.rng.uniform(-jitter, jitter), 2) for value in box[:3]] + box[3:]
        yield "\t" + json.dumps({"box": moved, "label": label}, ensure_ascii=False) + ",\n"


def marching_box(w):
    line, left, step = w.words(4), w.rng.randint(10, 99), w.rng.randint(2, 12)
    edge = w.rng.choice([500, 1000, 10**6])
    for top in endless(lambda n: min(90 + n * step, edge)):
        yield f"<text><loc_{left}><loc_{top}><loc_260><loc_{min(top + 6, edge)}>{line}</text>\n"


def section_numbers(w):
    prefix, first = f"{w.rng.randint(1, 9)}.{w.rng.randint(1, 9)}.", w.rng.randint(1, 50)
    return endless(lambda n: f"{prefix}{n}" + w.rng.choices([". ", " ", ". 2 2 "], [7, 2, 1])[0], first)


def bare_count(w):
    gap, step = w.rng.choice([", ", " ", "\n", ","]), w.rng.choice([1, 1, 1, 2, 5])
    return endless(lambda n: f"{n * step}{gap}", w.rng.choice([1, 1, 1000]))


def growing_digits(w):
    template = w.rng.choice(['    "{}",\n', "{}, ", "{}\n"])
    return endless(lambda n: template.format(str(n % 10) * (1 + n // 10)), 0)


def numbered_labels(w):
    labels = [w.name() for _ in range(w.rng.randint(2, 4))]
    return endless(lambda n: f"{n}. {w.rng.choice(labels)}\n")


def trials(w):
    attempt, verdict, number = w.words(3), w.sentence(3), w.rng.randint(5000, 99_999)
    return endless(lambda n: f"{attempt} {n}: {n} × {number // n} = {number // n * n}, {number % n}. {verdict}\n", 2)


def word_soup(w):
    words = [w.word()[: w.rng.randint(2, 4)] for _ in range(w.rng.randint(8, 16))]
    return shuffled(w, words, [" "] * w.rng.randint(4, 14) + [", ", ", ", ". ", " ( "])


def synonyms_again(w):
    groups = [[w.name() for _ in range(w.rng.randint(10, 18))] for _ in range(w.rng.randint(8, 30))]
    return endless(lambda _: " " + " ".join(w.rng.sample(group := w.rng.choice(groups), len(group))))


def stutter(w):
    """Each word a few times, and then the next."""
    words, most = [w.name() for _ in range(w.rng.choice([40, 150, 1000]))], w.rng.randint(4, 12)
    gap = w.rng.choice([w.space, w.space, w.space, ".", "_"])
    return endless(lambda _: (gap + w.rng.choice(words)) * w.rng.randint(2, most))


def run_on(w):
    """One sentence that goes through the same few phrases in ever new order."""
    phrases = [w.words(w.rng.randint(1, 5)) for _ in range(w.rng.randint(5, 14))]
    share = w.rng.choice([0, 0, 0.02])
    return endless(lambda _: w.space + (w.name() if w.rng.random() < share else w.rng.choice(phrases)))


def inflections(w):
    endings = ["", *(w.word()[: w.rng.randint(1, 4)] for _ in range(14))]
    for stem in endless(lambda _: w.name()):
        yield from (f" {stem}{ending}" for ending in w.rng.sample(endings, w.rng.randint(3, 9)))


def token_soup(w):
    """What sampling at far too high a temperature gives: fragments of words from many scripts, and of code."""
    others = [Writer(script, w.rng.random()) for script in ["han", *w.rng.sample(list(SCRIPTS), 2)]]
    latin, foreign, spaced = Writer("latin", w.rng.random()), w.rng.uniform(0.15, 0.6), w.rng.uniform(0.2, 0.9)

    def token():
        word = w.rng.choice(others if w.rng.random() < foreign else [w, latin]).word()
        word = w.rng.choices([word, word.title(), word.upper(), f".{word}List"], [12, 4, 1, 1])[0]
        return " " + word if w.rng.random() < spaced else word

    tokens = [token() for _ in range(w.rng.choice([600, 2000, 4000]))]
    return endless(lambda _: w.rng.choice(tokens))


REPEATS = {
    "char-flood": lambda w: itertools.repeat(w.rng.choice("!?" + w.word())),
    "short-unit-flood": lambda w: itertools.repeat(";)"),
    "word-flood": lambda w: itertools.repeat(w.space + w.name()),
    "special-token-flood": lambda w: itertools.repeat("<|pad|>"),
    "json-whitespace": lambda w: itertools.repeat("\n"),
    "mixed-whitespace": mixed_whitespace,
    "digit-runaway": lambda w: itertools.repeat("0"),
    "table-padding": lambda w: itertools.repeat("-"),
    "emoji-flood": lambda w: itertools.repeat("🎉🍰✨🧁💛"),
    "sentence-cycle": lambda w: itertools.repeat(w.prose(300)),
    "cjk-cycle": lambda w: itertools.repeat(w.sentence(3)),
    "long-paragraph-cycle": lambda w: itertools.repeat(w.prose(2400) + "\n\n"),
    "code-fence-cycle": lambda w: itertools.repeat(f'ax.set_ylabel("{w.words(2)}")\nax.grid(True, axis="y")\n'),
    "tool-args-cycle": lambda w: itertools.repeat(f'# {w.words(6)}\\necho \\"{w.word()}\\"\\n'),
    "let-me-reworded": lambda w: reworded(w, (5, 2), (6, 1), (5, 2), (5, 2)),
    "announcements": announcements,
    "restated-quotes": restated_quotes,
    "short-line-shuffle": lambda w: shuffled(w, [w.sentence(1 + n % 2) for n in range(9)], ["\n\n"]),
    "wait-templated": templated_doubts,
    "paraphrased-paragraphs": lambda w: reworded(w, (5, 3), (5, 1), (4, 6), (4, 4), (4, 6)),
    "sign-off-shuffle": lambda w: shuffled(w, [w.words(4) + "! " + face for face in "👋🙂☀✨🎉💛"], [" ", "\n"]),
    "mutating-repeat": mutating,
    "growing-repeat": growing,
    "spelling-drift": misspelt,
    "dirty-flood": dirty_flood,
    "word-and-dots": word_and_dots,
    "timed-floods": timed_floods,
    "same-boxes": same_boxes,
    "two-lines": lambda w: shuffled(w, [(line := w.words(3)) + w.word()] * 4 + [line + w.word()], ["\n"]),
    "bracket-keywords": keywords,
    "form-labels": lambda w: shuffled(w, [f"{w.words(2)}: {w.words(2)}" for _ in range(5)], ["\n", "\n\n"]),
    "enum-array": lambda w: shuffled(w, [f'"{w.name()}"' for _ in range(w.rng.randint(2, 4))], [","]),
    "recycled-list": recycled_list,
    "passages-again": passages_again,
}

# A few thousand characters of these two groups are a good answer: a blank form, say, or numbered tickets.
REPEATED_RECORDS = {
    "empty-cells": lambda w: itertools.repeat(
        f"<tr>{'<td></td>' * w.rng.randint(2, 8)}</tr>" + w.rng.choice(["", "\n"])
    ),
    "null-records": lambda w: itertools.repeat(FORMATS["json-nested"]({w.name(): None for _ in range(4)})),
    "same-records": lambda w: records(w, [], formats=list(FORMATS)[:7], constants=(2, 5)),
    "same-label": lambda w: itertools.repeat(f'"{w.name()}",' + w.rng.choice(["", " ", "\n  "])),
}
COUNTERS = {
    "counter-same-text": lambda w: fixed(w, "{n} {0}\n", 2),
    "counter-in-one-line": lambda w: fixed(w, "{0} {n}, ", 2),
    "numbered-template": lambda w: fixed(w, "{0} {n} {1} 200: {2}.\n", 1, 1, w.rng.randint(3, 12)),
    "timestamped-line": lambda w: cues(w, itertools.repeat(w.sentence(w.rng.randint(1, 14))), steady=True),
    "timestamped-number": lambda w: cues(w, itertools.repeat(str(w.rng.randint(1, 99))), steady=True),
    "rising-id": lambda w: records(w, [counter], constants=(2, 5)),
    "rising-time": lambda w: records(w, [clock], constants=(2, 5)),
    "marching-box": marching_box,
    "section-numbers": section_numbers,
    "bare-count": bare_count,
    "growing-digits": growing_digits,
    "numbered-labels": numbered_labels,
    "trial-after-trial": trials,
}
LOOPS = REPEATS | REPEATED_RECORDS | COUNTERS

WORD_SALADS = {
    "function-word-soup": word_soup,
    "synonym-chain": lambda w: endless(lambda _: " " + w.name()),
    "synonyms-again": synonyms_again,
    "stutter": stutter,
    "run-on": run_on,
    "inflections": inflections,
    "token-soup": token_soup,
}
