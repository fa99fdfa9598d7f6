"""Scanning a block of text for record boundaries and field counts.

polars silently pads short rows, shifts long ones and pairs stray quotes, so the structure is
validated first. Bitmaps with one bit per byte make the scan cheap relative to the parse (Langdale
and Lemire, 2019).
"""

import csv
import io

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.errors import DataError
from regress_cli.io.csv.fields import NUMBER_PATTERN, is_placeholder, private_csv
from regress_cli.io.line_report import Line, quote_line

_NEWLINE, _RETURN, _QUOTE, _SPACE = b'\n\r" '
_CACHE_BLOCK_BYTES = 2**18  # bytes compared at a time, so that the comparison stays in the cache
_ONE, _HIGH_BIT = np.uint64(1), np.uint64(63)
UNCLOSED_QUOTE_MESSAGE = (
    'a quote opens a field here and swallows the rows below; close it, or write it as ""'
)


class LineError(Exception):
    """An error at a line offset from the start of its block."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(line, message)
        self.line_offset, self.message = line, message

    def to_data_error(self, location_prefix: str, base_line: int) -> DataError:
        """`base_line` is the line number in the file of offset 0."""
        return DataError(f"{location_prefix} {base_line + self.line_offset}: {self.message}")


class RecordLayout(Struct, frozen=True):
    """The complete records of `text`; a run of empty lines but its last may be one record.

    `bounds` has each record's byte offset and `line_offsets` its first line. Both end with one more
    element, for the position after the last record.
    """

    text: bytes
    bounds: Array
    field_counts: Array
    line_offsets: Array
    unclosed_text: bytes  # from a quote that is still open at the end of the block

    def get_record(self, index: int) -> bytes:
        return self.text[self.bounds[index] : self.bounds[index + 1]]

    def get_line(self, index: int) -> Line:
        return Line(int(self.line_offsets[index]) - 1, quote_line(self.get_record(index)))


def scan_records(text: bytes, delimiter: str) -> RecordLayout:
    """`text` ends with a line end. Unusual spacing and quoting are rewritten in standard form."""
    if (
        b"\r" in text
        and (_create_bitmap(text, _RETURN) & ~_shift_backward(_create_bitmap(text, _NEWLINE))).any()
    ):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if delimiter == " ":
        text = text.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    layout = _scan_bitmaps(text, delimiter, merge_empty=True) or _normalize_quotes(text, delimiter)
    _reject_quoted_rows(layout, delimiter)
    return layout


def _create_bitmap(text: bytes, byte: int) -> Array:
    data = np.frombuffer(text, np.uint8)
    packed = np.zeros((len(data) + 63) // 64 * 8, np.uint8)
    for start in range(0, len(data), _CACHE_BLOCK_BYTES):
        part = np.packbits(data[start : start + _CACHE_BLOCK_BYTES] == byte, bitorder="little")
        packed[start // 8 : start // 8 + len(part)] = part
    return packed.view("<u8")


def _shift_forward(bits: Array) -> Array:
    """Marks the byte that follows each marked one."""
    shifted: Array = bits << _ONE
    shifted[1:] |= bits[:-1] >> _HIGH_BIT
    return shifted


def _shift_backward(bits: Array) -> Array:
    shifted: Array = bits >> _ONE
    shifted[:-1] |= bits[1:] << _HIGH_BIT
    return shifted


def _compute_prefix_xor(quotes: Array) -> Array:
    """Marks from each odd-numbered quote up to the next quote: a running exclusive or."""
    is_quoted = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        is_quoted ^= is_quoted << np.uint64(shift)
    is_quoted[1:] ^= -np.bitwise_xor.accumulate(is_quoted >> _HIGH_BIT)[:-1]
    return is_quoted


def _find_set_bits(bits: Array) -> Array:
    """Return the indexes of the set bits. Fast for sparse bitmaps, such as line ends."""
    words = np.flatnonzero(bits != 0)  # numpy scans booleans fastest
    remaining = bits.take(words)
    counts = np.bitwise_count(remaining)
    slots = np.cumsum(counts, dtype=np.intp) - counts
    indexes = np.empty(int(counts.sum()), np.intp)
    while len(remaining):
        lower = remaining - _ONE
        indexes[slots] = words * 64 + np.bitwise_count(~remaining & lower)
        remaining &= lower
        kept = np.flatnonzero(remaining != 0)
        remaining, words, slots = remaining.take(kept), words.take(kept), slots.take(kept) + 1
    return indexes


def _count_bits_before(bits: Array, positions: Array) -> Array:
    counts = np.bitwise_count(bits)
    word = positions >> 6
    later = np.bitwise_count(bits[word] >> (positions & 63).astype(np.uint64))
    total: Array = np.cumsum(counts, dtype=np.int32)[word] - later
    return total


def _merge_empty_lines(text: bytes, record_ends: Array) -> Array:
    """Unmarks the ends of empty lines that two more follow, so that a run costs no memory."""
    returns = _create_bitmap(text, _RETURN) if b"\r" in text else None

    def find_preceding(ends: Array) -> Array:
        """The record ends that are directly above an empty line whose end is in `ends`."""
        previous = _shift_backward(ends)
        if returns is not None:
            previous |= _shift_backward(previous & returns)
        preceding: Array = previous & record_ends
        return preceding

    above_two = find_preceding(find_preceding(record_ends))
    if not above_two.any():
        return record_ends
    starts = _shift_forward(record_ends)
    empty = starts if returns is None else starts | _shift_forward(starts & returns)
    merged: Array = record_ends & ~(above_two & empty)
    return merged


def _scan_bitmaps(text: bytes, delimiter: str, merge_empty: bool = False) -> RecordLayout | None:
    """None when a quote is neither at the edge of a field nor doubled."""
    separators, newlines = _create_bitmap(text, ord(delimiter)), _create_bitmap(text, _NEWLINE)
    record_ends = newlines
    if b'"' in text:
        quotes = _create_bitmap(text, _QUOTE)
        is_quoted = _compute_prefix_xor(quotes)
        edges = separators | newlines | quotes
        if b"\r" in text:
            edges |= _create_bitmap(text, _RETURN)
        if (
            quotes & ((is_quoted & ~_shift_forward(edges)) | (~is_quoted & ~_shift_backward(edges)))
        ).any():
            return None
        separators, record_ends = separators & ~is_quoted, newlines & ~is_quoted
    if delimiter == " ":
        redundant = separators & _shift_forward(separators | record_ends)
        redundant = redundant if redundant.any() else separators & _shift_backward(record_ends)
        if redundant.any():
            drop_mask = np.unpackbits(redundant.view(np.uint8), count=len(text), bitorder="little")
            text = np.frombuffer(text, np.uint8)[drop_mask == 0].tobytes()
            return _scan_bitmaps(text, delimiter, merge_empty)
    if merge_empty and 16 * int(np.bitwise_count(record_ends).sum()) > len(text):
        record_ends = _merge_empty_lines(text, record_ends)
    ends = _find_set_bits(record_ends)
    field_counts = np.diff(_count_bits_before(separators, ends), prepend=0) + 1
    if record_ends is newlines:
        lines = np.arange(len(ends) + 1)
    else:
        lines = np.concatenate(([0], _count_bits_before(newlines, ends) + 1))
    return RecordLayout(text, np.append(0, ends + 1), field_counts, lines, text[ends[-1] + 1 :])


def _normalize_quotes(text: bytes, delimiter: str) -> RecordLayout:
    """Rewrite with standard quoting. A quote inside a field is literal, as in spreadsheets."""
    physical_lines = text.decode(errors="surrogateescape").replace("\r\n", "\n").split("\n")[:-1]
    source = [(line.strip(" ") if delimiter == " " else line) + "\n" for line in physical_lines]
    # The extra line is consumed by an unclosed quote, and is a row otherwise.
    reader = private_csv.reader([*source, "\n"], delimiter=delimiter, skipinitialspace=True)
    output = io.StringIO()
    writer = csv.writer(output, delimiter=delimiter, lineterminator="\n")
    lines = [0]
    try:
        for row in reader:
            if reader.line_num > len(source):
                break
            if reader.line_num > lines[-1] + 1:
                record = source[lines[-1] : reader.line_num]
                next(
                    private_csv.reader(
                        record, delimiter=delimiter, skipinitialspace=True, strict=True
                    )
                )
            writer.writerow(row)
            lines.append(reader.line_num)
    except private_csv.Error:
        raise LineError(lines[-1], UNCLOSED_QUOTE_MESSAGE) from None
    layout = _scan_bitmaps(output.getvalue().encode(errors="surrogateescape"), delimiter)
    assert layout is not None
    unclosed_text = "".join(source[lines[-1] :]).encode(errors="surrogateescape")
    return RecordLayout(
        layout.text, layout.bounds, layout.field_counts, np.array(lines), unclosed_text
    )


def _reject_quoted_rows(layout: RecordLayout, delimiter: str) -> None:
    """Reject two stray quotes, such as ditto marks, that enclose several rows in one field."""
    separators = int(layout.field_counts[0]) - 1
    if layout.line_offsets[-1] == len(layout.field_counts) or not separators or delimiter == " ":
        return
    first_bytes = np.frombuffer(layout.text, np.uint8)[layout.bounds[:-1]]
    is_multiline = (np.diff(layout.line_offsets) > 1) & ~np.isin(first_bytes, (_NEWLINE, _RETURN))
    for index in np.flatnonzero(is_multiline).tolist():
        first, *others = layout.get_record(index).decode(errors="replace").split("\n")
        if not _has_row_length(first, delimiter, separators):
            continue
        cells = first.rstrip("\r").split(delimiter)
        rows = [
            line.rstrip("\r").split(delimiter)
            for line in others
            if _has_row_length(line, delimiter, separators)
        ]
        if any(_has_same_pattern(cells, row) for row in rows):
            raise LineError(int(layout.line_offsets[index]), UNCLOSED_QUOTE_MESSAGE)


def _has_row_length(line: str, delimiter: str, separators: int) -> bool:
    return line.rstrip("\r" + delimiter).count(delimiter) <= separators <= line.count(delimiter)


def _has_same_pattern(cells: list[str], other: list[str]) -> bool:
    """Whether `other` has a ditto mark or numbers where `cells` has, unlike multiline text."""
    pairs = list(zip(cells, other, strict=False))
    below_numbers = [below for cell, below in pairs if NUMBER_PATTERN.fullmatch(cell)]
    is_numeric = all(
        NUMBER_PATTERN.fullmatch(c) or is_placeholder(c.strip(), ()) for c in below_numbers
    )
    return ('"', '"') in pairs or (bool(below_numbers) and is_numeric)
