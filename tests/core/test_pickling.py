"""A failure here can abort the interpreter, so each class is tried in a process of its own."""

import subprocess
import sys

import pytest

from spinguard import _core

CLASSES = [name for name, value in vars(_core).items() if isinstance(value, type)]
SCRIPT = """
import copy, pickle, sys
from spinguard import _core

native = getattr(_core, sys.argv[1])
arguments = {"Detection": ("periodic", 0, 9), "Vocabulary": ([b"a"],)}.get(sys.argv[1], ())
try:
    class Subclass(native): pass
except TypeError:
    Subclass = native

def attempt(call):
    try:
        call()
    except TypeError:
        pass

for kind in (native, Subclass):
    bare = kind.__new__(kind)
    for value in (kind(*arguments), bare):
        for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
            attempt(lambda: pickle.loads(pickle.dumps(value, protocol)))
        attempt(lambda: copy.copy(value))
        attempt(lambda: copy.deepcopy(value))
    for name in vars(native).keys() - {"__init__", "__setstate__"}:
        for values in ((), (0,), ("a",), (bare,), ([], []), (b"a", b"a")):
            attempt(lambda: getattr(bare, name)(*values))
"""


@pytest.mark.parametrize("name", CLASSES)
def test_no_native_class_aborts_under_pickle_copy_or_new_without_init(name):
    result = subprocess.run([sys.executable, "-c", SCRIPT, name], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
