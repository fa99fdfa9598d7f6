"""Recognising a last cell that was cut off, by comparing it with the cells above it."""

import re
from statistics import median

from regress_cli.io.csv.fields import is_value

_UNFINISHED_NUMBER = re.compile(r"[-+−]|[-+−]?[\d.,]*\d([.,]|[eE][-+]?)")
_FRACTION = re.compile(r"[.,][^.,]*$")
_MIN_CELLS = 5
_MIN_CELLS_FOR_ONE_DIGIT = 20  # fewer may all have the same length by chance
_RARE_SHARE = 0.01


def is_likely_truncated(cell: str, column: list[str]) -> bool:
    """`column` holds the cells of the preceding rows."""
    if cell in column or not column:
        return False
    if not cell:
        return len(column) >= _MIN_CELLS_FOR_ONE_DIGIT
    values = list(filter(is_value, column))
    if 2 * len(values) <= sum(map(bool, column)):
        # Among distinct names, Niger is no evidence of Nigeria.
        longer = [label for label in column if label.startswith(cell)]
        return len(longer) > len(set(longer))
    if _UNFINISHED_NUMBER.fullmatch(cell):
        return not any(map(_UNFINISHED_NUMBER.fullmatch, values))
    return is_value(cell) and _has_too_few_digits(cell, values)


def _has_too_few_digits(cell: str, values: list[str]) -> bool:
    has_fractions = 2 * sum(bool(_FRACTION.search(value)) for value in values) > len(values)
    count_digits = _count_decimals if has_fractions else _count_digits
    digit_count, counts = count_digits(cell), list(map(count_digits, values))
    if len(counts) < _MIN_CELLS_FOR_ONE_DIGIT:
        return len(counts) >= _MIN_CELLS and digit_count <= min(counts) - 2
    is_rare = sum(count <= digit_count for count in counts) <= _RARE_SHARE * len(counts)
    return is_rare and (digit_count <= median(counts) - 2 or min(counts) == max(counts))


def _count_digits(cell: str) -> int:
    return sum(map(str.isdigit, cell))


def _count_decimals(cell: str) -> int:
    """With the exponent's digits, which a cut removes first."""
    fraction = _FRACTION.search(cell)
    return _count_digits(fraction[0]) if fraction else 0
