"""The Python examples of a docs page."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(?:<!-- tested in (\S+) -->\s*\n)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    code: str
    tested_in: str | None


def examples(page):
    """`page` is a path from the project's root, such as "docs/api.md"."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return [Example(code, test or None) for test, code in BLOCK.findall(text)]
