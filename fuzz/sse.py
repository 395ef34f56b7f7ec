"""A libFuzzer target for reading event streams. Usage: python fuzz/sse.py -max_total_time=600 [CORPUS_FOLDER]

Whatever the bytes, the filter does not fault, passes a stream without a loop unchanged, ends a stopped one in a way
that cannot read as success, and gives the same result however the stream is cut, with or without its fast path.
"""

import itertools
import json
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["spinguard"]):
    from spinguard import Config, protocols
    from spinguard.streams import EventFilter, FrameFilter
    from spinguard.wire import End, Failure, Reply, Usage
    from spinguard.wire.framing import MAX_EVENT_BYTES, Splitter, parse

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import events

CONFIG = Config.preset("pi-no-spin", min_repeats=3)  # So that short inputs loop.
HEADER = 3  # Bytes that choose the protocol, the limit and the cuts.
# The time of a stop, and the numbers of its events after a server has skipped some, may differ.
CLOCK = re.compile(rb'"created_at":"[^"]*"|"sequence_number":-?\w+')
VALUES = [None, True, 0, 1, -1, 1e999, 10**30, "", "stop", "repetition", "abcd" * 3, "\ud800", [], [None], {}, [{}]]


class ParsingFilter(FrameFilter):
    def feed_fast(self, chunk):
        return False


def protocol_of(data):
    return protocols.PROTOCOLS[data[0] % len(protocols.PROTOCOLS)]


def run(kind, protocol, limit, chunks):
    """What the client gets, the loops, and the filter."""
    judge = EventFilter(protocol, protocols.Ask(wants_usage=True), Reply(CONFIG), keep=True)
    stream, output = kind(judge, limit), b""
    for chunk in chunks:
        if not (judge.over or stream.overflowed):
            output += chunk if stream.feed_fast(chunk) else stream.feed(chunk)
    output += b"" if stream.overflowed else stream.end()
    assert not judge.reply.faulted
    json.dumps(judge.transcript.whole())
    return output + (stream.close(Usage(1, 1)) if judge.over else b""), judge.stops, stream


def check(data):
    if len(data) < HEADER:
        return
    protocol, body = protocol_of(data), data[HEADER:]
    framing, limit = protocol.framing, 100 + data[1] if data[1] >= 200 else MAX_EVENT_BYTES
    output, stops, stream = run(ParsingFilter, protocol, limit, [body])
    if not (stops or stream.overflowed):
        assert output == body
    elif stream.events.over:
        splitter = Splitter(framing)
        deltas = [delta for piece in splitter.feed(output) for delta in protocol.read(parse(framing.data_of(piece)))]
        assert not splitter.held
        assert any(isinstance(each, Failure) or (isinstance(each, End) and each.cut) for each in deltas)
    by_event = [piece + framing.separator for piece in body.split(framing.separator)]
    by_event[-1] = by_event[-1].removesuffix(framing.separator)
    for chunks in (by_event, events.pieces(body, 1 + data[2])):
        cut_output, cut_stops, cut_stream = run(FrameFilter, protocol, limit, chunks)
        # Where a cut parts CR from LF, the LF may fall on either side of a stop, or of the limit.
        if b"\r" not in body:
            assert (CLOCK.sub(b"", cut_output), cut_stops) == (CLOCK.sub(b"", output), stops)
        elif limit == MAX_EVENT_BYTES:
            assert cut_stops == stops
        assert cut_stops or cut_stream.overflowed or cut_output == body


def slots(node):
    if isinstance(node, (dict, list)):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def mutate(data, max_size, seed):
    """Byte mutations seldom leave JSON valid, so every other one repeats an event, or changes one value in it."""
    framing = protocol_of(data or b"0").framing
    lines = data[HEADER:].split(framing.separator)
    seed, way = divmod(seed, 4)
    seed, index = divmod(seed, len(lines))
    event = parse(framing.data_of(lines[index]))
    if way < 2 or not event:
        return atheris.Mutate(data, max_size)
    if way == 2:
        lines.insert(seed % len(lines), lines[index])
    else:
        places = list(itertools.islice(slots(event), 40))
        seed, place = divmod(seed, len(places))
        node, key = places[place]
        node[key] = VALUES[seed % len(VALUES)]
        lines[index] = framing.frame(json.dumps(event).encode()).rstrip()
    return (data[:HEADER] + framing.separator.join(lines))[:max_size]


def write_seeds(folder):
    for (endpoint, channel), text in itertools.product(events.CHANNELS, ["Hello, 北京!", "So " + "abcd" * 4]):
        said = json.dumps({"a": text}) if channel == "tool" else text
        stream = b"".join(events.frames(events.stream(endpoint, [(channel, said)], size=5)))
        header = bytes([protocols.PROTOCOLS.index(protocols.named(endpoint)), 0, 40])
        (folder / f"{header[0]}-{channel}-{len(text)}").write_bytes(header + stream)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as seeds:
        write_seeds(Path(seeds))
        atheris.Setup([sys.argv[0], "-max_len=3000", *sys.argv[1:], seeds], check, custom_mutator=mutate)
        atheris.Fuzz()
