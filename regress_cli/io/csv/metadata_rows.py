"""Recognizing the lines between a header and the first row: units, tickers and descriptions.

An ambiguous line is a row, so that a bad value in it is reported.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile, zip_longest

from regress_cli.io.csv.fields import NUMBER_PATTERN, is_placeholder, is_value, remove_currency
from regress_cli.io.notation import DASHES
from regress_cli.io.options import InputOptions

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(1[6-9]|2[01])\d\d"
_DATE = re.compile(
    rf"(?i)(\d\d?[-/.]\d\d?[-/.]\d\d|{_YEAR}[-/.]\d\d?[-/.]\d|(\d\d?[- ]?)?{_MONTH}[- ]?\d).*"
    rf"|{_YEAR}([-/]\d\d?|[-: ]?[qmwh]\d\d?| {_MONTH})|(q[1-4][- ]?|\d\d?/){_YEAR}"
)
_INTEGER_DATE = re.compile(rf"{_YEAR}((0[1-9]|1[012])([0-3]\d)?)?")
_UNIT_SYMBOL = re.compile(r"[(\[]?[%‰$€£¥°][)\]]?")
# Infinities, truth values and a spreadsheet's errors are spelled with letters, but are data.
_SPELLED_VALUE = re.compile(r"(?i)[-+]?inf(inity)?|true|false|#[A-Z/0]+[!?]")


def count_metadata_rows(header: list[str], rows: list[list[str]], options: InputOptions) -> int:
    """Count the leading `rows` that describe the columns. `rows` are the first below `header`."""
    columns = list(zip_longest(*rows, fillvalue=""))
    key_index = next((index for index, cells in enumerate(columns) if any(cells)), 0)
    first_date = _find_first_date(columns[key_index]) if rows else None

    @cache
    def get_numeric_cells(index: int) -> set[str]:
        return set(_get_numeric_cells(columns[index][first_date:], options))

    def is_metadata(row: list[str]) -> bool:
        if row == [name.strip() for name in header]:  # reported as a repeated header
            return False
        if _is_column_numbering(row):
            return True
        key = row[key_index] if key_index < len(row) else ""
        if first_date and _is_word(key, options) and not any(map(str.isdigit, key)):
            return True
        has_word = False
        for index, cell in enumerate(row):
            if cell.strip("-–") and (numeric_cells := get_numeric_cells(index)):
                # A word that occurs again among the numbers is a value, such as "refused".
                if not _is_word(cell, options) or cell in numeric_cells:
                    return False
                has_word = True
        return has_word

    return len(list(takewhile(is_metadata, rows[:first_date])))


def find_index_name(header: list[str], metadata: list[list[str]]) -> str | None:
    """The first column's name, where pandas writes it alone below a header of several lines."""
    if not metadata or any(metadata[-1][1:]) or len(metadata[-1]) < 2:
        return None
    levels = metadata[:-1]
    is_header = all(
        cell and not NUMBER_PATTERN.fullmatch(cell)
        for row in levels
        for name, cell in zip(header[1:], row[1:], strict=False)
        if name.strip()
    )
    return metadata[-1][0] if is_header and (levels or not header[0]) else None


def _is_column_numbering(row: list[str]) -> bool:
    """Whether `row` is (1), (2), (3) and so on, which would otherwise parse as negative numbers."""
    cells = list(filter(None, row))
    return len(cells) > 1 and cells == [f"({number})" for number in range(1, len(cells) + 1)]


def _is_word(cell: str, options: InputOptions) -> bool:
    if _UNIT_SYMBOL.fullmatch(cell):
        return True
    return not (
        is_placeholder(cell, (*options.na, *options.zero))
        or re.match(r"\W*\d", cell)
        or _SPELLED_VALUE.fullmatch(cell)
        or is_value(cell)
        or remove_currency(cell).strip() in DASHES
    )


def _find_first_date(cells: Sequence[str]) -> int | None:
    """The index of the first date, if most cells from there on are dates."""
    for pattern in (_DATE, _INTEGER_DATE):
        indexes = [index for index, cell in enumerate(cells) if pattern.fullmatch(cell)]
        if indexes and 5 * len(indexes) >= 4 * (indexes[-1] + 1 - indexes[0]):
            is_majority = 2 * len(indexes) > len(cells) - indexes[0]
            if is_majority and (pattern is _DATE or len(indexes) > indexes[0]):
                return indexes[0]
    return None


def _get_numeric_cells(cells: Sequence[str], options: InputOptions) -> list[str]:
    """The cells from the first number on, if the column is numeric; otherwise none."""
    present = [cell for cell in cells if not is_placeholder(cell, options.na)]
    start = next((index for index, cell in enumerate(present) if is_value(cell)), len(present))
    return present[start:] if 2 * sum(map(is_value, present)) > len(present) else []
