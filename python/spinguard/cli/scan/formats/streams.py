"""Saved streams: server-sent events, or chunks as JSON rows. Each reply is put together, and is one row."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

from spinguard import protocols
from spinguard.cli.scan import chats, json_text, rows
from spinguard.cli.scan.fields import Fields, Messages, follow
from spinguard.cli.scan.files import FileError, Source
from spinguard.cli.scan.rows import BLANK, Batch, Changes, Row, RowError
from spinguard.wire import Channel, End, Text
from spinguard.wire.fields import string

_ROWS_SAMPLED = 64  # A stream shows text within this many events.
_MOST_OPEN = 10_000  # Replies that may be interleaved. Past it the oldest counts as cut off.
_END_OF_STREAM = object()  # Data that is no JSON object, such as [DONE].

IsRow = Callable[[dict[str, Any]], object]


@dataclass
class _Reply:
    line: int | None
    item: int | None
    texts: dict[Channel, io.StringIO] = field(default_factory=dict)
    calls: list[tuple[Channel, io.StringIO]] = field(default_factory=list)  # Finished, since an index can come again.

    def take(self, choice: int | None, reply_id: str) -> Row:
        """Remove what a choice said, or with None what all did, and return it as a row."""
        said = [each for each in (*self.texts.items(), *self.calls) if choice in (None, each[0].choice)]
        self.texts = {channel: text for channel, text in self.texts.items() if choice not in (None, channel.choice)}
        self.calls = [call for call in self.calls if choice not in (None, call[0].choice)]
        messages = Messages(chats.message(_path_of(each), text.getvalue(), chats.kind_of(each)) for each, text in said)
        messages.row_id = reply_id
        return self.line, self.item, messages or BLANK


def sse_rows(source: Source) -> Iterator[Row]:
    """Yield the data of each event. Saved files often lack the blank lines, so data that is whole JSON ends one too."""
    stream = source.text(newline=None)
    data: list[str] = []  # The lines of the event being read.
    first = size = 0
    for number, line in enumerate(chain(iter(lambda: stream.readline(rows.MAX_ROW + 1), ""), ["\n"]), 1):
        line = line.lstrip("\ufeff \t")
        is_data = line.startswith("data:")
        payload = line[5:].removeprefix(" ").rstrip() if is_data else ""
        value = json_text.parse(payload) if payload.startswith("{") else None
        if data and (isinstance(value, dict) or not line.strip()):
            yield first, None, json_text.parse("\n".join(data))
            data = []
        if isinstance(value, dict):
            yield number, None, value
        elif is_data and (data or payload.lstrip().startswith("{")):
            first, size = (first, size + len(line)) if data else (number, len(line))
            data.append(payload)
            if size > rows.MAX_ROW:
                raise FileError(f"line {number}: {rows.too_long()}")
        elif payload:
            yield number, None, _END_OF_STREAM


def joined_if_chunks(batches: Iterator[Batch], fields: Fields) -> tuple[Iterator[Batch], bool]:
    """Return the batches of a JSON file, and whether they are replies that were put together from its rows."""
    first = list(islice(batches, 1))
    values = (value for batch in first for _, _, value in islice(batch.rows, _ROWS_SAMPLED) if value is not BLANK)
    sample = [_event_in(value, fields) for value in values]
    events = [each for each in sample if isinstance(each, dict) and protocols.for_event(each)]
    if len(events) * 2 < len(sample) or not any(map(_is_piece, events)):
        return chain(first, batches), False
    return replies(_numbered(chain(first, batches)), fields, partial(_has_messages, fields)), True


def replies(events: Iterable[Row], fields: Fields, is_row: IsRow = protocols.for_reply) -> Iterator[Batch]:
    """`is_row` picks, of what is no protocol's event, the rows that are whole by themselves."""
    for group, size in rows.grouped(_joined(events, fields, is_row), _size_of):
        yield Batch(group, size, _cannot_rewrite)


def _joined(events: Iterable[Row], fields: Fields, is_row: IsRow) -> Iterator[Row]:
    """Chunks with an id may be interleaved. A reply ends with its last choice, or with its stream."""
    open_replies: dict[str, _Reply] = {}
    reply_id = ""
    for line, item, row in events:
        event = _event_in(row, fields)
        if row is _END_OF_STREAM:
            if reply_id in open_replies:
                yield open_replies.pop(reply_id).take(None, reply_id)
        elif isinstance(row, RowError):
            yield line, item, row
        elif protocol := protocols.for_event(event):
            reply_id = string(event, "id")
            for delta in protocol.read(event):
                reply = open_replies.get(reply_id) or open_replies.setdefault(reply_id, _Reply(line, item))
                if isinstance(delta, Text) and delta.text:
                    text = reply.texts.get(delta.channel) or reply.texts.setdefault(delta.channel, io.StringIO())
                    if text.write(delta.text) and text.tell() > rows.MAX_ROW:
                        raise FileError(f"line {line}: {rows.too_long()}")
                elif isinstance(delta, End) and delta.call is None:
                    yield reply.take(delta.choice, reply_id)
                    if not (reply.texts or reply.calls):
                        open_replies.pop(reply_id, None)
                elif isinstance(delta, End) and (call := Channel("tool", delta.choice, delta.call)) in reply.texts:
                    reply.calls.append((call, reply.texts.pop(call)))
            if len(open_replies) > _MOST_OPEN:
                oldest = next(iter(open_replies))
                yield open_replies.pop(oldest).take(None, oldest)
        elif isinstance(row, dict) and is_row(row):
            yield line, item, row
    yield from (reply.take(None, reply_id) for reply_id, reply in open_replies.items())


def _event_in(row: Any, fields: Fields) -> Any:
    """A log may keep each chunk under a field, which the user then names."""
    if len(fields.named) != 1 or not isinstance(row, dict):
        return row
    try:
        return next((value for _, value in follow(row, (), fields.named[0].split("."))), None)
    except RowError:
        return None


def _is_piece(event: dict[str, Any]) -> bool:
    """Say whether an event holds text, and is not a whole reply."""
    has_text = any(isinstance(delta, Text) and delta.text for delta in protocols.read(event))
    return has_text and not protocols.for_reply(event)


def _has_messages(fields: Fields, row: dict[str, Any]) -> bool:
    try:
        return bool(fields.messages_of(row))
    except RowError:
        return False


def _numbered(batches: Iterable[Batch]) -> Iterator[Row]:
    before = 0
    for batch in batches:
        line = None
        for line, item, value in batch.rows:
            yield before + (line or 0), item, value
        before += 0 if batch.lines_from_start else line or 0


def _path_of(channel: Channel) -> rows.Path:
    return (channel.kind, channel.choice) if channel.choice else (channel.kind,)


def _size_of(row: Row) -> int:
    return sum(len(message.text) + 1 for message in row[2]) if isinstance(row[2], Messages) else 1 << 10


def _cannot_rewrite(_changes: Changes) -> None:
    raise FileError("a saved stream has no rows to write")
