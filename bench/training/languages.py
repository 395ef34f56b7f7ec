"""Real text in many languages, and Writers that take their words from it."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable

import corpus
from support.shapes import Writer

# Fewer characters than this give too few different words.
LEAST_TEXT = 12_000
UNSPACED = ("zh", "ja", "th", "km", "my")
CORPUS_LANGUAGES = {"long-form": "en", "chat-ru": "ru", "chat-zh": "zh", "multilingual": "ja"}


def without_punctuation(text: str) -> str:
    """What a speech recogniser without a punctuation model would write."""
    return " ".join(re.sub(r"[!-&(-/:-@\[-`{-~¡-¿،؛؟۔।॥။។\u2010-\u206f\u3000-\u303f！-／：-？]", " ", text).split())


def prose(rows: Iterable[corpus.Row], catalogs: Iterable[corpus.Row]) -> dict[str, str]:
    """By language: healthy answers from the corpus, and the translated messages in gettext catalogs."""
    pieces: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if language := CORPUS_LANGUAGES.get(row["kind"]):
            pieces[f"{language}-answers"] |= dict.fromkeys(row["text"].splitlines())
    for row in catalogs:
        if locale := re.search(r"/([a-z]{2,3})(_\w+)?/LC_MESSAGES/", row["id"]):
            messages = re.findall(r'^msgstr\S* ((?:".*"\n)+)', row["text"], re.MULTILINE)[1:]
            plain = (re.sub(r'"\n?|\\.|%(\(\w+\))?\w|\{\w*\}|<[^>]*>', "", message) for message in messages)
            pieces[locale[1]] |= dict.fromkeys(message for message in plain if len(message) > 25)
    texts = {language: "\n".join(lines) for language, lines in sorted(pieces.items())}
    return {language: text for language, text in texts.items() if len(text) >= LEAST_TEXT}


class Language:
    def __init__(self, code: str, text: str) -> None:
        self.spaced = not code.startswith(UNSPACED)
        self.transcript = without_punctuation(text[:1_000_000])
        if self.spaced:
            self.words = [word for word in self.transcript.split() if not re.search(r"\d", word)]
        else:
            self.words = re.findall(r"[^\s!-~]{2,3}", self.transcript)
        self.names = sorted({word.lower() for word in self.words if len(word) > 3 or not self.spaced})


class NaturalWriter(Writer):
    """Its phrases are stretches of real text, and its names are that text's longer words."""

    def __init__(self, language: Language, seed: float) -> None:
        self.language, self.rng = language, random.Random(seed)
        self.space, self.stop = (" ", ". ") if language.spaced else ("", "。")
        self._names: list[str] = []

    def word(self) -> str:
        return self.rng.choice(self.language.words)

    def name(self) -> str:
        self._names = self._names or self.rng.sample(self.language.names, min(3000, len(self.language.names)))
        return self._names.pop()

    def words(self, count: int) -> str:
        first = self.rng.randrange(len(self.language.words) - count)
        return self.space.join(self.language.words[first : first + count])
