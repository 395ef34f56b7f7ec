"""A libFuzzer target for reading event streams. Usage: python fuzz/sse.py -max_total_time=600 [CORPUS_FOLDER]

Whatever the bytes, the filter does not fault, passes a stream without a loop unchanged, ends a stopped one in a way
that cannot read as success, and gives the same result however the stream is cut, with or without its fast path.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["spinguard"]):
    from spinguard import Config
    from spinguard.wire import End, read, sse
    from spinguard.wire.filter import EventFilter

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import events

CONFIG = Config.preset("pi-no-spin", min_repeats=3)  # So that short inputs loop.
HEADER = 3  # Bytes that choose the endpoint, the limit and the cuts.
VALUES = [None, True, 0, 1, -1, 1e999, 10**30, "", "stop", "repetition", "abcd" * 3, "\ud800", [], [None], {}, [{}]]


class ParsingFilter(EventFilter):
    def _learn(self, piece, deltas):
        pass


def run(kind, endpoint, limit, chunks):
    loops = []
    stream = kind(endpoint, CONFIG, loops.append, limit)
    output = b"".join(chunk if stream.skim(chunk) else stream.feed(chunk) for chunk in chunks) + stream.end()
    assert not stream.watcher.faulted
    return output, loops, stream


def check(data):
    if len(data) < HEADER:
        return
    endpoint = events.ENDPOINTS[data[0] % 4]
    limit = 100 + data[1] if data[1] >= 200 else sse.MAX_EVENT_BYTES
    body = data[HEADER:]
    output, loops, stream = run(ParsingFilter, endpoint, limit, [body])
    if not stream.stopped:
        assert output == body
    elif loops and not stream.overflowed:
        splitter = sse.Splitter()
        last = [sse.parse(sse.data_of(piece)) for piece in splitter.feed(output)][-2:]
        reasons = {delta.reason for event in last for delta in read(event) if isinstance(delta, End)}
        assert not splitter.held
        assert reasons & {"repetition", "max_tokens", "incomplete"}
    by_event = [piece + b"\n\n" for piece in body.split(b"\n\n")]
    by_event[-1] = by_event[-1][:-2]
    for chunks in (by_event, events.pieces(body, 1 + data[2])):
        cut_output, cut_loops, cut_stream = run(EventFilter, endpoint, limit, chunks)
        # Where a cut parts CR from LF, the LF may fall on either side of a stop, or of the limit.
        if b"\r" not in body:
            assert (cut_output, cut_loops) == (output, loops)
        elif limit == sse.MAX_EVENT_BYTES:
            assert cut_loops == loops
        assert cut_stream.stopped or cut_output == body


def slots(node):
    if isinstance(node, (dict, list)):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def mutate(data, max_size, seed):
    """Byte mutations seldom leave JSON valid, so every other one repeats an event, or changes one value in it."""
    lines = data[HEADER:].split(b"\n\n")
    seed, way = divmod(seed, 4)
    seed, index = divmod(seed, len(lines))
    event = sse.parse(sse.data_of(lines[index]))
    if way < 2 or not event:
        return atheris.Mutate(data, max_size)
    if way == 2:
        lines.insert(seed % len(lines), lines[index])
    else:
        places = list(itertools.islice(slots(event), 40))
        seed, place = divmod(seed, len(places))
        node, key = places[place]
        node[key] = VALUES[seed % len(VALUES)]
        lines[index] = b"data: " + json.dumps(event).encode()
    return (data[:HEADER] + b"\n\n".join(lines))[:max_size]


def write_seeds(folder):
    for (endpoint, channel), text in itertools.product(events.CHANNELS, ["Hello, 北京!", "So " + "abcd" * 4]):
        stream = b"".join(events.frames(events.stream(endpoint, [(channel, text)], size=5)))
        header = bytes([events.ENDPOINTS.index(endpoint), 0, 40])
        (folder / f"{header[0]}-{channel}-{len(text)}").write_bytes(header + stream)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as seeds:
        write_seeds(Path(seeds))
        atheris.Setup([sys.argv[0], "-max_len=3000", *sys.argv[1:], seeds], check, custom_mutator=mutate)
        atheris.Fuzz()
