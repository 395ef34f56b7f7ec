"""The native classes under misuse, the hand-written methods of StreamGuard above all."""

import contextlib
import itertools
import subprocess
import sys

import numpy as np
import pytest

import spinguard
from spinguard import Config, Detection, GuardPool, StreamGuard, Vocabulary
from support.reference import plain

CALLS = [("feed", "a"), ("feed_token", 1), ("feed_tokens", [1])]


@pytest.mark.parametrize(
    "use",
    [
        *(lambda new, call=call: getattr(new(StreamGuard), call[0])(call[1]) for call in CALLS),
        lambda new: new(StreamGuard).finish(),
        lambda new: new(StreamGuard).nbytes,
        lambda new: Detection("tool", 0, 1) == new(Detection),
        lambda new: new(GuardPool).open(),
        lambda new: new(Detection).unit,
        lambda new: new(Detection).end,
        lambda new: len(new(Vocabulary)),
        lambda new: new(Config).max_unit,
        lambda new: StreamGuard(new(Config)),
        lambda new: GuardPool(None, new(Vocabulary)),
    ],
)
def test_an_instance_without_init_is_refused(use):
    with pytest.raises(TypeError, match="__init__ has not been called"):
        use(lambda cls: cls.__new__(cls))


def test_a_second_init_changes_nothing():
    guard = StreamGuard(plain())
    guard.feed("ab")
    guard.__init__()
    assert guard.feed("ab").end == 4


@pytest.mark.parametrize(("method", "argument"), CALLS)
def test_a_wrong_self_or_argument_count_is_refused(method, argument):
    for arguments in [(GuardPool(), argument), (None, argument), (StreamGuard(),), (StreamGuard(), argument, argument)]:
        with pytest.raises(TypeError):
            getattr(StreamGuard, method)(*arguments)


def test_subclasses_work_with_any_other_base():
    class Logged:
        pass

    class Mixed(Logged, StreamGuard):
        def feed(self, chunk):
            return super().feed(chunk.lower())

    class Both(GuardPool, StreamGuard):
        def __init__(self, config):
            GuardPool.__init__(self)
            StreamGuard.__init__(self, config)

    assert Mixed(plain()).feed("aA").end == 2
    assert StreamGuard.feed(Both(plain()), "aa").end == 2


def test_a_subclass_that_skips_init_is_refused():
    with pytest.raises(TypeError, match="__init__"):
        type("Lazy", (StreamGuard,), {"__init__": lambda self: None})()


def test_an_index_method_may_use_the_guard_and_change_the_list():
    guard, ids = StreamGuard(), []

    class Meddler:
        def __index__(self):
            ids.clear()
            guard.reset()
            return 1

    ids += [Meddler(), 2, 3]
    assert (guard.feed_tokens(ids), guard.position) == (None, 3)


def test_ten_million_calls_leak_no_reference():
    quiet = StreamGuard(Config(periodic=False, variation=False, recycled=False), Vocabulary([b"a"]))
    latched = StreamGuard(plain())
    text, token, ids, array, buffer = "".join(["a", "b"]), int("1000"), [0, 0], np.zeros(2, np.int32), bytearray(b"a")
    watched = [None, quiet, latched, latched.feed("aa"), text, token, ids, array, buffer]

    def call_many():
        for method, argument in [(quiet.feed, text), (quiet.feed_token, token), (latched.feed, text)]:
            for _ in itertools.repeat(None, 3_400_000):
                method(argument)
        for _ in range(10_000):
            quiet.feed_tokens(ids), quiet.feed_tokens(array), quiet.feed(buffer)
            with contextlib.suppress(TypeError):
                quiet.feed(array)

    before = [*map(sys.getrefcount, watched), sys.getallocatedblocks()]
    call_many()
    after = [*map(sys.getrefcount, watched), sys.getallocatedblocks()]
    assert after == pytest.approx(before, abs=1000)


def test_importing_loads_no_other_library():
    code = "import sys; before = {*sys.modules}; import spinguard; print(*{*sys.modules} - before)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} <= {"spinguard", "__future__"}


def test_every_public_name_loads():
    assert all(getattr(spinguard, name).__name__ == name for name in spinguard.__all__)
    assert not hasattr(spinguard, "missing")
