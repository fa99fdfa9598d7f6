"""Distinguishing footnotes from last rows. An ambiguous line is a row, so errors are reported.

The classification is independent of the columns in use, so every pass finds the same rows.
"""

import re
from enum import Enum, auto

from regress_cli.io.csv.dialect import Dialect
from regress_cli.io.csv.fields import is_placeholder, is_value

SOURCE_NOTE_PATTERN = re.compile(
    r"(?i)\W*(©|(data )?(sources?|notes?|quelle|fuente)\b|copyright\b)"
)
_NOTE_MARK = re.compile(r"\W*[#*†]|[(\[]|\W{3,}$")


class LineClass(Enum):
    ROW = auto()
    NOTE = auto()
    NOTE_IF_DETACHED = auto()  # from the rows, by a blank line or another note


def has_note_prefix(cell: str) -> bool:
    return bool(SOURCE_NOTE_PATTERN.match(cell) or _NOTE_MARK.match(cell))


class RowPattern:
    """What the first rows of a table have in common, and whether a line departs from it."""

    def __init__(self, dialect: Dialect, na: tuple[str, ...]) -> None:
        self._dialect, self._na = dialect, na
        names, columns = dialect.headers.original_names, dialect.get_sample_columns()
        # A spreadsheet's table need not start in the first column.
        self._first_column = next(
            (index for index, name in enumerate(names) if name or columns[index]), 0
        )
        self._width = dialect.width - self._first_column
        self._value_columns = [
            index
            for index, cells in enumerate(columns[self._first_column :])
            if self._is_mostly_values(cells)
        ]
        labels = columns[self._first_column][:-1]  # the last may be the line in question
        self._max_label_words = max((len(label.split()) for label in labels), default=0)
        self.has_values = bool(self._value_columns)

    def classify(self, cells: list[str], record: bytes) -> LineClass:
        cells = self._strip_margins(cells)
        first, is_full = cells[0], len(cells) == self._width
        if is_value(first):
            return LineClass.ROW if len(cells) > 1 or is_full else LineClass.NOTE_IF_DETACHED
        if any(map(is_value, cells)):
            return self._classify_with_values(cells, record)
        if is_full and (self._has_only_placeholders(cells) or not self.has_values):
            return LineClass.ROW
        is_alone = not any(cells[1:])
        is_sentence = len(first.split()) > 2 and (is_alone or not is_full)
        if has_note_prefix(first) or is_sentence or self.is_prose(cells, record):
            return LineClass.NOTE
        is_first_numeric = 0 in self._value_columns and not is_placeholder(first, self._na)
        is_note = is_first_numeric and is_alone and self._width > 1
        return LineClass.NOTE if is_note else LineClass.NOTE_IF_DETACHED

    def is_prose(self, cells: list[str], record: bytes) -> bool:
        """Whether a sentence's punctuation, and not the table's separators, splits the line."""
        if self._dialect.delimiter == " ":
            return has_note_prefix(cells[0]) and len(cells) != self._width
        separator = self._dialect.delimiter.encode()
        is_spaced = 0 < record.count(separator) == record.count(separator + b" ")
        is_sentence = has_note_prefix(cells[0]) or len(cells[0].split()) > 2
        return is_spaced and is_sentence and not self._dialect.is_padded

    def is_row_prefix(self, cells: list[str]) -> bool:
        """Whether `cells` could be what is left of a truncated row."""
        cells = self._strip_margins(cells)
        if not cells[0] or len(cells) >= self._width or has_note_prefix(cells[0]):
            return False
        if 0 in self._value_columns:
            return is_value(cells[0])
        return len(cells[0].split()) <= self._max_label_words

    def _classify_with_values(self, cells: list[str], record: bytes) -> LineClass:
        first, is_full = cells[0], len(cells) == self._width
        is_complete = is_full and all(
            is_value(cells[index]) for index in self._value_columns if index
        )
        is_first_numeric = 0 in self._value_columns
        if self.is_prose(cells, record) and (is_first_numeric or not is_complete):
            return LineClass.NOTE
        if is_complete:
            return LineClass.ROW
        if SOURCE_NOTE_PATTERN.match(first) and (
            is_first_numeric or self._dialect.delimiter == " "
        ):
            return LineClass.NOTE
        return (
            LineClass.NOTE_IF_DETACHED if has_note_prefix(first) and not is_full else LineClass.ROW
        )

    def _has_only_placeholders(self, cells: list[str]) -> bool:
        """Whether the value columns say that their values are missing, as in `Chad,NA,NA`."""
        filled = [cells[index] for index in self._value_columns if cells[index]]
        return bool(filled) and all(is_placeholder(cell, self._na) for cell in filled)

    def _is_mostly_values(self, cells: list[str]) -> bool:
        present = [cell for cell in cells[:20] if not is_placeholder(cell, self._na)]
        return 2 * sum(map(is_value, present)) > len(present)

    def _strip_margins(self, cells: list[str]) -> list[str]:
        if not any(cells[: self._first_column]):
            cells = cells[self._first_column :]
        if not any(cells[self._width :]):
            cells = cells[: self._width]
        return cells or [""]
