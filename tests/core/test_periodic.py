import itertools
import random

import pytest

from spinguard import Config, StreamGuard
from support.reference import FUZZY_OFF, cut, first_run, plain, run_of, verdict
from support.shapes import Writer

pytestmark = pytest.mark.usefixtures("vector_path")


@pytest.mark.parametrize(("alphabet", "length"), [("ab", 12), ("ab ", 8)])
@pytest.mark.parametrize(
    "config",
    [plain(), plain(min_unit=2, max_unit=3), plain(min_repeats=3), plain(ignore_blank=True, ignore_chars="a")],
    ids=repr,
)
def test_every_short_string_matches_the_reference(alphabet, length, config):
    for letters in itertools.product(alphabet, repeat=length):
        text = "".join(letters)
        assert run_of(verdict(text, config)) == first_run(text, config), text


def near_misses(rng, alphabet, config):
    """Runs that break off around the length at which they fire."""
    text = ""
    while len(text) < 2500:
        unit = "".join(rng.choices(alphabet, k=rng.randint(1, config.max_unit + 2)))
        text += (unit * 99)[: len(unit) * config.min_repeats - rng.choice([0, 1, 1, 1, 2, 9, 30, 30])]
        text += rng.choice(alphabet)
    return text


@pytest.mark.parametrize("alphabet", ["ab", "abc de", "a\0\ud800\udc00", "aš\u6100\U00010061\U00020061"], ids=ascii)
@pytest.mark.parametrize("seed", range(12))
def test_random_streams_fire_in_the_chunk_that_completes_the_run(alphabet, seed):
    rng = random.Random(seed)
    config = plain(min_unit=rng.randint(1, 12), max_unit=rng.choice([12, 40, 130]), min_repeats=rng.choice([3, 7, 30]))
    text = near_misses(rng, alphabet, config)
    expected = first_run(text, config)
    guard, read = StreamGuard(config), 0
    for chunk in cut(text, rng):
        read += len(chunk)
        assert run_of(guard.feed(chunk)) == (expected if expected and expected[1] <= read else None)


@pytest.mark.parametrize("period", [1, 127, 128, 129, 2049, 4095, 4096])
@pytest.mark.parametrize("opening", [0, 4671, 20_001])
def test_a_run_much_longer_than_the_ring_keeps_its_start(period, opening):
    w = Writer("han")
    unit = "".join(w.rng.choices(w.letters, k=period))
    text = "".join(w.rng.choices("abcdefghij", k=opening)) + unit * 50
    hit = verdict(text, plain(min_repeats=40))
    assert (hit.start, hit.end, hit.period, hit.repeats) == (opening, opening + 40 * period, period, 40)
    assert hit.unit == unit[:200]


def test_a_unit_longer_than_max_unit_is_not_periodic():
    unit = Writer().prose(5000)[:4097]
    assert verdict(unit * 4, Config(**FUZZY_OFF)) is None
    assert verdict(unit * 4, Config(max_unit=4097, **FUZZY_OFF)).period == 4097


def test_one_period_out_of_a_floods_thousands_can_survive_it():
    text = "a" * 3000 + "b" + ("a" * 1000 + "b") * 9
    assert run_of(verdict(text, plain(min_unit=1001, min_repeats=8))) == (2000, 2000 + 8 * 1001, 1001)


def test_symbols_with_one_fingerprint_are_told_apart():
    rng = random.Random(0)
    text = "".join(chr(0x101 * rng.randrange(1, 200)) for _ in range(20_000))
    assert verdict(text, plain(min_unit=4)) is None


@pytest.mark.parametrize(
    ("unit", "length"),
    [
        ("I will check it once more. ", 920),
        ("冬天要少施肥，多浇水。", 920),
        ("12 * 34 + 56 = 464, ", 920),
        (Writer().prose(700)[:600], 1325),
        (" garden", 1800),
        ("-", 1800),
        ("Working... ", 3400),
        ("[0, 1, 0, 0, 1, 1, 0, 1, 1, 1],\n", 3200),
        (f"{[0] * 60},\n", 12_000),
        ('{"sku": "GC-25", "name": "Gift card", "price": 25.0}, ', 4500),
        ('{\\"total\\": null},\\n', 4500),
        ("<tr><td></td><td><input type=text></td></tr>", 4500),
        ("| Gift card | 1 | 25.00 |\n", 4500),
        ("GC-25,Gift card,1,25.00\n", 4500),
        ("{'total': None}, ", 4500),
        ("Bloom, bloom, bloom,\n", 920),
        ("The storm's a storm, it's a storm, it's a storm.\n\n", 920),
        ("red, green, blue, ", 920),
        ("A=1, B=2, C=3, D=4, E=5\n", 920),
        ("\\frac{a}{b}, \\frac{c}{d}\n", 920),
        ("#include <stdio.h>\n", 920),
        ('He said "no more" and went back inside again. ', 920),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_the_less_a_unit_says_the_longer_it_may_run(unit, length):
    hit = verdict(unit * (13_000 // len(unit)), Config(**FUZZY_OFF))
    assert (hit.start, hit.end, hit.period) == (0, length, len(unit))


@pytest.mark.parametrize(
    ("unit", "low", "high"),
    [
        ("I will check it once more. ", 1800, 400),
        (Writer().prose(800)[:700], 1850, 1420),
        (" garden", 3000, 600),
        ("Working... ", 4000, 600),
        (f"{[0] * 60},\n", 16_000, 8000),
        ('{"total": null}, ', 8000, 1500),
    ],
    ids=["sentence", "paragraph", "word", "filler", "long row", "record"],
)
def test_sensitivity_moves_every_required_length(unit, low, high):
    ends = [verdict(unit * 2000, Config(sensitivity=level, **FUZZY_OFF)).end for level in ("low", "high")]
    assert ends == [low, high]


@pytest.mark.parametrize(
    ("unit", "lengths"),
    [
        (list(range(20)), [700, 400, 150]),
        (list(range(300)), [750, 650, 610]),
        ([7], [1500, 900, 400]),
        ([1, 2] * 99 + [3], [16_000, 12_000, 8000]),
    ],
    ids=["sentence", "paragraph", "word", "long row"],
)
def test_raw_ids_have_required_lengths_of_their_own(unit, lengths):
    guards = [StreamGuard(Config(sensitivity=level, **FUZZY_OFF)) for level in ("low", "normal", "high")]
    assert [guard.feed_tokens(unit * (17_000 // len(unit))).end for guard in guards] == lengths


@pytest.mark.parametrize("unit", ["I will check it once more. ", "-", "Working... ", '{"total": null}, '])
def test_max_span_caps_every_required_length(unit):
    assert verdict(unit * 999, Config(max_span=750)).end == 750


def test_min_span_scales_every_required_length():
    config = Config(min_span=92, **FUZZY_OFF)
    assert verdict("I will check it once more. " * 99, config).end == 92
    assert verdict("-" * 999, config).end == 180


SENTENCE = "I will check it once more. "


def required_after(opening, unit=SENTENCE, **fields):
    """The run that fires after so many symbols that do not repeat."""
    rng, guard = random.Random(0), StreamGuard(Config(**FUZZY_OFF, **fields))
    if isinstance(unit, str):
        hit = guard.feed("".join(rng.choices("ABCDEFGH", k=opening)) + unit * (17_000 // len(unit)))
    else:
        hit = guard.feed_tokens(rng.choices(range(1000, 9000), k=opening) + unit * (17_000 // len(unit)))
    assert hit.start == opening
    return hit.end - hit.start


@pytest.mark.parametrize(
    ("opening", "length"), [(9200, 920), (9210, 921), (20_000, 2000), (30_000, 3000), (200_000, 3000)]
)
def test_a_late_run_must_be_a_tenth_of_what_came_before(opening, length):
    assert required_after(opening) == length


def test_a_short_stumble_deep_in_a_long_answer_passes():
    w = Writer()
    assert verdict(w.prose(25_000) + SENTENCE * 70 + w.prose(2000)) is None
    assert verdict(w.prose(2500) + SENTENCE * 70 + w.prose(2000)).kind == "periodic"


@pytest.mark.parametrize(
    ("unit", "lengths"), [(SENTENCE, [4500, 3000, 400]), (list(range(20)), [1500, 1000, 150])], ids=["text", "ids"]
)
def test_each_level_has_its_longest_wait_for_a_late_run(unit, lengths):
    assert [required_after(60_000, unit, sensitivity=level) for level in ("low", "normal", "high")] == lengths


def test_a_span_in_the_config_holds_however_late_the_run():
    assert required_after(60_000, min_span=920) == 920
    assert required_after(60_000, max_span=1200) == 1200


@pytest.mark.parametrize(
    ("unit", "length"),
    [
        ("abcdefghijklmno ", 1800),
        ("abcdefghijklmnop ", 920),
        ("一二三四五六七八", 1800),
        ("一二三四五六七八九", 920),
        ('"abcdefghijklmnopqrstuvwxyz" r, ', 4500),
        ('"abcdefghijklmnopqrstuvwxyz" rs, ', 920),
    ],
    ids=ascii,
)
def test_the_widest_word_and_the_sparsest_record(unit, length):
    assert required_after(0, unit) == length


@pytest.mark.parametrize(("period", "few"), [(24, 8), (48, 12), (100, 16)])
def test_a_unit_of_few_raw_ids_stands_for_one_without_words(period, few):
    def unit(different):
        return [*range(different), *[0] * (period - different)]

    assert [required_after(0, unit(few)), required_after(0, unit(few + 1))] == [100 * period, 400]


@pytest.mark.parametrize("copies", [100, 130, 170])
def test_a_run_that_was_excused_is_looked_at_again_every_256_symbols(copies):
    hit = StreamGuard(Config(**FUZZY_OFF), prompt=f"Write this {copies} times: {SENTENCE}").feed(SENTENCE * 999)
    assert hit.end > copies * len(SENTENCE)
    assert (hit.end - 920) % 256 == 0
