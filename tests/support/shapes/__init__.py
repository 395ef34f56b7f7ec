"""Generators for the shapes of looping, and of healthy but repetitive, text that bug reports describe.

The shapes and their labels are model-written and model-labelled. Each generator takes a `Writer`, which makes up
words in one script, and yields pieces of text, most without end. The tests run them, and the judge is trained on them.
"""

from support.shapes.healthy import HEALTHY
from support.shapes.loops import COUNTERS, LOOPS, REPEATED_RECORDS, REPEATS, WORD_SALADS
from support.shapes.writer import SCRIPTS, Writer, endless, fixed, take

__all__ = [
    "COUNTERS",
    "HEALTHY",
    "LOOPS",
    "REPEATED_RECORDS",
    "REPEATS",
    "SCRIPTS",
    "WORD_SALADS",
    "Writer",
    "endless",
    "fixed",
    "take",
]
