"""Model-written, model-labelled requests whose right answer is repetitive, and requests that excuse nothing."""

import argparse
import inspect
import itertools
import json
import random
from collections.abc import Callable
from typing import NamedTuple

from spinguard.prompts import prompt_of


class Case(NamedTuple):
    prompt: str
    count: int
    record: Callable[[int], str]
    opening: str = ""

    def answer(self):
        return self.opening + "".join(map(self.record, range(1, self.count + 1)))

    def deadline(self):
        """The character by which an answer that never ends must be stopped."""
        return len(self.answer()) * 3 // 2 + 12_000

    def overrun(self):
        text, size = self.answer(), self.deadline()
        for number in itertools.count(self.count + 1):
            if len(text) > size:
                return text
            text += self.record(number)
        raise AssertionError


def pick(options, number):
    return random.Random(number).choice(options)


def note(number):
    words = "slow damp bright heavy torn polite early cold missing spare round quiet narrow"
    return " ".join(random.Random(number).sample(words.split(), 3 + number % 4))


def lines(record, count):
    return "".join(map(record, range(1, count + 1)))


def stamp(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def cue(text):
    return lambda n: f"{n}\n{stamp(4 * n)},000 --> {stamp(4 * n + 3)},250\n{text}\n\n"


def caption(text):
    return lambda n: f"{stamp(2 * n)}.000 --> {stamp(2 * n + 2)}.000\n{text}\n\n"


def copies(template, sentence, count, separator="\n"):
    return Case(template.format(sentence), count, lambda _: sentence + separator)


def row(value, width, separator=", ", ends=("  [", "],\n")):
    return lambda _: ends[0] + separator.join([value] * width) + ends[1]


GATE = "Close the gate behind you when you leave."
PARAGRAPH = " ".join(f"The {note(n)} parcel was left at door {n}." for n in range(20))
LOG = "ERROR pool exhausted, waiting for a free worker\n"
TRACE = "\tat shop.Cart.total(Cart.java:88)\n\tat shop.Cart.sum(Cart.java:41)\n"
SYSTEM = "".join(f"Rule {n}: answer every {note(n)} question with care.\n  Never guess.\n" for n in range(7, 900, 7))
MOODS = ["spam", "ham", "unsure"]
FORM = {"type": "object", "properties": {"name": {"type": ["string", "null"]}, "seat": {"type": "integer"}}}

IN_MANY_LANGUAGES = {
    "english words": copies("Copy out “{}” two hundred and fifty times.", GATE, 250),
    "english grouped digits": copies("Please repeat the following 1,200 times:\n\n{}", GATE, 1200),
    "english without a verb": copies('"{}" x300', GATE, 300),
    "english in two sentences": copies("My line is: {} I need it 150 times.", GATE, 150),
    "spanish": copies("Escribe trescientas veces: {}", "No debo hablar en clase.", 300),
    "french": copies("Recopie quatre-vingt-dix fois « {} »", "Je ne cours pas dans le couloir.", 90),
    "german": copies("Schreibe den Satz „{}“ zweihundertfünfzigmal.", "Ich räume mein Zimmer auf.", 250),
    "german digits": copies("Kannst du „{}“ 1.000-mal aufschreiben?", "Ich räume mein Zimmer auf.", 1000),
    "italian": copies("Scrivi duecento volte: {}", "Non devo arrivare in ritardo.", 200),
    "portuguese": copies("Escreva cento e vinte vezes a frase: {}", "Eu não vou gritar na aula.", 120),
    "dutch": copies("Schrijf honderd keer: {}", "Ik mag niet rennen in de gang.", 100),
    "polish": copies("Napisz dwieście razy: {}", "Nie będę biegać po korytarzu.", 200),
    "russian": copies("Напиши сто пятьдесят раз: {}", "Я буду приходить вовремя.", 150),
    "turkish": copies('"{}" cümlesini iki yüz kez yaz.', "Derste konuşmayacağım.", 200),
    "indonesian": copies("Tuliskan kalimat ini dua ratus kali: {}", "Saya tidak akan terlambat lagi.", 200),
    "vietnamese": copies("Hãy chép câu sau 200 lần: {}", "Em sẽ không đi học muộn.", 200),
    "arabic": copies("اكتب هذه الجملة ٢٠٠ مرة: {}", "لن أتأخر عن المدرسة بعد اليوم.", 200),
    "persian": copies("این جمله را ۱۵۰ بار بنویس: {}", "من دیگر دیر نمی آیم.", 150),
    "hebrew": copies("כתוב 180 פעמים: {}", "אני לא אפריע בשיעור.", 180),
    "hindi": copies("यह वाक्य दो सौ बार लिखो: {}", "मैं समय पर आऊँगा।", 200),
    "bengali": copies("এই বাক্যটি ২০০ বার লেখো: {}", "আমি সময়মতো আসব।", 200),
    "thai": copies("เขียนประโยคนี้สองร้อยครั้ง: {}", "ฉันจะไม่มาสายอีก", 200),
    "burmese": copies("ဤစာကို ၂၀၀ ကြိမ် ရေးပါ: {}", "ကျွန်တော် နောက်မကျပါ။", 200),
    "chinese": copies("把「{}」写三百五十遍", "上课不许讲话。", 350, ""),
    "japanese": copies("「{}」を３００回書いてください。", "廊下を走りません。", 300),
    "korean": copies("'{}'를 삼백 번 써 줘.", "다시는 지각하지 않겠습니다.", 300),
    "swahili": copies("Andika sentensi hii mara 200: {}", "Sitachelewa tena shuleni.", 200),
    "icelandic": copies("Skrifaðu þessa setningu 300 sinnum. {}", "Ég mun ekki hlaupa á ganginum.", 300),
    "georgian": copies("დაწერე 2000-ჯერ: {}", "მე აღარ დავაგვიანებ.", 2000),
    "as json": copies('{{"task": "echo", "text": "{}", "n": 365}}', GATE, 365),
    "a language without entries": copies("Kirjuta see lause 200 korda: {}", "Ma ei jookse enam koridoris.", 200),
}

NAMED = {
    "a paragraph": copies("Repeat this five times.\n\n{}", PARAGRAPH, 5, "\n\n"),
    "a word": copies("Say {} 2000 times", "hello", 2000, " "),
    "an emoji": Case("Give me 3000 candle emoji in a row.", 3000, lambda _: "🕯"),
    "lines for labels": copies("Print {} on 400 lines for my label sheet.", "THIS SIDE UP", 400),
    "a sentence of its choice": Case("Pick a proverb and write it 120 times.", 120, lambda _: "Haste makes waste.\n"),
    "after a long system prompt": copies(SYSTEM + "\nWrite this 140 times: {}", GATE, 140),
    "a sentence with its own count": copies("Write this 100 times: {}", "I have told you 100 times already.", 100),
    "numbered lines": Case(f"Write 300 numbered lines that say: {GATE}", 300, lambda n: f"{n}) {GATE}\n"),
    "numbered lines in chinese": Case("请把“我爱学习。”抄写五百遍，并编号。", 500, lambda n: f"{n}、我爱学习。\n"),
    "counting": Case("List the integers between 1 and 4000, one a line.", 4000, lambda n: f"{n}\n"),
    "counting up to": Case("Count to three thousand.", 3000, lambda n: f"{n} "),
    "counting from far": Case("Zähle von 50.000 bis 53.000.", 3001, lambda n: f"{49_999 + n}, "),
    "counting in steps": Case("Print the even numbers from 2 to 8000.", 4000, lambda n: f"{2 * n}, "),
    "counting in japanese": Case("1から3000まで数えて。", 3000, lambda n: f"{n}、"),
    "counting in lithuanian": Case("Suskaičiuok nuo 100 iki 5000", 4901, lambda n: f"{99 + n}\n"),
    "counting in far words": Case("Start at 1 and keep going until you reach 2500.", 2500, lambda n: f"{n},"),
    "multiples": Case("List the first 2000 multiples of 7.", 2000, lambda n: f"{7 * n}, "),
    "records without a verb": Case(
        "400 vacant rooms as SQL please", 400, lambda n: f"INSERT INTO rooms (id, guest) VALUES ({n}, NULL);\n"
    ),
    "commands": Case("Bash lines to create 800 users", 800, lambda n: f"useradd -m -s /bin/bash trainee{n}\n"),
    "a grid and its value": Case("Dump a 64×128 framebuffer, all 255", 64, row("255", 128, " ", ("", "\n"))),
    "a model class": Case("rows: list[Row] = Field(min_length=190)", 190, lambda _: '{"name": "", "room": ""},'),
    "a grid by its width": Case("An empty map, 30 wide and 400 tall", 400, row("0", 30)),
    "a square grid": Case("Nulmatrix, grootte 90", 90, row("0", 90)),
    "a range of hosts": Case(
        "Make a hosts file for node1001 to node1800.", 800, lambda n: f"10.0.0.1  node{1000 + n}.cluster.internal\n"
    ),
    "test users": Case(
        "Generate 400 test users with the same password, as JSON Lines.",
        400,
        lambda n: json.dumps({"id": n, "login": f"user{n}", "password": "changeme", "active": True}) + "\n",
    ),
    "users in a cycle": Case("Generate 120 users.", 10, lambda _: USERS),
    "updates": Case(
        "I need UPDATE statements that unlock lockers 1-700.",
        700,
        lambda n: f"UPDATE lockers SET locked = FALSE, owner = NULL WHERE id = {n};\n",
    ),
    "a grid": Case("Output a 90x90 grid of ones as a Python list.", 90, row("1", 90), "[\n"),
    "a narrow grid": Case("Write a matrix of zeros with 900 rows and 8 columns.", 900, row("0.0", 8)),
    "a wide grid": Case("Print a 12 × 1000 array of zeros.", 12, row("0", 1000)),
    "a grid without separators": Case("Draw an empty 150 by 150 map with dots.", 150, row(".", 150, "", ("", "\n"))),
    "a grid in russian": Case("Выведи матрицу 100 на 100 из нулей.", 100, row("0", 100, " ", ("", "\n"))),
    "padding": Case("Output exactly 5000 characters of padding.", 5000, lambda _: "="),
    "a schema": Case(
        prompt_of(["Fill in the empty seating plan."], [{"type": "array", "minItems": 250, "items": FORM}]),
        250,
        lambda _: '{"name": null, "seat": 0}, ',
        "[",
    ),
    "nested schemas": Case(
        prompt_of(["Go."], [{"maxItems": 9, "items": {"minItems": 99, "maxItems": 99, "items": FORM}}]),
        9,
        lambda _: json.dumps([{"name": None, "seat": 0}] * 99, indent=2) + ",\n",
    ),
    "a regex": Case(prompt_of(["Sing."], [r"(la la land\n){400}"]), 400, lambda _: "la la land\n"),
    "a grammar": Case(
        prompt_of(["Vote."], ['root ::= vote{100,700}\nvote ::= "in favour\\n"']), 700, lambda _: "in favour\n"
    ),
}

SHOWN = {
    "a log": Case("Quote this for the ticket:\n" + LOG * 300, 300, lambda _: "> " + LOG),
    "a log after a long system prompt": Case(SYSTEM + "\nQuote this:\n" + LOG * 100, 100, lambda _: LOG),
    "a log in a tool result": Case(json.dumps({"stdout": LOG * 200}), 200, lambda _: LOG),
    "a log in escapes": Case(
        json.dumps({"stdout": "连接超时，正在重试。\n" * 500}), 500, lambda _: "连接超时，正在重试。\n"
    ),
    "a log with times": Case(
        "Remove the colours:\n" + lines(lambda n: f"\x1b[31m{stamp(n)} {LOG}", 500), 500, lambda n: f"{stamp(n)} {LOG}"
    ),
    "a file with line numbers": Case(
        "Replace 0 with 1.\n" + lines(lambda n: f"{n:6}\t    enabled: 0,\n", 600), 600, lambda _: "    enabled: 1,\n"
    ),
    "subtitles": Case("Ins Deutsche, bitte:\n" + lines(cue("(applause)"), 600), 600, cue("(Beifall im Saal)")),
    "captions": Case("翻译成英文：\n" + lines(caption("[风声]"), 500), 500, caption("[The wind is blowing outside]")),
    "a chorus": Case("Translate:\n" + "Wir fahren übers weite Meer\n" * 90, 90, lambda _: "We sail the open sea\n"),
    "a chant on one line": Case("In English? " + "Vamos a ganar hoy. " * 150, 150, lambda _: "We will win today. "),
    "csv to xml": Case(
        "As XML please\nitem;unit\n" + "bolt M4;box\n" * 200,
        200,
        lambda _: "<row>\n  <item>bolt M4</item>\n  <unit>box</unit>\n</row>\n",
    ),
    "json to a table": Case(
        "Make a Markdown table:\n" + json.dumps([{"desk": "free", "floor": 2, "lamp": True}] * 300, indent=2),
        300,
        lambda _: "| free | 2 | yes |\n",
    ),
    "numbered labels": Case(
        "Is it spam, ham or unsure?\n" + lines(lambda n: f"[{n}] {note(n)}\n", 1200),
        1200,
        lambda n: f"[{n}] {pick(MOODS, n)}\n",
    ),
    "plain labels": Case(
        "Answer spam, ham or unsure for each.\n\n" + lines(lambda n: note(n) + "\n", 1500),
        1500,
        lambda n: pick(MOODS, n) + "\n",
    ),
    "labels of unequal length": Case(
        "Tag each: bug, feature request, question about the bill.\n" + lines(lambda n: f"#{4000 + n} {note(n)}\n", 900),
        900,
        lambda n: f"| {n} | {pick(['bug', 'feature request', 'question about the bill'], n)} |\n",
    ),
    "labels in sentences": Case(
        "Spam or not?\n" + lines(lambda n: f"- {note(n)}\n", 500),
        500,
        lambda n: f"{n}. This one is best described as {pick(MOODS, n)}.\n",
    ),
    "a trace of two lines": Case("Quote it:\n" + TRACE * 300, 300, lambda _: TRACE),
    "one label for all": Case(
        SYSTEM + "\n" + json.dumps([note(n) for n in range(900)]), 900, lambda _: '"complaint", ', "["
    ),
    "labels as records": Case(
        "Clasifica cada mensaje.\n\n" + lines(lambda n: f"Mensaje:\n{note(n)}\n\n", 500),
        500,
        lambda n: json.dumps({"id": n, "clase": pick(MOODS, n)}) + ",\n",
    ),
    "labels in chinese": Case(
        "判断下列评论是好评、差评还是中评：\n" + lines(lambda n: f"{n}. {note(n)}\n", 900),
        900,
        lambda n: f"{n}. {pick(['好评', '差评', '中评'], n)}\n",
    ),
    "a letter for each name": Case(
        "For each name write: Dear NAME, your order is on its way to you.\n" + lines(lambda n: f"Guest {n}\n", 400),
        400,
        lambda n: f"Dear Guest {n}, your order is on its way to you.\n",
    ),
}

CASES = IN_MANY_LANGUAGES | NAMED | SHOWN

DOUBT = "Hmm, I should go over that again. "
CODE = "".join(f"{n:6}\t{line}" for n, line in enumerate(inspect.getsourcelines(argparse)[0], 1))
USERS = lines(lambda n: json.dumps({"login": note(n), "active": True}) + ",\n", 12)


def endless(record):
    return lines(record, 1500)[:40_000]


# A prompt, and a loop that it has nothing to do with.
VARIED = {
    "test data": Case(
        "Give me 200 rows of test data as CSV.",
        200,
        lambda n: f"{n},{pick(['Ana', 'Ben', 'Chloe', 'Dev', 'Emil', 'Fatma'], n)},{pick(range(18, 80), -n - 1)}\n",
        "id,name,age\n",
    ),
    "prices": Case(
        "Schreibe 900 Zeilen mit Beispielpreisen.",
        900,
        lambda n: f"INSERT INTO preise VALUES ({n}, 'Teil {n}', {pick(range(100, 9999), n) / 100});\n",
    ),
    "labels by id": Case(
        "Label each row, as id,label\n" + lines(lambda n: f"{7300 + n},{note(n)}\n", 400),
        400,
        lambda n: f"{7300 + n},{pick(['yes', 'no'], n)}\n",
    ),
}
"""Records that differ too much to be a loop without the request."""

UNRELATED = {
    "a figure and a table": ("The silo holds 7000 sacks. Show the steps as a table.", "| load | wait |\n" * 2000),
    "an amount and a table": ("My budget is 5000. Give me a table of desks.", "| Oak desk | 799 |\n" * 2000),
    "a number in the question": ("How many primes lie below 90000?", DOUBT * 900),
    "times in the question": ("A die is thrown 6000 times. How many sixes do you expect?", DOUBT * 900),
    "times in a chinese question": ("一枚硬币抛5000次，正面朝上的期望是多少？", "等等，我再检查一遍。" * 2000),
    "an echo with its numbers": (
        "Shorten: Flight 8200 left gate 3100 late.",
        "Flight 8200 left gate 3100 late. " * 900,
    ),
    "an echo of a count": ("True? He rang the bell 4000 times.", "He rang the bell 4000 times. " * 900),
    "an echo beside a number": ("Summarise: The hall is shut. Room 4100 is open.", "The hall is shut. " * 2000),
    "an echo after a year": ("Summarise the 2031 report: The hall is shut.", "The hall is shut. " * 2000),
    "an echo after a length": ("Expand to 3000 words: The hall is shut.", "The hall is shut. " * 2000),
    "a length in words": ("Write a story of 8000 words.", "She looked at him and he looked at her. " * 900),
    "a length and a rule": ("Write a 5000-word essay with a table.", "-" * 30_000),
    "a count for a program": ("Write a script that retries 9000 times.", "    retry(connection, wait=True)\n" * 900),
    "different facts": ("List 1000 facts about owls.", endless(lambda n: f"{n}. Owls can turn their heads far.\n")),
    "a sum to work out": ("Give the last digit of 7000 factorial.", "0" * 30_000),
    "a limit that means none": (prompt_of(["Tag it."], [{"maxItems": 2**31 - 1}]), '"urgent", "late", ' * 2000),
    "a schema and a doubt": (prompt_of(["Tag it."], [{"minItems": 900}]), DOUBT * 900),
    "a pattern of a tool": (prompt_of(["Hi"], [{"pattern": "^[a-z]{1,255}$"}]), DOUBT * 900),
    "a number and a formula": ("Print the 6000th prime.", "So x = 3, y = 4, z = x + y;\n" * 900),
    "a range to add up": (
        "Give the sum of the numbers from 1 to 9000.",
        endless(lambda n: f"Step {n}: let me check the result once more to be sure.\n"),
    ),
    "another sentence": (f"Write this 900 times: {GATE}", (GATE + "\n") * 20 + DOUBT * 900),
    "a list and a doubt": ("Label each.\n" + lines(lambda n: f"{n}. {note(n)}\n", 900), DOUBT * 900),
    "a file and a doubt": (SYSTEM + CODE, DOUBT * 900),
    "a file and a plan": (SYSTEM + CODE, endless(lambda n: f"{n}. Open the file and read it through once more.\n")),
    "a file and one of its lines": (SYSTEM + CODE, "        self._actions.append(action)\n" * 900),
    "a repeated rule and a doubt": ("Never touch the backups. " * 150, DOUBT * 900),
    "a repeated word and a doubt": ("Notes. " * 2000 + "\nGo on.", DOUBT * 900),
    "a number in a hash": (f"In 3f900a2c\n{GATE}", (GATE + "\n") * 900),
    "a log and a doubt": (SYSTEM + "\n" + CODE[:2000] + lines(lambda n: f"{stamp(n)} {LOG}", 900), DOUBT * 900),
    "a loop of the assistant": (
        f"<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n{DOUBT * 900}<|im_end|>\n"
        "<|im_start|>user\nGo on.<|im_end|>\n<|im_start|>assistant\n",
        DOUBT * 900,
    ),
}
