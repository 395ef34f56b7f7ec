"""Made-up words in several scripts, and the pieces that shapes are built from."""

import itertools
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

    def phrase(self, count, marked):
        """Words that have, with the chance `marked`, a comma or a capital, or are a name from a program."""
        words = self.words(count)
        if self.rng.random() >= marked:
            return words
        identifier = "_".join(words.split()) if count <= 2 else words
        return self.rng.choice([f"{words},", f"{words},", words.capitalize(), identifier, f"`{identifier}.py`"])

    def slots(self, *sizes):
        """A function that gives one of a few fixed phrases for each slot, for each (phrases, words) in `sizes`."""
        marked = self.rng.choice([0, 0.3, 0.6])
        choices = [[self.phrase(words, marked) for _ in range(phrases)] for phrases, words in sizes]
        return lambda: self.space.join(self.rng.choice(phrases) for phrases in choices)

    def simple_sentences(self):
        """A function that gives ever different sentences from a few dozen words, as a language primer does."""
        nouns = [self.name() for _ in range(self.rng.randint(30, 120))]
        opening, link, closing = self.slots((self.rng.randint(6, 12), 2)), self.slots((7, 1)), self.slots((6, 2))
        article = self.word()[:3]

        def sentence():
            first, second, third = (article + self.space + self.rng.choice(nouns) for _ in range(3))
            words = [opening(), first, link(), second, closing(), third]
            return self.space.join(words[: self.rng.randint(5, 6)]) + self.stop

        return sentence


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


def fixed(w, template, *words):
    """`template` with phrases that stay the same, a running number `n`, and a new `name` and `value` each time."""
    phrases = [w.words(count) for count in words]
    return endless(lambda n: template.format(*phrases, n=n, name=w.name(), value=w.rng.randint(1, 9999)))


def stamp(seconds, point="."):
    whole = int(seconds)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{int(seconds * 1000) % 1000:03}"


def cues(w, lines, steady):
    """`lines` as subtitles or a timed transcript, in one of the usual formats. Steady cues all last equally long."""
    template = w.rng.choice(
        [
            "{n}\n{srt[0]} --> {srt[1]}\n{line}\n\n",
            "[{vtt[0]} --> {vtt[1]}]  {line}\n",
            "[{start:.2f} - {end:.2f}] Speaker 0: {line}\n\n",
            '{{"start": {start:.2f}, "end": {end:.2f}, "speaker": 1, "text": "{line}"}}, ',
        ]
    )
    start, length = w.rng.randrange(0, 300_000, 20) / 1000, w.rng.choice([1, 2, 3, 2.5, 29.98])
    for n, line in enumerate(lines, w.rng.randint(1, 60)):
        end = start + (length if steady else w.rng.uniform(0.05, 1) * length)
        srt, vtt = ([stamp(start, point), stamp(end, point)] for point in ",.")
        yield template.format(n=n, srt=srt, vtt=vtt, start=start, end=end, line=line.strip())
        start = end
