"""The judge's measurements in their slow, obvious form. tests/core/test_reference.py holds the core equal to them.

The text is read in windows, with one byte for each symbol. Each window gives a count for each name in COUNTS, from 0
to WINDOW, and the model's inputs are moving averages and streaks of these counts.
"""

import math
import re
from collections import Counter

WINDOW = 256
# How many bytes before a window can be seen from it.
CONTEXT = 64
# An average is kept as this multiple of a count.
SCALE = 64
LONGEST = SCALE * WINDOW

FULL_STOP, FIRST_LETTER, FIRST_WIDE, FIRST_SIGN = 0x7F, 0x80, 0xC0, 0xF0
LETTERS = "[\xc0-\u1fff\u2c00-\u2dff\ua000-\uabff\ufb00-\ufdff\ufe70-\ufefcＡ-Ｚａ-ｚ\uff66-\uffdc"
LETTERS += "\U00010000-\U0001cbff\U0001d400-\U0001eeff]"
WIDE = "[\u3041-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff]"
DIGITS = "[\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59０-９]"
STOPS = "。！？｡\u0964\u0965\u06d4\u061f\u1362\u104b\u17d4"


def hash_below(number, count):
    return (number * 0x9E3779B1 % 2**32 >> 16) * count >> 16


def byte_of_id(token):
    return FIRST_LETTER + hash_below(token, 256 - FIRST_LETTER)


def byte_of(character):
    """ASCII stands for itself and for its like in other scripts. The rest is hashed into the range of its class."""
    code = ord(character)
    if code < 0x80:
        return code
    if character.isspace():
        return ord("\n" if character in "\u2028\u2029" else " ")
    if character in STOPS:
        return FULL_STOP
    if character in "\u060c、，":
        return ord(",")
    if re.match(DIGITS, character):
        return ord(str(int(character)))
    if re.match(WIDE, character):
        return FIRST_WIDE + hash_below(code, FIRST_SIGN - FIRST_WIDE)
    if re.match(LETTERS, character) and character not in "×÷\u0589":
        latin = code < 0x370 or 0x1E00 <= code < 0x1F00
        return ord("a") + code % 26 if latin else FIRST_LETTER + code % (FIRST_WIDE - FIRST_LETTER)
    return FIRST_SIGN + hash_below(code, 256 - FIRST_SIGN)


def folded(text):
    return re.sub(rb"\d", b"0", text)


def word_hash(text):
    """Of the 5-gram that `text` ends in, with all digits alike."""
    gram = folded(text[-5:])
    total = sum(b * factor for b, factor in zip(gram, (0x9E37, 0x79B9, 0xD6E9, 0x4A7D, 0xFD93), strict=True)) % 2**16
    return (total ^ total >> 7) * 0x2C1B % 2**16


def phrase_hash(text):
    """Of the 15-gram, likewise."""
    return (word_hash(text) + 0x6A0B * word_hash(text[:-5]) + 0xB5C3 * word_hash(text[:-10])) % 2**16


def sample_hash(text):
    value = 0
    for at in range(0, len(text), 8):
        value = ((value << 32 | value >> 32) + int.from_bytes(text[at : at + 8], "little")) * 0xBF58476D1CE4E5B9 % 2**64
    value = value * 0x9E3779B97F4A7C15 % 2**64
    return (value ^ value >> 32) * 0xD6E8FEB86659FD93 % 2**64


LETTER, LATIN, OTHER, IDEOGRAPH = rb"A-Za-z\x80-\xef", rb"A-Za-z", rb"\x80-\xbf", rb"\xc0-\xef"
SENTENCE_END = rb"\x7f|(?<=[.!?])[\0- ]"
# Each counts the positions at which its pattern matches.
PATTERNS = {
    "small_letters": rb"[a-z]",
    "capitals": rb"[A-Z]",
    "other_letters": b"[%b]" % OTHER,
    "wide_letters": b"[%b]" % IDEOGRAPH,
    "other_signs": rb"[\xf0-\xff]",
    "digits": rb"\d",
    "blanks": rb"[\0- ]",
    "line_breaks": rb"\n",
    "sentence_ends": SENTENCE_END,
    "commas": rb",",
    "quotes": rb"[\"']",
    "brackets": rb"[(\[{]",
    "angle_brackets": rb"[<|]",
    "arithmetic": rb"[=+*^]",
    "backslashes": rb"[\\$]",
    "underscores": rb"_",
    "padding": rb"(?<=[\0- ])[\0- ]",
    "doubled": rb"(?s)(?<=(.))\1",
    "word_ends": b"(?<=[%b])[^%b]" % (LETTER, LETTER),
    "short_words": b"(?<=[%b])(?<![%b]{4})[^%b]" % (LETTER, LETTER, LETTER),
    "inner_capitals": rb"(?<=[a-z])[A-Z]",
    "script_changes": b"|".join(
        b"(?:(?<=[%b])|(?<=[%b][^%b]))[%b]" % (others, others, LETTER, script)
        for script, others in ((LATIN, OTHER + IDEOGRAPH), (OTHER, LATIN + IDEOGRAPH), (IDEOGRAPH, LATIN + OTHER))
    ),
}
# Each is the share of one kind of sample that was met fewer than so many times before.
SAMPLE_COUNTS = {
    "new_passages": ("passages", 1),
    "new_passages_without_digit": ("passages", 1),
    "passages_under_twice": ("passages", 2),
    "passages_under_seven_times": ("passages", 7),
    "new_lines": ("lines", 1),
    "lines_under_twice": ("lines", 2),
    "lines_under_four_times": ("lines", 4),
    "lines_under_seven_times": ("lines", 7),
    "new_templates": ("templates", 1),
    "templates_under_twice": ("templates", 2),
    "templates_under_four_times": ("templates", 4),
    "templates_under_seven_times": ("templates", 7),
}
WORD_AGES, PHRASE_AGES = (0, 1, 4, 16, 64), (0, 2, 8, 32)
MOVES = ("first_numbers", "same_numbers", "numbers_in_step", "numbers_in_direction", "numbers_that_turn")
COUNTS = (
    *SAMPLE_COUNTS,
    *(f"words_not_in_{age}" for age in WORD_AGES),
    *(f"phrases_not_in_{age}" for age in PHRASE_AGES),
    *MOVES,
    *PATTERNS,
)
STREAKS = (
    *(("new_passages", weight) for weight in (1, 4)),
    *(("new_passages_without_digit", weight) for weight in (1, 4)),
    *(("new_lines", weight) for weight in (1, 2)),
    ("lines_under_twice", 1),
    ("lines_under_four_times", 1),
    *(("new_templates", weight) for weight in (1, 2)),
    ("templates_under_four_times", 1),
    *(("words_not_in_16", weight) for weight in (1, 4, 16)),
    ("words_not_in_64", 32),
    *(("phrases_not_in_8", weight) for weight in (1, 4)),
    ("phrases_not_in_32", 16),
    ("numbers_that_turn", 32),
)


class Tally:
    """How often each hash was met. Of those that share their high bits, it keeps the two latest."""

    def __init__(self, bits):
        self.bits, self.buckets = bits, {}

    def count(self, hashed):
        slot, tag = hashed >> 64 - self.bits, hashed >> 35 & 0x1FFF
        newer, older = self.buckets.get(slot, [(0, 0), (0, 0)])
        met = min((times for known, times in (newer, older) if known == tag), default=0)
        self.buckets[slot] = (tag, min(met + 1, 7)), (older if newer[0] == tag else newer)
        return met


class Measurements:
    def __init__(self):
        self.windows = 0
        self.context = bytes(CONTEXT)
        # By the high bits of a hash: the window in which it was last met, and the last numbers after two phrases.
        self.words, self.phrases, self.numbers = {}, {}, {}
        self.tallies = {"passages": Tally(bits=9), "lines": Tally(bits=9), "templates": Tally(bits=7)}
        self.latest, self.recent, self.lasting = (dict.fromkeys(COUNTS, 0) for _ in range(3))
        self.streaks = dict.fromkeys(STREAKS, 0)
        self.unpunctuated = 0
        self.has_moved = self.has_decimal_comma = False

    def read(self, window):
        text = self.context + window
        counts = self._novelty([text[end + 1 - CONTEXT : end + 1] for end in range(CONTEXT, len(text))])
        for name, pattern in PATTERNS.items():
            counts[name] = len(re.compile(pattern).findall(text, CONTEXT))
        for averages, shift in (self.latest, 0), (self.recent, 2), (self.lasting, 4):
            for name in COUNTS:
                averages[name] += (SCALE * counts[name] - averages[name]) >> min(shift, self.windows.bit_length())
        for (name, weight), streak in self.streaks.items():
            kept = max(0, WINDOW - weight * counts[name])
            self.streaks[name, weight] = min(LONGEST, streak + WINDOW) * kept // WINDOW
        stops = [stop.end() for stop in re.compile(SENTENCE_END + rb"|\n").finditer(text, CONTEXT)]
        self.unpunctuated = len(text) - stops[-1] if stops else min(LONGEST, self.unpunctuated + WINDOW)
        self.context = text[-CONTEXT:]
        self.windows += 1

    def _novelty(self, positions):
        """Each position is given as the text that ends there."""
        counts, samples = Counter(), {name: [] for name in self.tallies}
        for text in positions:
            word, phrase = word_hash(text), phrase_hash(text)
            word_age, phrase_age = self._age(self.words, word >> 4), self._age(self.phrases, phrase >> 5)
            counts.update(f"words_not_in_{age}" for age in WORD_AGES if word_age > age)
            counts.update(f"phrases_not_in_{age}" for age in PHRASE_AGES if phrase_age > age)
            with_digits = (phrase + 0x3D4D * text[-1] + 0x8B65 * text[-2]) % 2**16
            for name, lot, every, sample in (
                ("passages", with_digits, 16, text[-16:]),
                ("lines", with_digits, 32, text[-48:]),
                ("templates", phrase, 32, folded(text[-48:])),
            ):
                if lot < 2**16 // every:
                    samples[name].append((self.tallies[name].count(sample_hash(sample)), sample))
            if number := re.search(rb"(\d{1,8})\D\Z", text):
                is_carried = self._continues_a_number(text) and self.has_moved
                move = self._move(phrase, int(number[1]), is_carried)
                counts[move] += not is_carried
                self.has_moved = is_carried or move not in ("first_numbers", "same_numbers")
        for name, (kind, times) in SAMPLE_COUNTS.items():
            rare = [sample for met, sample in samples[kind] if met < times]
            if name.endswith("without_digit"):
                rare = [sample for sample in rare if not re.search(rb"\d", sample)]
            counts[name] = len(rare) * WINDOW // max(1, len(samples[kind]))
        return counts

    def _age(self, table, slot):
        age = (self.windows - table.get(slot, 127)) % 256
        table[slot] = self.windows
        return age

    def _continues_a_number(self, text):
        if re.search(rb":.\d,\d{3}\D\Z", text, re.DOTALL):
            self.has_decimal_comma |= text.endswith(b" ")
            return self.has_decimal_comma
        return bool(re.search(rb"\d[:.]\d{1,8}\D\Z", text))

    def _move(self, phrase, number, is_carried):
        longest = 2**15 - 1
        newer, older = self.numbers.get(phrase >> 10, [(0, 0, 0), (0, 0, 0)])
        (known, before, last_step), other = (newer, older) if newer[0] == phrase else (older, newer)
        step = max(-longest, min(number - before, longest))
        kept = last_step if is_carried or step == 0 else step
        self.numbers[phrase >> 10] = (phrase, number, kept if known == phrase else 0), other
        if known != phrase:
            return "first_numbers"
        if step == 0:
            return "same_numbers"
        if step == last_step and abs(step) < longest:
            return "numbers_in_step"
        return "numbers_that_turn" if step * last_step < 0 else "numbers_in_direction"

    def inputs(self):
        tables = self.latest, self.recent, self.lasting, self.streaks
        values = [*(value for table in tables for value in table.values()), self.unpunctuated]
        return [math.isqrt(4 * value) for value in values]

    def plainly_new(self):
        least = {"new_passages": 50, "phrases_not_in_8": 25, "words_not_in_16": 18}
        is_new = all(percent(self.latest[name]) >= share for name, share in least.items())
        return is_new and self.unpunctuated < 2 * WINDOW


def percent(average):
    return average * 100 // LONGEST
