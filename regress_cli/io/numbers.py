"""Parsing numbers: missing values, decimal marks and thousands separators."""

import numpy as np
import polars as pl

from regress_cli.arrays import Array
from regress_cli.errors import DataError, quote_text
from regress_cli.io.notation import DASHES, PADDING, split_notation
from regress_cli.io.options import InputOptions

MISSING_NUMBERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "none", ".", "..", "...", ":", "#n/a"}
)
_NEUTRAL_GROUPING = " \xa0\u202f\u2009'’"


def get_decimal_marks(options: InputOptions) -> str:
    return options.decimal or {".": ",", ",": "."}.get(options.thousands or "", ".,")


def is_missing_number(trimmed: pl.Series, options: InputOptions) -> pl.Series:
    is_listed = trimmed.str.to_lowercase().is_in(MISSING_NUMBERS) | trimmed.is_in(options.na)
    return is_listed.fill_null(True)


def parse_numbers(text: pl.Series, mark: str, options: InputOptions) -> tuple[Array, Array]:
    """Parse `text` with the decimal mark `mark`. Return the values and the invalid rows."""
    cell = pl.col("cell")
    plain = cell
    if mark == ",":
        plain = pl.when(~cell.str.contains(".", literal=True)).then(
            cell.str.replace(",", ".", literal=True)
        )
    frame = text.to_frame("cell")
    plain_values = frame.select(plain.cast(pl.Float64, strict=False)).to_series()
    rows = (plain_values.is_null() & text.is_not_null()).arg_true().to_numpy()
    values = plain_values.to_numpy(writable=len(rows) > 0)
    if not len(rows):
        return values, rows

    trimmed = text.gather(rows).str.strip_chars(PADDING)
    is_missing = is_missing_number(trimmed, options).to_numpy()
    if is_missing.all():
        return values, rows[:0]
    parsed = parse_digits(trimmed, mark, options)
    values[rows] = np.where(is_missing, np.nan, parsed.to_numpy())
    return values, rows[parsed.is_null().to_numpy() & ~is_missing]


def parse_digits(
    digits: pl.Series, mark: str, options: InputOptions, exponents: pl.Series | None = None
) -> pl.Series:
    """Parse `digits`, which may have thousands separators. An invalid cell becomes null."""
    other_mark = "," if mark == "." else "."
    grouping = f"[{pl.escape_regex(options.thousands or other_mark + _NEUTRAL_GROUPING)}]"
    groups = rf"[1-9]\d{{0,2}}({grouping}\d{{3}})+"
    if mark == ".":
        groups += r"|[1-9]\d?(,\d\d)+,\d{3}"  # lakhs and crores
    signed = pl.col("cell").str.replace("−", "-", literal=True)
    plain = (
        pl.when(signed.str.contains(rf"^[-+]?({groups})([{mark}]\d*)?$"))
        .then(signed.str.replace_all(grouping, ""))
        .when(~signed.str.contains(other_mark, literal=True))
        .then(signed)
        .str.replace(",", ".", literal=True)
    )
    text = digits.to_frame("cell").select(plain).to_series()
    # Scaling in decimal makes 19.43% the same float as 0.1943.
    return (text if exponents is None else text + exponents).cast(pl.Float64, strict=False)


def find_numbers(text: pl.Series, options: InputOptions | None = None) -> pl.Series:
    """Return whether each cell of `text` is a number, plain or with notation, as booleans.

    Missing values and --zero tokens are False. `text` is taken as one column: 3M is a number only
    if some number in it has a decimal mark. Conflicts, such as two currencies, are not checked.
    """
    options = options or InputOptions()
    trimmed = text.str.strip_chars(PADDING)
    parts = split_notation(trimmed)
    is_number = trimmed.cast(pl.Float64, strict=False).is_not_null()
    for mark in get_decimal_marks(options):
        is_number |= parse_digits(parts["digits"], mark, options, parts["exponent"]).is_not_null()
    is_number &= ~is_missing_number(trimmed, options) & ~trimmed.is_in(options.zero)
    if not parts["digits"].filter(is_number).str.contains("[.,]").any():
        is_number &= ~parts["is_tentative"].fill_null(False)
    return is_number


class InvalidValueError(DataError):
    """The arguments are the column's name, the cell's location and its text."""

    def __str__(self) -> str:
        name, location, text = self.args
        remedy = (
            f"correct it, use --na if it marks a missing value, or write C({name}) for categories"
        )
        if text in DASHES:
            remedy = f"use --na {text} if it marks a missing value, or --zero {text} if it means 0"
        return (
            f"{location}: the column {quote_text(name)} is of numbers but holds "
            f"{quote_text(text)}; {remedy}"
        )


def create_invalid_value_error(name: str, location: str, text: str) -> DataError:
    if "\ufffd" in text:
        return DataError(
            f"{location}: the column {quote_text(name)} holds bytes that are not UTF-8; "
            "name the file's encoding, as in --encoding cp1252"
        )
    return InvalidValueError(name, location, text)
