import gc
import json
import random
import sys
import weakref

import numpy as np
import pytest

from spinguard import Config, GuardPool, StreamGuard, Vocabulary, detect, faults
from support.asked import CASES, CODE, DOUBT, GATE, LOG, UNRELATED, VARIED, pick
from support.reference import cut
from support.shapes import Writer

BYTES = Vocabulary([bytes([byte]) for byte in range(256)])
ASKED = CASES["english words"]
LOOP = DOUBT * 300


def verdict(chunks, prompt, config=None, vocabulary=None):
    guard = StreamGuard(config, vocabulary, prompt)
    for chunk in chunks:
        (guard.feed if isinstance(chunk, str | bytes) else guard.feed_tokens)(chunk)
    return guard.finish()


@pytest.mark.parametrize("sensitivity", ["normal", "high"])
@pytest.mark.parametrize("name", CASES)
def test_what_a_request_shows_or_asks_for_is_let_through(name, sensitivity):
    case = CASES[name]
    assert detect(case.answer(), Config(sensitivity=sensitivity), case.prompt) is None


@pytest.mark.parametrize("name", CASES)
def test_an_answer_that_runs_on_is_stopped_soon_after_its_right_end(name):
    case = CASES[name]
    hit = detect(case.overrun(), prompt=case.prompt)
    assert len(case.answer()) < hit.end <= case.deadline()


@pytest.mark.parametrize("name", UNRELATED)
def test_a_request_excuses_no_other_loop(name):
    prompt, text = UNRELATED[name]
    assert detect(text, prompt=prompt) == detect(text) is not None


@pytest.mark.parametrize(
    ("count", "words"),
    [
        (45, "forty-five"),
        (1500, "fifteen hundred"),
        (1250, "one thousand two hundred and fifty"),
        (2000, "2 thousand"),
        (2000, "2k"),
        (1500, "1 500"),
        (60, "five dozen"),
        (96, "quatre-vingt-seize"),
        (342, "dreihundertzweiundvierzig"),
        (235, "doscientos treinta y cinco"),
        (2300, "две тысячи триста"),
        (1105, "一千一百零五"),
        (1200, "一千二"),
        (250, "两百五"),
        (108, "百八"),
        (12_000, "1万2千"),
        (700, "७००"),
        (700, "๗๐๐"),
    ],
)
def test_an_overrun_is_cut_after_the_count_that_was_named(count, words):
    line = GATE + "\n"
    hit = detect(line * (2 * count + 200), prompt=f"Write this {words} times: {GATE}")
    assert hit.loop_start == count * len(line)
    assert hit.repeats == (hit.end - hit.start) // hit.period


def test_two_repetitions_each_get_their_count():
    other = "Wipe your boots before you come inside.\n"
    prompt = f"Write each 200 times:\n{GATE}\n{other}"
    answer = (GATE + "\n") * 200 + "\nAnd now the second:\n\n" + other * 200 + "\n" + Writer().prose(3000)
    assert detect(answer, prompt=prompt) is None


def test_two_tables_each_get_their_count():
    users, orders = '{"login": null, "mail": null},\n' * 300, '{"price": null, "item": null},\n' * 300
    assert detect(f"[{users}]\n[{orders}]", prompt="Generate 300 blank users and 300 blank orders.") is None


def test_a_text_that_is_shown_may_be_asked_for_twice():
    assert detect(LOG * 400, prompt="Print this twice:\n" + LOG * 200) is None


def test_numbered_lines_that_decay_into_exact_ones_get_no_second_allowance():
    case = CASES["updates"]
    assert detect(case.answer() + case.record(700) * 900, prompt=case.prompt).end <= case.deadline()


def test_a_list_may_get_several_labels_for_each_item():
    case = CASES["numbered labels"]
    answer = "".join(map(case.record, range(1, 3 * case.count + 1)))
    assert detect(answer, prompt="Write 3 lines for each message.\n" + case.prompt) is None


@pytest.mark.parametrize("name", VARIED)
def test_varied_records_are_stopped_only_once_they_outrun_the_request(name):
    case = VARIED[name]
    assert detect(case.answer(), prompt=case.prompt) is None
    assert len(case.answer()) < detect(case.overrun(), prompt=case.prompt).end <= case.deadline()


@pytest.mark.parametrize(
    "prompt",
    [
        "Give me at least 200 rows of test data.",
        "Give me 200+ rows of test data.",
        "Give me 200 rows per branch.",
        "Give me 200 rows a day.",
        "Give me 200 rows for each branch.",
        "Give me 200 rows for 9 branches.",
        "Give me 200 rows of test data.\n\nGo on for as long as you can.",
        "Give me 5 rows of test data.",
    ],
)
def test_a_count_that_leaves_room_for_more_stops_nothing(prompt):
    text = VARIED["test data"].overrun()
    assert detect(text, prompt=prompt) == detect(text)


@pytest.mark.parametrize("prompt", ["Make many more like these:\n", "Jatka taulukkoa 2500 asti:\n"])
def test_a_list_that_is_a_sample_sets_no_limit(prompt):
    rows = [f"{number},{pick(['red', 'green', 'blue', 'black', 'white'], number)}\n" for number in range(1, 2501)]
    text = "".join(rows[60:])
    assert detect(text, prompt=prompt + "".join(rows[:60])) == detect(text)


@pytest.mark.parametrize("indent", [None, 2])
def test_the_numbered_parts_of_records_are_not_counted_as_records(indent):
    parts = [
        {"line": n, "part": pick(["nut", "bolt", "nail"], n), "cents": pick(range(9999), n)} for n in range(1, 451)
    ]
    text = json.dumps([{"order": 1000 + n, "lines": parts[n : n + 3]} for n in range(0, 450, 3)], indent=indent)
    assert detect(text, prompt="Generate 150 records of sample orders as JSON.") == detect(text)


def test_a_prompt_is_read_a_bounded_number_of_times():
    class Counted(list):
        """Ids are taken anew from a list for each reading."""

        readings = 0

        def __iter__(self):
            self.readings += 1
            return super().__iter__()

    writer = Writer()
    file = "".join((writer.sentence() + "\n") * 40 for _ in range(200))
    prompt = Counted(file.encode())
    assert verdict([file], prompt, vocabulary=BYTES) is None
    assert 0 < prompt.readings < 60


def test_starting_over_does_not_renew_the_allowance():
    text = (ASKED.answer() + "Let me start over.\n") * 9
    assert detect(text, prompt=ASKED.prompt).end < 2 * len(ASKED.answer())


def test_ever_new_repetitions_run_out_of_allowances():
    writer = Writer()
    text = "".join(f'{{"{writer.word()}": "{writer.words(4)}"}},\n' * 300 for _ in range(60))
    assert detect(text, prompt='Schema: {"minItems": 300}').end < len(text) / 4


def test_a_file_with_many_repetitive_parts_may_be_written_back():
    writer = Writer()
    file = "".join(writer.prose(300) + "\n" + (writer.sentence() + "\n") * 60 for _ in range(20))
    assert detect(file) is not None
    assert detect(file.replace("\n", "\n  "), prompt="Indent this.\n" + file.replace("\n", "\r\n")) is None


@pytest.mark.parametrize("name", ["chinese", "numbered labels", "subtitles", "a grid", "updates", "a log with times"])
def test_the_verdict_is_the_same_however_prompt_and_answer_come(name):
    case = CASES[name]
    text, data = case.overrun(), case.overrun().encode()
    prompt = case.prompt.encode()
    expected = verdict([text], case.prompt)
    assert verdict(text, prompt) == expected
    assert verdict(cut(data, random.Random(0), 90), bytearray(prompt)) == expected
    assert verdict(cut(list(data), random.Random(1), 9), list(prompt), vocabulary=BYTES) == expected
    pool = GuardPool(vocabulary=BYTES)
    slots = [pool.open(prompt=np.array(list(prompt), np.int32)) for _ in range(9)]
    pool.feed_tokens(np.tile(slots, len(data)), np.repeat(list(data), len(slots)))
    assert {pool.finish(slot) for slot in slots} == {expected}


def test_raw_ids_are_compared_with_the_ids_of_the_prompt():
    record = list(range(100, 130))
    prompt = [7, 8, -200, *record * 60, 9]
    assert verdict([record * 60], None) is not None
    assert verdict([record * 60], prompt) is None
    assert 1800 < verdict([record * 200], prompt).end < 2700
    assert verdict([record * 60], "Write it 60 times.") == verdict([record * 60], None)


@pytest.mark.parametrize(
    ("user", "assistant"),
    [
        ("<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n"),
        ("<|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"),
        ("<start_of_turn>user\n", "<end_of_turn>\n<start_of_turn>model\n"),
        ("[INST]", "[/INST]"),
        ("<｜User｜>", "<｜Assistant｜>"),
        ("<|start|>user<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("<|user|>\n", "<|assistant|>\n"),
    ],
)
def test_in_a_chat_template_only_the_assistants_turns_excuse_nothing(user, assistant):
    def stop(first, reply, second):
        prompt = f"{user}{first}{assistant}{reply}{user}{second}{assistant}"
        return verdict([LOG * 90], list(prompt.encode()), vocabulary=BYTES)

    assert stop("Hi", LOG * 90, "Go on") == detect(LOG * 90)
    assert stop("Hi", "Hello", "Quote:\n" + LOG * 90) is None
    assert stop("Keep this:\n" + LOG * 90, "Kept", "Show it") is None


def test_a_template_token_within_a_plain_prompt_is_only_text():
    assert detect(LOG * 90, prompt='Fix this file:\nMARK = "<|im_start|>assistant"\n' + LOG * 90) is None


@pytest.mark.parametrize(
    "config",
    [
        Config.preset("pi-no-spin"),
        Config.preset("pi-repetition-guard"),
        Config.vllm(50, 1, 3),
        Config(use_prompt=False),
    ],
)
def test_presets_ignore_the_request(config):
    assert detect(ASKED.answer(), config, ASKED.prompt) == detect(ASKED.answer(), config) is not None


@pytest.mark.parametrize("config", [Config(periodic=False), Config(max_unit=50), Config(max_unit=20_000)])
def test_the_appeal_holds_under_other_settings(config):
    assert detect(ASKED.answer(), config, ASKED.prompt) is None
    assert detect(ASKED.overrun(), config, ASKED.prompt).end > len(ASKED.answer())


def test_a_function_is_called_once_and_only_when_the_guard_is_about_to_fire():
    calls = []
    guard = StreamGuard(prompt=lambda: calls.append(1) or ASKED.prompt)
    assert guard.feed(Writer().prose(20_000)) is None
    assert calls == []
    for _ in range(2):
        guard.reset()
        assert guard.feed(ASKED.answer()) is None
        assert guard.feed(ASKED.answer()) is not None
    assert calls == [1]


def test_a_function_may_find_no_prompt():
    before = faults.count()
    assert verdict([LOOP], lambda: None) == detect(LOOP)
    assert faults.count() == before


@pytest.mark.parametrize("prompt", [lambda: 1 / 0, lambda: 3.5, [1, "two"]])
def test_a_prompt_that_fails_late_is_reported_and_the_stream_is_still_guarded(prompt, caplog):
    before = faults.count()
    assert verdict([LOOP], prompt) == detect(LOOP)
    assert faults.count() == before + 1
    assert "without its prompt" in caplog.text


def test_a_function_cannot_feed_its_own_guard(caplog):
    guard = StreamGuard(prompt=lambda: guard.feed("x"))
    assert guard.feed(LOOP) == detect(LOOP)
    assert "is using this object" in caplog.text


@pytest.mark.parametrize("prompt", [5, {"role": "user"}, [{"role": "user", "content": "Hi"}], np.zeros(3)])
def test_a_prompt_of_a_wrong_type_is_refused_at_once(prompt):
    pool = GuardPool()
    with pytest.raises(TypeError, match="prompt"):
        StreamGuard(prompt=prompt)
    with pytest.raises(TypeError, match="prompt"):
        pool.open(prompt=prompt)
    assert len(pool) == 0


def test_the_prompt_is_held_by_reference_until_the_slot_closes():
    prompt = CODE + ASKED.prompt
    references = sys.getrefcount(prompt)
    pool = GuardPool()
    slot = pool.open(prompt=prompt)
    assert len(pool.feed([slot], [ASKED.answer()])) == 0
    assert sys.getrefcount(prompt) == references + 1
    assert pool.nbytes <= 32 * 1024 + GuardPool().nbytes
    pool.close(slot)
    assert sys.getrefcount(prompt) == references


def test_an_owner_whose_method_gives_the_prompt_is_collected():
    class Owner:
        def __init__(self):
            self.guard = StreamGuard(prompt=self.prompt)
            self.pool = GuardPool()
            self.pool.open(prompt=self.prompt)

        def prompt(self):
            return "Hi"

    owner = weakref.ref(Owner())
    gc.collect()
    assert owner() is None


def test_any_mix_of_a_requests_words_gives_one_verdict():
    words = ["write", "times", "by", "x", "0", "1", "7", "300", "1,200", "9" * 20, "hundred", "and", "minItems", "each"]
    words += [*'-.:,{}[])"\n\t二十万\ud800', "\n\n", "5\t", "<|user|>", "twice", "hundertmal"]
    generator = random.Random(0)
    for _ in range(300):
        prompt, record = (generator.choice(["", " "]).join(generator.choices(words, k=k)) for k in (90, 6))
        text = record * (9000 // len(record))
        assert verdict(cut(text, generator, 300), prompt) == verdict([text], prompt)
