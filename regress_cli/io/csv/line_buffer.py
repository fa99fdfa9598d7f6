"""Lookahead over the first lines of a stream."""

import re
from collections.abc import Iterator

from msgspec import Struct

from regress_cli import limits
from regress_cli.errors import DataError
from regress_cli.io.csv.fields import BLANK_BYTES, LINE_TOO_LONG_MESSAGE, is_blank
from regress_cli.io.line_report import Line, LineKind, SkippedLines, quote_line
from regress_cli.io.sources import Stream

SAMPLE_ROWS = 100
_SAMPLE_BYTES = 2**18


class Record(Struct, frozen=True):
    index: int  # of its first line
    line_count: int
    text: bytes  # on one line


def join_lines(text: bytes) -> bytes:
    return re.sub(rb"\r\n?|\n", b" ", text.rstrip(b"\r\n"))


class LineBuffer:
    """A lazily filled buffer of the lines at the start of a stream."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.dropped_count = 0
        self._lines: list[bytes] = []
        self._partial_line = b""

    def get_line(self, index: int) -> bytes | None:
        while index >= len(self._lines):
            more = self.stream.read(max(2**16, len(self._partial_line)))
            if not more and not self._partial_line:
                return None
            lines = (self._partial_line + more).splitlines(keepends=True)
            self._partial_line = lines.pop() if more and not lines[-1].endswith(b"\n") else b""
            self._lines += lines
            if len(self._partial_line) > limits.MAX_LINE_BYTES:
                line = self.dropped_count + len(self._lines) + 1
                raise DataError(f"{self.stream.name}, line {line}: {LINE_TOO_LONG_MESSAGE}")
        return self._lines[index]

    def get_record(self, index: int) -> tuple[bytes, int]:
        """The record at line `index`, and its line count: a quoted cell may hold line breaks."""
        first_line = self.get_line(index) or b""
        text, line_count = first_line, 1
        while text.count(b'"') % 2 and line_count < 20:
            text, line_count = text + (self.get_line(index + line_count) or b""), line_count + 1
        if text.count(b'"') % 2 or not re.search(rb'(^|[,;\t| ])"', first_line):
            return first_line, 1
        return text, line_count

    def iter_records(self, index: int) -> Iterator[Record]:
        """About 2 * SAMPLE_ROWS records from line `index` on, blank ones included."""
        stop, size = index + 2 * SAMPLE_ROWS, 0
        while index < stop and size <= 4 * _SAMPLE_BYTES and self.get_line(index) is not None:
            text, line_count = self.get_record(index)
            yield Record(index, line_count, join_lines(text))
            index, size = index + line_count, size + len(text)

    def iter_following(self, index: int, delimiter: str, max_count: int) -> Iterator[bytes]:
        """The lines that follow line `index` and are not blank."""
        size = 0
        for following in range(index + 1, index + 1 + 2 * SAMPLE_ROWS):
            if (line := self.get_line(following)) is None or not max_count or size > _SAMPLE_BYTES:
                return
            if not is_blank(line, delimiter):
                max_count, size = max_count - 1, size + len(line)
                yield line

    def drop_lines(self, count: int) -> None:
        while count and self.get_line(0) is not None:
            dropped = min(count, len(self._lines))
            del self._lines[:dropped]
            self.dropped_count, count = self.dropped_count + dropped, count - dropped

    def push_back(self) -> None:
        self.stream.unread(b"".join(self._lines) + self._partial_line)
        self._lines, self._partial_line = [], b""

    def drop_blank_lines(self, delimiter: str) -> list[SkippedLines]:
        """Drops the leading blank lines in bulk, and reports those with separators or quotes."""
        self.push_back()
        separator, count, first = delimiter.strip(" ").encode(), 0, None
        while True:
            data = self.stream.peek(2**18)
            length = len(data) - len(data.lstrip(BLANK_BYTES + separator))
            # A CR at the end of `data` may be half of a CRLF.
            end = max(
                data.rfind(b"\n", 0, length), data.rfind(b"\r", 0, min(length, len(data) - 1))
            )
            if end < 0:
                return [SkippedLines(LineKind.SEPARATORS, count, first)] if first else []
            text = self.stream.read(end + 1).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            marks = text.replace(separator or b'"', b'"').translate(None, b" \t\x1a")
            count += marks.count(b'"\n')
            if count and not first:
                index = marks.count(b"\n", 0, marks.index(b'"'))
                first = Line(self.dropped_count + index + 1, quote_line(text.split(b"\n")[index]))
            self.dropped_count += text.count(b"\n")
