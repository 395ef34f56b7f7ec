"""Records in the usual formats. What their fields hold decides whether a long list of them is data or a loop."""

import datetime
import json

from support.shapes.writer import endless


def _json(row, **layout):
    return json.dumps(row, ensure_ascii=False, **layout)


def _joined(template, row, between=""):
    return between.join(template.format(key=key, value=value) for key, value in row.items())


FORMATS = {
    "json": lambda row: _json(row) + ", ",
    "json-lines": lambda row: "  " + _json(row) + ",\n",
    "json-indented": lambda row: _json(row, indent=2) + ",\n",
    "json-nested": lambda row: "    " + _json(row, indent=2).replace("\n", "\n    ") + ",\n",
    "html": lambda row: f"<tr>{_joined('<td>{value}</td>', row)}</tr>\n",
    "xml": lambda row: "<item>\n" + _joined("  <{key}>{value}</{key}>\n", row) + "</item>\n",
    "markdown": lambda row: f"| {_joined('{value}', row, ' | ')} |\n",
    "csv": lambda row: _joined("{value}", row, ",") + "\n",
    "yaml": lambda row: "- " + _joined("{key}: {value}\n", row, "  "),
    "sql": lambda row: f"INSERT INTO items ({', '.join(row)}) VALUES ({_joined('{value!r}', row, ', ')});\n",
    "call": lambda row: f"    add({_joined('{key}={value!r}', row, ', ')})\n",
    "log": lambda row: _joined("{key}={value}", row, " ") + "\n",
}

# Each kind of field takes a Writer, and returns a function from the record's number to the field's value.


def constant(w):
    value = w.rng.choice([w.word(), w.words(2), w.words(w.rng.randint(3, 9)), None, True, w.rng.randint(0, 99), 12.5])
    return lambda _: value


def counter(w):
    first, step = w.rng.choice([0, 0, w.rng.randint(1, 9000)]), w.rng.choice([1, 1, 1, 2, 8, 10])
    return lambda n: first + step * n


def clock(w):
    first = datetime.datetime(2025, 1, 1) + datetime.timedelta(minutes=w.rng.randrange(500_000))
    step = datetime.timedelta(seconds=w.rng.choice([1, 5, 60, 3600, 86400]))
    return lambda n: (first + n * step).isoformat()


def reading(w):
    scale, decimals = w.rng.choice([(100, 1), (100, 2), (1, 4), (1000, None), (10_000, None), (500, 2)])
    return lambda _: round(w.rng.uniform(0, scale), decimals)


def new_name(w):
    return lambda _: w.name()


def product(w):
    names = [w.name() for _ in range(w.rng.randint(20, 80))]
    return lambda _: w.rng.choice(names)


def small_number(w):
    return lambda _: w.rng.randint(1, 6)


def records(w, kinds, formats=tuple(FORMATS), constants=(1, 4)):
    """Records with a field of each of `kinds`, among some constant ones."""
    kinds = [*kinds, *[constant] * w.rng.randint(*constants)]
    w.rng.shuffle(kinds)
    fields = {w.name(): kind(w) for kind in kinds}
    write = FORMATS[w.rng.choice(formats)]
    return endless(lambda n: write({key: value(n) for key, value in fields.items()}))
