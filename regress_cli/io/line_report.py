"""What a text reader found in the lines of a chunk, beside their values.

Lines are given as offsets from the chunk's first line, which is known only after parsing.
"""

from enum import StrEnum

from msgspec import Struct

from regress_cli.errors import quote_text


class LineKind(StrEnum):
    SEPARATORS = "separators only"
    NOTE = "footnote or title"
    HEADER = "repeated header"
    METADATA = "units or metadata"
    RULE = "header rule"


class Line(Struct, frozen=True):
    offset: int
    text: str


class SkippedLines(Struct, frozen=True):
    """The non-empty lines of one kind that are not rows."""

    kind: LineKind
    count: int
    first: Line


class RowLength(Struct, frozen=True):
    cell_count: int
    line: Line


class LineReport(Struct, frozen=True):
    skipped: tuple[SkippedLines, ...] = ()
    # Between the header and the first block. Every chunk repeats it, with the first's offsets.
    skipped_below_header: tuple[SkippedLines, ...] = ()
    # Of the first row, and of the first row that differs from it.
    row_lengths: tuple[RowLength, ...] = ()
    warnings: tuple[Line, ...] = ()  # the text is the message


def quote_line(line: bytes) -> str:
    """The line as it is shown in a one-line message."""
    return quote_text(" ".join(line[:400].decode(errors="replace").strip(" \r\n").splitlines()))
