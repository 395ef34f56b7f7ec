import pickle

import pytest

from spinguard import StreamGuard, Vocabulary
from support.reference import plain, run_of, verdict

PIECES = [b"a", b"", None, b"\xe4\xb8", b"\x80", b"a piece longer than a block " * 9, "🙂".encode(), b"<|pad|>"]


def test_a_vocabulary_is_a_sequence_of_its_pieces():
    vocabulary = Vocabulary(iter(PIECES))
    assert len(vocabulary) == len(PIECES)
    assert list(vocabulary) == list(pickle.loads(pickle.dumps(vocabulary))) == PIECES
    with pytest.raises(IndexError, match="8 ids, and not -1"):
        vocabulary[-1]


@pytest.mark.parametrize("ids", [[7], [3, 4], [3], [3, 1, 4, 6], [5], [4, 0]])
def test_ids_give_the_verdict_of_their_pieces_joined(ids):
    guard = StreamGuard(vocabulary=Vocabulary(PIECES))
    assert guard.feed_tokens(ids * 3000) == verdict(b"".join(PIECES[token] for token in ids) * 3000) is not None


@pytest.mark.parametrize("unknown", [2, 8, 2**31 - 1])
def test_an_id_without_a_piece_is_one_opaque_symbol(unknown):
    guard = StreamGuard(plain(min_unit=2), Vocabulary(PIECES))
    hit = guard.feed_tokens([0, 99, 0, unknown, 0, unknown])
    assert (run_of(hit), hit.unit) == ((2, 6, 2), "a\ufffd")


def test_an_opaque_id_ends_an_incomplete_character():
    guard = StreamGuard(vocabulary=Vocabulary(PIECES))
    guard.feed_tokens([3, 99, 4])
    assert guard.position == 3


def test_with_a_vocabulary_text_and_ids_mix():
    guard = StreamGuard(plain(min_unit=7), Vocabulary(PIECES))
    guard.feed("<|pad|>")
    assert guard.feed_token(7).end == 14


@pytest.mark.parametrize(
    ("pieces", "message"),
    [([b"a", "b"], r"pieces\[1\] must be bytes"), ("ab", "not str"), ({b"a": 0}, "not dict"), (3, "not int")],
)
def test_pieces_must_be_bytes(pieces, message):
    with pytest.raises(TypeError, match=message):
        Vocabulary(pieces)
