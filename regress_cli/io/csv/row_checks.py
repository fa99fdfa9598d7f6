"""Checks on the rows of a block: their lengths, and whether the last one is complete."""

import numpy as np

from regress_cli.arrays import Array
from regress_cli.errors import quote_text
from regress_cli.io.csv.dialect import Dialect
from regress_cli.io.csv.fields import split_cells, split_fields
from regress_cli.io.csv.structure import LineError, RecordLayout
from regress_cli.io.csv.truncation import is_likely_truncated
from regress_cli.io.line_report import RowLength, quote_line

_COMPARED_ROWS = 200
_MAX_VECTORIZED_SURPLUS = 32


def measure_rows(layout: RecordLayout, rows: Array, dialect: Dialect) -> tuple[RowLength, ...]:
    """Return the lengths of the first row and the first that differs, for `RowTracker`."""
    if not len(rows):
        return ()
    width, field_counts = dialect.width, layout.field_counts[rows]
    counts = np.minimum(field_counts, width)
    surplus = _count_trailing_separators(dialect)
    if surplus > 0:  # a trailing separator must not stand in for an absent cell
        short_rows = np.flatnonzero(field_counts < width + surplus)
        short_rows = short_rows[_has_suffix_byte(layout, rows[short_rows], dialect.delimiter)]
        remaining_counts: Array = field_counts[short_rows] - surplus
        counts[short_rows] = remaining_counts.clip(min=1)
    if dialect.delimiter == " " and counts.min() < width:
        index = int((counts < width).argmax())
        raise LineError(
            int(layout.line_offsets[rows[index]]),
            f"{counts[index]} values for {width} columns, and spaces do not show which are absent; "
            "write NA in each gap, or use --pad-rows if the absent values are the last ones",
        )
    indexes = sorted({0, int((counts != counts[0]).argmax())})
    return tuple(RowLength(int(counts[index]), layout.get_line(rows[index])) for index in indexes)


def reject_long_rows(layout: RecordLayout, rows: Array, dialect: Dialect) -> None:
    width, delimiter, field_counts = dialect.width, dialect.delimiter, layout.field_counts[rows]
    long_rows = rows[field_counts > width]
    if not len(long_rows):
        return
    surplus = layout.field_counts[long_rows] - width
    is_only_separators = surplus <= _MAX_VECTORIZED_SURPLUS
    for offset in range(min(int(surplus.max()), _MAX_VECTORIZED_SURPLUS)):
        is_only_separators &= _has_suffix_byte(layout, long_rows, delimiter, offset) | (
            surplus <= offset
        )
    # Where the last column may be empty, one separator too many can be a shifted row.
    regular_rows = rows[field_counts == width]
    is_ambiguous = (
        len(regular_rows) > len(long_rows)
        and _has_suffix_byte(layout, regular_rows, delimiter).any()
    )
    header_length = len(split_fields(dialect.header_text, delimiter))
    for index in (long_rows if is_ambiguous else long_rows[~is_only_separators]).tolist():
        cells = split_cells(layout.get_record(index), delimiter)
        # A shifted row fills the next cell; a remark in a spreadsheet's margin stands apart.
        is_in_margin = len(cells) <= header_length and not any(cells[width : width + 1])
        if is_ambiguous or (any(cells[width:]) and not is_in_margin):
            raise LineError(
                int(layout.line_offsets[index]),
                f"{len(cells)} values for {width} columns, "
                f"in {quote_line(layout.get_record(index))}; "
                "put quotes around a value that holds the separator, or remove the surplus",
            )


def describe_truncation(
    layout: RecordLayout, rows: Array, dialect: Dialect, used_columns: set[int]
) -> str | None:
    """A warning if the last cell of `rows`, which has no line end, is in use and looks cut."""
    *preceding, last = (
        split_cells(layout.get_record(index), dialect.delimiter) for index in rows[-_COMPARED_ROWS:]
    )
    column_index = len(last) - 1
    preceding = max(preceding, dialect.sample[:-1], key=len)  # a last block may hold one row
    column = [row[column_index].strip() for row in preceding if column_index < len(row)]
    if column_index not in used_columns or not is_likely_truncated(last[-1], column):
        return None
    return (
        f"the file ends without a newline, and its last value, {quote_text(last[-1])}, "
        "looks truncated; fetch the file again, or add a newline if it is complete"
    )


def _count_trailing_separators(dialect: Dialect) -> int:
    """How many cells beyond the table's width most of the first rows have."""
    lengths = sorted(map(len, dialect.sample))
    return lengths[(len(lengths) - 1) // 2] - dialect.width if lengths else 0


def _has_suffix_byte(
    layout: RecordLayout, records: Array, character: str, offset: int = 0
) -> Array:
    """Whether each record has `character` at `offset` bytes before its last one."""
    data = np.frombuffer(layout.text, np.uint8)
    ends = layout.bounds[records + 1] - 2
    ends = ends - (data[ends] == ord("\r"))
    matches: Array = data[np.maximum(ends - offset, 0)] == ord(character)
    return matches
