"""The notation of a whole column: its conflicts, and the note that says how it was read."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl
from msgspec import Struct, field

from regress_cli.data.dataset import RowLocator
from regress_cli.errors import DataError, quote_text

# The features of a cell, besides the flags of `split_notation`.
BARE = "is_bare"  # a nonzero number without a unit
ZERO_TOKEN = "is_zero_token"
_SEPARATOR = "has_separator"
_FEATURE_NOTES = {
    "is_dash": "a currency with a dash as 0",
    "is_accounting": "parentheses or a trailing minus as negative",
    "has_suffix": "K, M and B as thousands, millions and billions",
    "is_full_width": "full-width digits as digits",
    ZERO_TOKEN: "the --zero text as 0",
}


class Cell(NamedTuple):
    row: int
    text: str


class ColumnNotation(Struct):
    """The first cell with each unit and each feature. The result of merging ignores chunking."""

    units: dict[str, Cell] = field(default_factory=dict)
    features: dict[str, Cell] = field(default_factory=dict)

    @classmethod
    def from_parts(cls, parts: pl.DataFrame) -> ColumnNotation:
        """`parts` is a result of `split_notation`, with each cell's `row` and `text`."""
        first_units = parts.filter(pl.col("unit").is_first_distinct()).drop_nulls("unit")
        rows = first_units.select("unit", "row", "text").iter_rows()
        notation = cls({unit: Cell(row, text) for unit, row, text in rows})
        has_separator = pl.col("digits").str.contains("[.,]").alias(_SEPARATOR)
        for flags in parts.select(pl.col(pl.Boolean), has_separator):
            if flags.any():
                index = flags.arg_true()[0]
                notation.features[flags.name] = Cell(parts["row"][index], parts["text"][index])
        return notation

    def merge(self, later: ColumnNotation, first_row: int) -> None:
        """Add the cells of `later`, whose row indexes start at `first_row`."""
        for cells, later_cells in ((self.units, later.units), (self.features, later.features)):
            for key, cell in later_cells.items():
                cells.setdefault(key, Cell(first_row + cell.row, cell.text))

    def is_tentative(self) -> bool:
        """Whether cells such as 3M lack a cell with a decimal mark to confirm them as numbers."""
        return "is_tentative" in self.features and _SEPARATOR not in self.features

    def validate(self, name: str, locate_row: RowLocator, has_fraction: Callable[[], bool]) -> None:
        """Raise DataError on a conflict. `has_fraction` tells if any value is not an integer."""
        cells = list(self.units.values())
        if "%" in self.units and BARE in self.features:
            cells.append(self.features[BARE])
        if len(cells) > 1:
            first, second, *_ = sorted(cells)
            problem, remedy = "two currencies", "convert the amounts to one currency"
            if self.units.get("%") in (first, second):
                problem, remedy = "percentages with other numbers", "write % in all cells or none"
            raise DataError(
                f"{locate_row(second.row)}: the column {quote_text(name)} mixes {problem}, "
                f"{quote_text(second.text)} here and {quote_text(first.text)} at "
                f"{locate_row(first.row)}; {remedy}, or write C({name}) for categories"
            )
        if self.is_tentative() and not has_fraction():
            cell = self.features["is_tentative"]
            raise DataError(
                f"{locate_row(cell.row)}: {quote_text(cell.text)} in the column {quote_text(name)} "
                "may be a number or a code; give it a decimal mark, as in 3.0M, if it is a number, "
                f"or write C({name}) for categories"
            )

    def format_notes(self, name: str) -> list[str]:
        """Return the column's note, or none for plain numbers."""
        rules = [
            "percentages as fractions (5% is 0.05)" if unit == "%" else f"amounts in {unit}"
            for unit in self.units
        ]
        rules += [
            f"{note} (first: {quote_text(self.features[feature].text)})"
            for feature, note in _FEATURE_NOTES.items()
            if feature in self.features
        ]
        return [f"{quote_text(name)} is read as numbers: {'; '.join(rules)}."] if rules else []
