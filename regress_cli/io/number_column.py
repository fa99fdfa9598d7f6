"""Columns of numbers: one decimal mark and one notation across all chunks."""

import re
from collections.abc import Iterable
from functools import reduce

import numpy as np
import polars as pl
from msgspec import Struct, field

from regress_cli.arrays import Array
from regress_cli.data.column_store import Column, Storage
from regress_cli.data.dataset import RowLocator
from regress_cli.errors import DataError, quote_text
from regress_cli.io.column_notation import BARE, ZERO_TOKEN, Cell, ColumnNotation
from regress_cli.io.notation import PADDING, split_notation
from regress_cli.io.numbers import (
    create_invalid_value_error,
    get_decimal_marks,
    parse_digits,
    parse_numbers,
)
from regress_cli.io.options import InputOptions
from regress_cli.io.typed import convert_to_float64, convert_to_text

_NO_ROWS = np.empty(0, int)
# Amounts with these prefixes do not have a decimal comma and three decimals.
_POINT_CURRENCY = re.compile(r"[-+( ]*(?:US\$|[$£¥₹])")
# Amounts in these may group thousands with a point, whatever the file's delimiter.
_COMMA_CURRENCIES = frozenset({"EUR", "BRL", "kr", "zł", "Kč", "₺", "₫"})


def has_fraction(chunks: Iterable[Array]) -> bool:
    return any((values > np.floor(values)).any() for values in chunks)


def _intersect_rows(row_sets: Iterable[Array]) -> Array:
    return reduce(lambda left, right: np.intersect1d(left, right, assume_unique=True), row_sets)


class Ambiguity(Struct, frozen=True):
    """The first cell whose value depends on the decimal mark."""

    message: str
    has_comma: bool  # like 1,200 rather than 1.200

    def is_resolved_by(self, notation: ColumnNotation) -> bool:
        """Whether the currency of the whole column implies a decimal point."""
        amount = next(iter(notation.units.values()), None)
        return bool(self.has_comma and amount and _POINT_CURRENCY.match(amount.text))


class ParsedNumbers(Struct):
    """A chunk's values and invalid rows under each candidate decimal mark."""

    cells: pl.Series
    values: dict[str, Array]
    invalid_rows: dict[str, Array]
    excludes_comma: bool
    notation: ColumnNotation = field(default_factory=ColumnNotation)
    unit_rows: Array = _NO_ROWS  # with a currency or a percent sign
    tentative_count: int = 0  # of cells such as 3M
    zero_count: int = 0  # of --zero tokens

    def find_non_numeric_rows(self) -> Array:
        """Return the rows that are invalid under every decimal mark."""
        return _intersect_rows(self.invalid_rows.values())

    def count_numbers_and_words(self) -> tuple[int, int]:
        """Count the cells of each kind. Missing values and --zero tokens are neither."""
        number_count = max(np.count_nonzero(~np.isnan(values)) for values in self.values.values())
        is_tentative = self.notation.is_tentative() and not has_fraction(self.values.values())
        code_count = self.tentative_count if is_tentative else 0
        return (
            int(number_count) - self.zero_count - code_count,
            len(self.find_non_numeric_rows()) + code_count,
        )


def _parse_tokens(tokens: tuple[str, ...]) -> dict[str, Array]:
    """Return the plain numbers among `tokens`, by decimal mark. 99.9 also matches 99,9."""
    if not tokens:
        return dict.fromkeys(".,", np.empty(0))
    point, comma = (parse_numbers(pl.Series(tokens), mark, InputOptions())[0] for mark in ".,")
    return {
        ".": np.where(np.isnan(point), comma, point),
        ",": np.where(np.isnan(comma), point, comma),
    }


class NumberColumn:
    """Stores one parse per decimal mark until the column's values exclude all but one."""

    def __init__(self, name: str, options: InputOptions, storage: Storage) -> None:
        self._name, self._options, self._storage = name, options, storage
        self.marks = get_decimal_marks(options)
        self._columns = {mark: Column(storage) for mark in self.marks}
        self.ambiguity: Ambiguity | None = None
        self.notation = ColumnNotation()
        self._row_count = 0
        self._na_values = _parse_tokens(options.na)
        self._zero_values = _parse_tokens(options.zero)

    def convert(self, cells: pl.Series, is_european: bool) -> ParsedNumbers:
        marks = self.marks
        if cells.dtype != pl.String:
            values_by_mark = dict.fromkeys(marks, convert_to_float64(cells))
            return self._apply_tokens(ParsedNumbers(cells, values_by_mark, {".": _NO_ROWS}, True))
        excludes_comma = False
        if len(marks) > 1 and not is_european:
            excludes_comma = not cells.str.contains("[,，]").any()
        elif len(marks) > 1:
            integers = cells.cast(pl.Int64, strict=False)
            if integers.null_count() == cells.null_count():  # the same under either mark
                values_by_mark = dict.fromkeys(marks, integers.cast(pl.Float64).to_numpy())
                parsed = ParsedNumbers(cells, values_by_mark, {".": _NO_ROWS}, False)
                return self._apply_tokens(parsed)
        parsed = self._parse_with_marks(cells, "." if excludes_comma else marks, excludes_comma)
        if excludes_comma and not _COMMA_CURRENCIES.isdisjoint(parsed.notation.units):
            return self._parse_with_marks(cells, marks)
        return parsed

    def _parse_with_marks(
        self, cells: pl.Series, marks: str, excludes_comma: bool = False
    ) -> ParsedNumbers:
        results = {mark: parse_numbers(cells, mark, self._options) for mark in marks}
        parsed = ParsedNumbers(
            cells,
            {mark: values for mark, (values, _) in results.items()},
            {mark: invalid_rows for mark, (_, invalid_rows) in results.items()},
            excludes_comma,
        )
        if len(rows := parsed.find_non_numeric_rows()):
            self._apply_notation(parsed, rows)
        return self._apply_tokens(parsed)

    def _apply_notation(self, parsed: ParsedNumbers, rows: Array) -> None:
        """Parse the `rows` that are not plain numbers, and update `parsed` in place."""
        text = parsed.cells.gather(rows).str.strip_chars(PADDING)
        parts = split_notation(text).with_columns(row=pl.Series(rows), text=text)
        parts = parts.filter(pl.col("digits").is_not_null() & ~text.is_in(self._options.zero))
        rows = parts["row"].to_numpy()
        for mark, values in parsed.values.items():
            numbers = parse_digits(parts["digits"], mark, self._options, parts["exponent"])
            values[rows] = numbers.to_numpy()
            invalid_rows = parsed.invalid_rows[mark]
            parsed.invalid_rows[mark] = invalid_rows[np.isnan(values[invalid_rows])]
        parsed.notation = ColumnNotation.from_parts(parts)
        parsed.unit_rows = rows[parts["unit"].is_not_null().to_numpy()]
        parsed.tentative_count = int(parts["is_tentative"].sum())

    def _apply_tokens(self, parsed: ParsedNumbers) -> ParsedNumbers:
        """Apply --na and --zero to `parsed` in place. A numeric token matches by value."""
        if self._options.na:
            for mark, values in parsed.values.items():
                parsed.values[mark] = np.where(
                    np.isin(values, self._na_values[mark]), np.nan, values
                )
        if not self._options.zero:
            return parsed
        text = convert_to_text(parsed.cells).fill_null("").str.strip_chars(PADDING)
        is_token = text.is_in(self._options.zero).to_numpy()
        for mark, values in parsed.values.items():
            is_zero = is_token | np.isin(values, self._zero_values[mark])
            parsed.values[mark] = np.where(is_zero, 0.0, values)
            if is_zero.any():
                row = int(is_zero.argmax())
                parsed.notation.features[ZERO_TOKEN] = Cell(row, text[row])
        parsed.invalid_rows = {
            mark: rows[~is_token[rows]] for mark, rows in parsed.invalid_rows.items()
        }
        parsed.zero_count = int(is_token.sum())
        return parsed

    def _record_notation(self, parsed: ParsedNumbers) -> None:
        values = parsed.values[self.marks[0]]
        if BARE not in self.notation.features:
            is_bare = np.abs(values) > 0
            is_bare[parsed.unit_rows] = False
            if is_bare.any():
                row = int(is_bare.argmax())
                text = convert_to_text(parsed.cells.slice(row, 1)).item()
                parsed.notation.features[BARE] = Cell(row, text.strip())
        self.notation.merge(parsed.notation, self._row_count)
        self._row_count += len(values)

    def append(self, parsed: ParsedNumbers, locate_row: RowLocator) -> None:
        candidate_marks = self.marks
        if parsed.excludes_comma and len(candidate_marks) > 1 and self.ambiguity is None:
            candidate_marks = "."
        if any(mark not in parsed.values for mark in candidate_marks):
            parsed = self._parse_with_marks(parsed.cells, candidate_marks)
        marks = "".join(
            mark for mark in candidate_marks if not len(parsed.invalid_rows.get(mark, ()))
        )
        if not marks:
            raise self._create_parse_error(parsed, candidate_marks, locate_row)
        self.marks = marks
        self._record_notation(parsed)
        self._columns = {mark: self._columns[mark] for mark in marks}
        for mark in marks:
            self._columns[mark].append(parsed.values[mark])
        if len(marks) > 1 and self.ambiguity is None:
            point_values, comma_values = parsed.values["."], parsed.values[","]
            differing = np.flatnonzero((point_values != comma_values) & ~np.isnan(point_values))
            if len(differing):
                row = int(differing[0])
                message = (
                    f"{locate_row(row)}: {quote_text(parsed.cells[row].strip())} in the column "
                    f"{quote_text(self._name)} can be {point_values[row]:.15g} or "
                    f"{comma_values[row]:.15g}; give the decimal mark, --decimal . or --decimal ,"
                )
                self.ambiguity = Ambiguity(message, has_comma="," in parsed.cells[row])

    def _create_parse_error(
        self, parsed: ParsedNumbers, marks: str, locate_row: RowLocator
    ) -> DataError:
        parsed = self._parse_with_marks(parsed.cells, ".,")
        invalid_rows = parsed.find_non_numeric_rows()
        if len(invalid_rows):
            row = int(invalid_rows[0])
            return create_invalid_value_error(
                self._name, locate_row(row), parsed.cells[row].strip()
            )
        row = int(min((parsed.invalid_rows[mark] for mark in marks), key=len)[0])
        return DataError(
            f"{locate_row(row)}: {quote_text(parsed.cells[row].strip())} does not have the "
            f"decimal mark of the rest of the column {quote_text(self._name)}; "
            f"correct it, or set --decimal"
        )

    def get_ambiguity(self) -> Ambiguity | None:
        """Return the first ambiguous cell, unless other cells have excluded one decimal mark."""
        return self.ambiguity if len(self.marks) > 1 else None

    def get_column(self) -> Column:
        """Return the values. They assume a decimal point if both marks remain."""
        return self._columns[self.marks[0]]

    def finish(self) -> Column:
        ambiguity = self.get_ambiguity()
        if ambiguity and not ambiguity.is_resolved_by(self.notation):
            raise DataError(ambiguity.message)
        return self.get_column()
