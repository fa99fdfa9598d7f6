"""The format-independent parts of a report."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Self

from msgspec import Struct


class Terminal(Struct, frozen=True):
    """The terminal that a report is written to."""

    columns: int
    use_color: bool


class FormattedNumber(str):
    """A formatted number, optionally with parentheses or stars. Any other cell is user text.

    `value` is the unrounded number, for a workbook. It is kept when stars or brackets are added
    with `+`, as in `"(" + error + ")"`, but not by an f-string.
    """

    value: float | None

    def __new__(cls, text: str, value: float | None = None) -> Self:
        number = super().__new__(cls, text)
        number.value = text.value if value is None and isinstance(text, FormattedNumber) else value
        return number

    def __add__(self, suffix: str) -> str:
        text = f"{self}{suffix}"
        return text if suffix.strip("*)]") else FormattedNumber(text, self.value)

    def __radd__(self, prefix: str) -> str:
        text = f"{prefix}{self}"
        return text if prefix.strip("([") else FormattedNumber(text, self.value)


class Title(Struct, frozen=True):
    text: str
    is_main: bool = True


class KeyValues(Struct, frozen=True):
    """(label, value) pairs in two columns, below the full-width pairs in `wide`."""

    left: Sequence[tuple[str, str]]
    right: Sequence[tuple[str, str]] = ()
    wide: Sequence[tuple[str, str]] = ()

    def list_rows(self) -> list[Row]:
        """The pairs as rows of four cells: label, value, label, value."""
        pairs = zip_longest([*self.wide, *self.left], self.right, fillvalue=("", ""))
        return [(*left, *right) for left, right in pairs]


type Row = Sequence[str]


class Grid(Struct, frozen=True):
    """Rows of a label and values. `heat_values`, in [-1, 1], set the background of the values."""

    header_rows: Sequence[Row]
    sections: Sequence[Sequence[Row]]
    heat_values: Sequence[Sequence[float]] = ()
    # Whether columns may move to further panels if the grid exceeds the page width.
    is_splittable: bool = False
    text_column_count: int = 1  # the leading columns, which Markdown and LaTeX align left


class Notes(Struct, frozen=True):
    lines: Sequence[str]


type DocumentPart = Title | KeyValues | Grid | Notes
