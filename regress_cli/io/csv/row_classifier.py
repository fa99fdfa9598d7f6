"""Classifying the records of a block: rows, empty lines, footnotes and further headers."""

import re
from itertools import pairwise

import numpy as np
from msgspec import Struct

from regress_cli.arrays import Array
from regress_cli.io.csv.dialect import Dialect
from regress_cli.io.csv.fields import (
    BLANK_BYTES,
    BOM,
    NUMBER_PATTERN,
    is_blank,
    is_numeric_header,
    split_cells,
)
from regress_cli.io.csv.footnotes import SOURCE_NOTE_PATTERN, LineClass, RowPattern
from regress_cli.io.csv.structure import LineError, RecordLayout
from regress_cli.io.line_report import LineKind, SkippedLines
from regress_cli.io.options import InputOptions

_MAX_NOTE_LINES = 200
# A spreadsheet may save a million blank rows below its table: they are not held in memory.
MAX_GAP_BYTES = 2**20
_PROBED_BYTES = 12  # at each end of a record, before it is tested for blankness on its own


class Classification(Struct, frozen=True):
    """The classes of a block's records. Record 0 is the synthetic header of every block."""

    is_row: Array  # for each record before `stop`
    is_blank: Array
    stop: int  # records from here on are classified with the next block
    skipped: tuple[SkippedLines, ...]
    is_table_end: bool


class RowClassifier:
    def __init__(self, dialect: Dialect, options: InputOptions) -> None:
        self._dialect, self._options = dialect, options
        self._blank_bytes = np.zeros(256, bool)
        self._blank_bytes[list(BLANK_BYTES + dialect.delimiter.encode())] = True
        self._header = split_cells(dialect.header_text, dialect.delimiter)
        self.pattern = RowPattern(dialect, options.na)

    def classify_records(self, layout: RecordLayout, is_final: bool) -> Classification:
        blank, empty = self._find_blank_records(layout)
        nonblank = np.flatnonzero(~blank)[1:]
        is_row = ~empty
        is_row[0] = False
        stop, is_table_end, repeats = len(blank), False, []
        for header, is_repeat in self._find_headers(layout, blank):
            if self._options.table:
                stop, is_table_end = header, True
                break
            start = self._find_trailer(layout, blank, nonblank, header)
            between = nonblank[
                np.searchsorted(nonblank, start) : np.searchsorted(nonblank, header)
            ].tolist()
            if not is_repeat or not all(self._is_title_or_credit(layout, i) for i in between):
                raise LineError(
                    int(layout.line_offsets[header]),
                    "a second table starts here; choose one with --table 1, --table 2, ...",
                )
            following = nonblank[np.searchsorted(nonblank, header, side="right") :]
            is_row[start : following[0] if len(following) else stop] = False
            repeats.append(header)
        if is_final or is_table_end:
            is_row[self._find_trailer(layout, blank, nonblank, stop) :] = False
        else:
            stop = self._defer_trailer(layout, blank, empty, nonblank, is_row)
        is_skipped = ~(is_row | empty)[:stop]
        skipped = _group_skipped(layout, np.flatnonzero(is_skipped)[1:], blank, repeats)
        return Classification(is_row[:stop], blank, stop, skipped, is_table_end)

    def _defer_trailer(
        self, layout: RecordLayout, blank: Array, empty: Array, nonblank: Array, is_row: Array
    ) -> int:
        """The first record whose kind depends on the next block. Clears `is_row` in a long gap."""
        count, gap_start = len(blank), int(nonblank[-1]) + 1 if len(nonblank) else 1
        if layout.bounds[-1] - layout.bounds[gap_start] > MAX_GAP_BYTES:
            is_row[self._find_trailer(layout, blank, nonblank, count) :] = False
            return count - 1
        start = self._find_trailer(layout, blank, nonblank, count, has_more_input=True)
        if start > 1 and not is_row[start - 1]:  # a repeated header, with no row below it yet
            start -= 1
        # Of the empty lines above the first undecided one, the next block needs only the last.
        deferred = np.flatnonzero(~empty[start:])
        return max(start, (start + int(deferred[0]) if len(deferred) else count) - 1)

    def _is_title(self, layout: RecordLayout, index: int) -> bool:
        return layout.get_record(index).removeprefix(BOM).strip() in self._dialect.titles

    def _is_title_or_credit(self, layout: RecordLayout, index: int) -> bool:
        """Whether the record is text that `cat` leaves between rows and a repeated header."""
        text = layout.get_record(index).decode(errors="replace")
        return self._is_title(layout, index) or bool(SOURCE_NOTE_PATTERN.match(text))

    def _get_cells(self, layout: RecordLayout, index: int) -> list[str]:
        return split_cells(layout.get_record(index), self._dialect.delimiter)

    def _find_blank_records(self, layout: RecordLayout) -> tuple[Array, Array]:
        """Masks of the records with no value, and of those with no separator or quote either."""
        data = np.frombuffer(layout.text, np.uint8)
        starts, ends = layout.bounds[:-1], layout.bounds[1:] - 1
        blank = self._blank_bytes[data[starts]]
        candidates = np.flatnonzero(blank)
        for offset in range(1, _PROBED_BYTES):
            candidates = candidates[ends[candidates] - starts[candidates] >= 2 * offset]
            inner = data[starts[candidates] + offset], data[ends[candidates] - offset]
            is_still_blank = self._blank_bytes[inner[0]] & self._blank_bytes[inner[1]]
            blank[candidates[~is_still_blank]] = False
            candidates = candidates[is_still_blank]
        for index in candidates.tolist():
            blank[index] = is_blank(layout.get_record(index), self._dialect.delimiter)
        empty = blank.copy()
        if blank.any():
            empty &= (layout.field_counts == 1) & (data[starts] != ord('"'))
        return blank, empty

    def _find_headers(self, layout: RecordLayout, blank: Array) -> list[tuple[int, bool]]:
        """Records that head a table, and whether each repeats this table's header."""
        headers = {}
        after_blank = np.flatnonzero(blank[:-2] & ~blank[1:-1]) + 1
        if self.pattern.has_values and len(after_blank) < max(100, len(blank) // 10):
            for gap_end in after_blank.tolist():
                headers.update(dict.fromkeys(self._find_other_header(layout, gap_end), False))
        headers.update(dict.fromkeys(self._find_repeated_headers(layout), True))
        return sorted(headers.items())

    def _find_other_header(self, layout: RecordLayout, first: int) -> list[int]:
        """Words above numbers, or a row of years, after a blank line and perhaps a title."""
        for index in range(first, min(first + 5, len(layout.field_counts) - 1)):
            cells, below = self._get_cells(layout, index), self._get_cells(layout, index + 1)
            if any(map(NUMBER_PATTERN.fullmatch, cells)):
                rows = [below, *self._dialect.sample[:1]]
                is_header = _is_year_sequence(cells) and not any(map(_is_year_sequence, rows))
                return [index] if is_header and len(below) == len(cells) else []
            if len(below) == len(cells) and is_numeric_header(cells, below, self._options.na):
                return [index]
        return []

    def _find_repeated_headers(self, layout: RecordLayout) -> list[int]:
        if all(NUMBER_PATTERN.fullmatch(cell) for cell in self._header if cell):
            return []
        data = np.frombuffer(layout.text, np.uint8)
        starts, last = layout.bounds[:-1], len(data) - 1
        text = self._dialect.header_text
        header_text = b" ".join(text.split()) if self._dialect.delimiter == " " else text
        first_bytes = data[starts]
        headers = []
        for prefix in (header_text[:12], (BOM + header_text)[:12]):
            candidates = np.flatnonzero(first_bytes == prefix[0])
            for offset, byte in enumerate(prefix):
                positions: Array = starts[candidates] + offset
                is_match: Array = data[positions.clip(max=last)] == byte
                candidates = candidates[is_match]
            headers += [
                i for i in candidates.tolist() if i and self._get_cells(layout, i) == self._header
            ]
        return headers

    def _find_trailer(
        self,
        layout: RecordLayout,
        blank: Array,
        nonblank: Array,
        stop: int,
        has_more_input: bool = False,
    ) -> int:
        """The start of the blank lines and footnotes that end at record `stop`.

        With `has_more_input`, lines without numbers count too: they may head another table.
        """
        last = nonblank[: np.searchsorted(nonblank, stop)][-_MAX_NOTE_LINES - 1 :].tolist()
        last_attached = 0  # the last line so far that no blank line or note detaches from the rows
        for index in reversed(last):
            cells = self._get_cells(layout, index)
            line_class = self.pattern.classify(cells, layout.get_record(index))
            is_non_numeric = self.pattern.has_values and not any(
                map(NUMBER_PATTERN.fullmatch, cells)
            )
            is_title = self._is_title(layout, index) and not NUMBER_PATTERN.fullmatch(cells[0])
            if cells == self._header:
                return max(index, last_attached) + 1
            if line_class is LineClass.NOTE or is_title or (has_more_input and is_non_numeric):
                last_attached = 0
            elif line_class is LineClass.ROW:
                return max(index, last_attached) + 1
            else:
                last_attached = 0 if blank[index - 1] else last_attached or index
        return (last[-1] if len(last) > _MAX_NOTE_LINES else last_attached) + 1


def _group_skipped(
    layout: RecordLayout, records: Array, blank: Array, repeats: list[int]
) -> tuple[SkippedLines, ...]:
    is_header = np.isin(records, repeats)
    groups = {
        LineKind.SEPARATORS: records[blank[records]],
        LineKind.HEADER: records[is_header],
        LineKind.NOTE: records[~blank[records] & ~is_header],
    }
    skipped = [
        SkippedLines(kind, len(group), layout.get_line(group[0]))
        for kind, group in groups.items()
        if len(group)
    ]
    return tuple(sorted(skipped, key=lambda lines: lines.first.offset))


def _is_year_sequence(cells: list[str]) -> bool:
    """Two or more consecutive years, and no other number."""
    numbers = [cell.strip() for cell in cells if NUMBER_PATTERN.fullmatch(cell)]
    if len(numbers) < 2 or not all(re.fullmatch(r"(19|20)[0-9]{2}", cell) for cell in numbers):
        return False
    return {int(later) - int(earlier) for earlier, later in pairwise(numbers)} in ({1}, {-1})
