import random

import numpy as np
import pytest

from spinguard import GuardPool, Vocabulary
from support.reference import cut, plain, verdict
from support.shapes import HEALTHY, LOOPS, Writer, take


@pytest.mark.parametrize("form", ["ids", "text"])
def test_a_pool_gives_each_stream_its_own_verdict_and_reports_it_once(form):
    rng = random.Random(0)
    generators = [*LOOPS.values(), *(generate for largest, generate in HEALTHY.values() if largest > 20_000)]
    texts = [take(generate(Writer(rng.choice(["latin", "kana"]))), 16_000) for generate in generators]
    pieces, streams = [], []
    for text in texts:
        own = list(cut(text.encode(), rng, 16))
        streams.append(range(len(pieces), len(pieces) + len(own)))
        pieces += own
    pool = GuardPool(vocabulary=Vocabulary(pieces))
    slots = [pool.open() for _ in texts]
    turns = [number for number, ids in enumerate(streams) for _ in ids]
    rng.shuffle(turns)
    readers = [iter(ids) for ids in streams]
    fired = []
    for batch in cut(turns, rng, 3000):
        batch_slots = np.array([slots[number] for number in batch], dtype=np.int64)
        ids = np.array([next(readers[number]) for number in batch], dtype=np.int32)
        now = pool.feed_tokens(batch_slots, ids) if form == "ids" else pool.feed(batch_slots, [pieces[i] for i in ids])
        assert now.dtype == np.int64
        fired += now.tolist()
    assert sorted(fired) == [slot for slot in slots if pool.detection(slot)] != []
    assert [pool.finish(slot) for slot in slots] == [verdict(text) for text in texts]


def test_a_slot_fires_in_the_step_that_completes_its_run():
    pool = GuardPool(plain(min_repeats=50))
    slots = np.array([pool.open() for _ in range(130)])
    counts = [len(pool.feed_tokens(slots, np.arange(130))) for _ in range(60)]
    assert counts == [0] * 49 + [130] + [0] * 10


def test_a_slot_may_have_its_own_config():
    pool = GuardPool(plain(min_repeats=3))
    usual, large = pool.open(), pool.open(plain(max_unit=100_000))
    assert pool.feed([usual, large], ["aa", b"aa"]).tolist() == [large]


def test_a_closed_slot_is_never_valid_again():
    pool = GuardPool()
    closed = pool.open()
    pool.close(closed)
    assert closed not in {pool.open() for _ in range(100)}
    for use in (pool.close, pool.detection, pool.finish):
        for slot in (closed, GuardPool().open(), -1, 0, 2**70):
            with pytest.raises(ValueError, match="is not open in this pool"):
                use(slot)
    assert len(pool) == 100


def test_a_reused_slot_starts_afresh():
    pool = GuardPool(plain())
    first = pool.open()
    pool.feed([first], ["abcab"])
    pool.close(first)
    assert len(pool.feed([pool.open()], ["c"])) == 0


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda pool, a, b: pool.close(b) or pool.feed_tokens([a, b], [5, 5]), ValueError, "not open"),
        (lambda pool, a, b: pool.finish(b) or pool.feed_tokens([a, b], [5, 5]), RuntimeError, "finished"),
        (lambda pool, a, b: (pool.feed([b], ["x"]), pool.feed_tokens([a, b], [5, 5])), ValueError, "cannot be mixed"),
        (lambda pool, a, b: pool.feed_tokens([a, b], [5]), ValueError, "one length, not 2 and 1"),
        (lambda pool, a, b: pool.feed_tokens([a, b], [5, -5]), ValueError, "not -5"),
        (lambda pool, a, b: pool.feed_tokens([a, b], np.array([5.0, 5.0])), TypeError, "ids must .* not float64"),
        (lambda pool, a, b: pool.feed_tokens(np.array([a, b]).astype(np.int32), [5, 5]), TypeError, "int64, not int32"),
        (lambda pool, a, b: pool.feed([b, b], ["xx", None]), TypeError, "not NoneType"),
        (lambda pool, a, b: pool.feed([b, b], "xx"), TypeError, "chunks must be a sequence"),
        (lambda pool, a, b: pool.feed([b], ["xx", "x"]), ValueError, "one length"),
    ],
)
def test_a_bad_batch_changes_no_stream(spoil, error, message):
    pool = GuardPool(plain())
    a, b = pool.open(), pool.open()
    pool.feed_tokens([a], [5])
    with pytest.raises(error, match=message):
        spoil(pool, a, b)
    assert pool.detection(a) is None
    assert pool.feed_tokens([a], [5]).tolist() == [a]


def test_opening_and_closing_takes_no_more_memory():
    pool = GuardPool()
    empty = pool.nbytes
    slots = [pool.open() for _ in range(100)]
    assert pool.nbytes - empty <= 100 * 32 * 1024
    for slot in slots:
        pool.close(slot)
    assert (pool.nbytes, len(pool), bool(pool)) == (empty, 0, True)
