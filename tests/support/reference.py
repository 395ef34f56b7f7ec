"""The plain periodic rule in its slow, obvious form, and helpers to get a guard's verdict."""

from spinguard import Config, StreamGuard

FUZZY_OFF = {"variation": False, "recycled": False}


def plain(**fields):
    """Periodicity alone, whatever the unit is made of."""
    return Config(min_span=0, **FUZZY_OFF, **fields)


def first_run(text, config):
    """(start, end, period) of the first tail that is `min_repeats` copies of a unit, or None."""
    for end in range(1, len(text) + 1):
        for period in range(config.min_unit, min(config.max_unit, end // config.min_repeats) + 1):
            start = end - period * config.min_repeats
            if text[end - 1] != text[end - 1 - period] or text[start : end - period] != text[start + period : end]:
                continue
            unit = text[start : start + period]
            if isinstance(unit, str) and (
                (config.ignore_blank and unit.isspace()) or set(unit) <= set(config.ignore_chars)
            ):
                continue
            return start, end, period
    return None


def run_of(hit):
    return hit and (hit.start, hit.end, hit.period)


def cut(data, rng, longest=9):
    """`data` in pieces of random length, empty ones among them."""
    at = 0
    while at < len(data):
        length = rng.randint(0, longest)
        yield data[at : at + length]
        at += length


def verdict(chunks, config=None):
    guard = StreamGuard(config)
    for chunk in [chunks] if isinstance(chunks, str | bytes) else chunks:
        guard.feed(chunk)
    return guard.finish()
