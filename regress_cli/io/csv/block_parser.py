"""Parsing one block of delimited text: structure validation, then the selected columns."""

from collections.abc import Callable

import numpy as np
import polars as pl
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.io.chunk import Chunk, ColumnSelection
from regress_cli.io.csv.dialect import Dialect
from regress_cli.io.csv.fields import LINE_TOO_LONG_MESSAGE, split_cells
from regress_cli.io.csv.row_checks import describe_truncation, measure_rows, reject_long_rows
from regress_cli.io.csv.row_classifier import Classification, RowClassifier
from regress_cli.io.csv.structure import (
    UNCLOSED_QUOTE_MESSAGE,
    LineError,
    RecordLayout,
    scan_records,
)
from regress_cli.io.line_report import Line, LineReport
from regress_cli.io.numbers import MISSING_NUMBERS
from regress_cli.io.options import InputOptions
from regress_cli.io.subtotals import mark_total_labels

_SWAPPED_MARKS = {",": ".", ".": ","}


class ByteBlock(Struct, frozen=True):
    """The last of `parts` is a newline added at the end of a file that lacks one, or empty."""

    parts: tuple[bytes, ...]
    is_final: bool

    def is_possibly_truncated(self) -> bool:
        """Whether the file ends here without a line end or a closing quote."""
        *content, added_newline = self.parts
        last = next(filter(None, reversed(content)), b"")
        return added_newline == b"\n" and not last.endswith((b"\r", b'"'))


class ParsedBlock[Value](Struct, frozen=True):
    chunk: Chunk
    value: Value
    line_count: int
    leftover: bytes
    is_table_end: bool


class BlockParser:
    """Parses blocks to chunks. It caches the fastest parse per column; results are unaffected."""

    def __init__(self, dialect: Dialect, options: InputOptions, is_echoed: bool = False) -> None:
        self._dialect, self._options, self._is_echoed = dialect, options, is_echoed
        self._classifier = RowClassifier(dialect, options)
        self.has_values = self._classifier.pattern.has_values
        self._names = [str(index) for index in range(dialect.width)]
        self._header = dialect.delimiter.join(self._names).encode() + b"\n"
        self._null_tokens: dict[str, str] = {}
        self._text_indexes: set[int] = set()
        for index, cells in enumerate(zip(*dialect.sample[:20], strict=False)):
            non_numeric = {cell for cell in cells if not _is_float(cell)}
            # Until a number occurs, None may be a label.
            if non_numeric != set(cells) or any(
                cell.lower() not in MISSING_NUMBERS for cell in non_numeric
            ):
                self._record_tokens(index, non_numeric)

    def parse[Value](
        self, selection: ColumnSelection, convert: Callable[[Chunk], Value], block: ByteBlock
    ) -> ParsedBlock[Value]:
        text = b"".join((self._header, *block.parts))
        if not text.endswith((b"\n", b"\r")):
            raise LineError(len(text.splitlines()) - 1, LINE_TOO_LONG_MESSAGE)
        layout = scan_records(text, self._dialect.delimiter)
        classification = self._classifier.classify_records(layout, block.is_final)
        if block.is_final and layout.unclosed_text and not classification.is_table_end:
            raise LineError(int(layout.line_offsets[-1]), UNCLOSED_QUOTE_MESSAGE)
        if len(layout.unclosed_text) > limits.MAX_LINE_BYTES:
            raise LineError(int(layout.line_offsets[-1]), LINE_TOO_LONG_MESSAGE)
        rows = np.flatnonzero(classification.is_row)
        report = self._check_rows(layout, classification, selection, block)
        lengths = np.diff(layout.bounds[: classification.stop + 1])
        if len(rows) and lengths[rows].max() > limits.MAX_LINE_BYTES:
            raise LineError(
                int(layout.line_offsets[rows[lengths[rows].argmax()]]), LINE_TOO_LONG_MESSAGE
            )
        end = layout.bounds[classification.stop]
        text = layout.text[:end]
        if len(rows) < classification.stop - 1:
            byte_mask = np.repeat(np.append(True, classification.is_row[1:]), lengths)
            text = np.frombuffer(text, np.uint8)[byte_mask].tobytes()

        if self._is_echoed:
            _validate_utf8(layout, rows)
        lines = layout.line_offsets[rows] - 1
        chunk = Chunk(
            self._parse_columns(text, selection, len(rows)), len(rows), line_report=report
        )
        if len(rows):
            chunk.line_offsets = None if lines[-1] == len(rows) - 1 else lines.astype(np.int32)
            mark_total_labels(chunk, layout, rows, text, self._dialect.delimiter)
        leftover = layout.text[end : layout.bounds[-1]] + layout.unclosed_text
        line_count = int(layout.line_offsets[classification.stop]) - 1
        return ParsedBlock(chunk, convert(chunk), line_count, leftover, classification.is_table_end)

    def _check_rows(
        self,
        layout: RecordLayout,
        classification: Classification,
        selection: ColumnSelection,
        block: ByteBlock,
    ) -> LineReport:
        dialect = self._dialect
        rows = np.flatnonzero(
            classification.is_row & ~classification.is_blank[: classification.stop]
        )
        reject_long_rows(layout, rows, dialect)
        lengths = () if self._options.pad_rows else measure_rows(layout, rows, dialect)
        warnings = []
        if len(rows) and (block.is_final or classification.is_table_end):
            warnings += self._warn_of_prose(layout, int(rows[-1]))
        if block.is_possibly_truncated() and not classification.is_table_end:
            warnings += self._warn_of_truncation(layout, rows, set(selection))
        return LineReport(classification.skipped, dialect.skipped, lengths, tuple(warnings))

    def _warn_of_prose(self, layout: RecordLayout, last_row: int) -> list[Line]:
        record, line = layout.get_record(last_row), layout.get_line(last_row)
        if not self._classifier.pattern.is_prose(
            split_cells(record, self._dialect.delimiter), record
        ):
            return []
        message = f"{line.text} is read as a row; remove it if it is a footnote"
        return [Line(line.offset, message)]

    def _warn_of_truncation(
        self, layout: RecordLayout, rows: Array, used_indexes: set[int]
    ) -> list[Line]:
        dialect, last = self._dialect, len(layout.field_counts) - 1
        cells, line = split_cells(layout.get_record(last), dialect.delimiter), layout.get_line(last)
        if len(rows) and rows[-1] == last:
            is_missing = cells[-1] in self._options.na
            message = (
                None if is_missing else describe_truncation(layout, rows, dialect, used_indexes)
            )
            return [Line(line.offset, message)] if message else []
        if not self._classifier.pattern.is_row_prefix(cells):
            return []
        message = (
            f"the file ends without a newline, and {line.text} was skipped but may be a truncated "
            "row; fetch the file again, or add a newline if it is complete"
        )
        return [Line(line.offset, message)]

    def _parse_columns(
        self, text: bytes, selection: ColumnSelection, row_count: int
    ) -> dict[int, pl.Series]:
        if not selection:
            return {}
        marks = {p: "" if p in self._text_indexes else selection[p]() for p in sorted(selection)}
        try:
            columns = self._read_typed_columns(text, marks)
        except pl.exceptions.ComputeError:
            columns = self._read_csv(text, dict.fromkeys(marks, ""))
            for index in filter(marks.get, marks):
                cells = columns[index]
                plain = cells if marks[index] == "." else cells.str.replace_many(_SWAPPED_MARKS)
                non_numeric = cells.filter(
                    plain.cast(pl.Float64, strict=False).is_null()
                ).drop_nulls()
                self._record_tokens(index, set(non_numeric.head(1000).to_list()))
        if any(len(cells) != row_count for cells in columns.values()):
            raise LineError(1, "the rows from here on cannot be told apart; check their quotes")
        return columns

    def _read_typed_columns(self, text: bytes, marks: dict[int, str]) -> dict[int, pl.Series]:
        comma_marks = {index: mark for index, mark in marks.items() if mark == ","}
        if not comma_marks or self._dialect.delimiter in ",.":
            return self._read_csv(text, marks | dict.fromkeys(comma_marks, ""))
        if b"." not in text and "." not in marks.values():
            return self._read_csv(text, marks)
        # polars accepts 1.234 even with decimal_comma, so the points are made invalid.
        other_marks = {index: mark for index, mark in marks.items() if mark != ","}
        columns = self._read_csv(text.replace(b".", b"?"), comma_marks)
        return columns | self._read_csv(text, other_marks) if other_marks else columns

    def _read_csv(self, text: bytes, marks: dict[int, str]) -> dict[int, pl.Series]:
        """The columns that have a decimal mark as floats, the others as text."""
        tokens = {str(p): t for p in marks if marks[p] and (t := self._null_tokens.get(str(p)))}
        frame = pl.read_csv(
            text,
            separator=self._dialect.delimiter,
            schema={
                n: pl.Float64 if marks.get(p) else pl.String for p, n in enumerate(self._names)
            },
            columns=list(marks),
            null_values=tokens or None,
            quote_char='"' if b'"' in text else None,
            decimal_comma="," in marks.values(),
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )
        return dict(zip(marks, frame.get_columns(), strict=True))

    def _record_tokens(self, index: int, non_numeric_cells: set[str]) -> None:
        """Record a column's null token. polars supports one; any other requires text parsing."""
        for cell in non_numeric_cells - {""}:
            is_missing = cell.lower() in MISSING_NUMBERS and not (
                "." in cell and self._dialect.is_european
            )
            if not is_missing or self._null_tokens.setdefault(str(index), cell) != cell:
                self._text_indexes.add(index)


def _validate_utf8(layout: RecordLayout, rows: Array) -> None:
    """Reject invalid UTF-8, which is harmless in an unused column unless the row is echoed."""
    if not len(rows) or layout.text.isascii():
        return
    start = layout.bounds[rows[0]]
    try:
        layout.text[start : layout.bounds[rows[-1] + 1]].decode()
    except UnicodeDecodeError as error:
        record = np.searchsorted(layout.bounds, start + error.start, side="right") - 1
        raise LineError(
            int(layout.line_offsets[record]),
            "bytes that are not UTF-8 cannot be passed through; "
            "name the file's encoding, as in --encoding cp1252",
        ) from None


def _is_float(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return not cell.endswith(" ")
