import random

import pytest

from spinguard import Config, GuardPool, StreamGuard, Vocabulary
from support.reference import run_of, verdict
from support.shapes import Writer

NO_SPIN = Config.preset("pi-no-spin")
REPETITION_GUARD = Config.preset("pi-repetition-guard")


@pytest.mark.parametrize(
    ("text", "run"),
    [
        ("A" * 28, (0, 28, 4)),
        ("A" * 27, None),
        ("the" * 14, (0, 42, 6)),
        ("-" * 80, (0, 28, 4)),
        (" \n\t" * 5000, None),
        ("─" * 5000, None),
        ("─.." * 5000, None),
        ("─ " * 14, (0, 28, 4)),
        (Writer().prose(400)[:300] * 7, (0, 2100, 300)),
        (Writer().prose(400)[:301] * 20, None),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_pi_no_spin(text, run):
    assert run_of(verdict(text, NO_SPIN)) == run


def test_a_preset_takes_overrides():
    assert verdict("A" * 99, Config.preset("pi-no-spin", min_repeats=15)).end == 60


@pytest.mark.parametrize(
    ("text", "run"),
    [("-" * 60, (0, 60, 30)), ("-" * 59, None), (Writer().prose(3000)[:2500] * 2, (0, 5000, 2500))],
    ids=["60 dashes", "59 dashes", "long unit"],
)
def test_pi_repetition_guard_fires_on_two_copies(text, run):
    assert run_of(verdict(text, REPETITION_GUARD)) == run


def near_duplicates(count, line="Now I am going to look at the configuration file once more, take {}.\n"):
    return "".join(line.format(n) for n in range(count))


@pytest.mark.parametrize(
    "line",
    [
        "Now I am going to look at the configuration file once more, take {}.\n",
        "我现在再去仔细检查一下这个配置文件里面的所有内容{}。",
    ],
)
def test_pi_repetition_guard_fires_on_the_tenth_near_duplicate(line):
    assert verdict(near_duplicates(9, line), REPETITION_GUARD) is None
    hit = verdict(near_duplicates(30, line), REPETITION_GUARD)
    assert (hit.kind, hit.end) == ("variation", len(near_duplicates(10, line)))


def test_pi_repetition_guard_needs_nine_in_ten_of_the_latest_twenty():
    w = Writer()
    opening = "".join(w.sentence(6) for _ in range(40))
    assert verdict(opening + near_duplicates(18), REPETITION_GUARD) is None
    assert verdict(opening + near_duplicates(19), REPETITION_GUARD).kind == "variation"


def test_pi_repetition_guard_leaves_long_segments_out():
    w = Writer()
    assert verdict(near_duplicates(40, w.words(25) + " {}.\n"), REPETITION_GUARD) is None
    among_long = "".join(near_duplicates(1) + w.sentence(40) for _ in range(10))
    assert verdict(among_long, REPETITION_GUARD).kind == "variation"


def vllm_stop(ids, max_pattern_size, min_pattern_size, min_count):
    for end in range(1, len(ids) + 1):
        for size in range(min_pattern_size or 1, max_pattern_size + 1):
            if size * min_count <= end and ids[end - size * min_count : end] == ids[end - size : end] * min_count:
                return end
    return None


@pytest.mark.parametrize("seed", range(200))
def test_vllm_rule_fires_on_the_same_token(seed):
    rng = random.Random(seed)
    most = rng.randint(0, 12)
    params = (most, rng.randint(0, most), rng.randint(2, 5))
    ids = rng.choices([7, 7 + 2**16, 7 + 2**30][: rng.randint(2, 3)], k=300)
    guard = StreamGuard(Config.vllm(*params))
    assert next((n for n, token in enumerate(ids, 1) if guard.feed_token(token)), None) == vllm_stop(ids, *params)


def test_vllm_rule_counts_tokens_even_with_a_vocabulary():
    config, vocabulary = Config.vllm(20, min_count=3), Vocabulary([b"www", b"."])
    assert StreamGuard(config, vocabulary).feed_tokens([0, 1]) is None
    pool = GuardPool(vocabulary=vocabulary)
    slot = pool.open(config)
    assert [len(pool.feed_tokens([slot], [0])) for _ in range(3)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [
        ((-1,), ValueError, "max_pattern_size"),
        ((4, 5, 2), ValueError, "min_pattern_size"),
        ((4, -1, 2), ValueError, "min_pattern_size"),
        ((4, 0, 1), ValueError, "min_count"),
        ((4, 0, 2.0), TypeError, "min_count"),
    ],
)
def test_vllm_rule_refuses_what_vllm_refuses(arguments, error, name):
    with pytest.raises(error, match=name):
        Config.vllm(*arguments)
