"""The base class of the Markdown, LaTeX and HTML writers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import zip_longest
from typing import IO, ClassVar

import polars as pl

from regress_cli.output.cells import Escaper, encode_csv, format_cells, peek_numeric_columns
from regress_cli.output.document import DocumentPart, FormattedNumber, Grid, Notes, Row, Title
from regress_cli.parallel import map_in_order
from regress_cli.results.table_stream import TableStream


class Markup(ABC):
    escape: ClassVar[Escaper]
    row_template: ClassVar[tuple[str, str, str]]  # prefix, separator and suffix
    section_rule: ClassVar[Sequence[str]] = ()  # between the sections of a table
    table_end: ClassVar[Sequence[str]] = ()
    page_start: ClassVar[str] = ""
    page_end: ClassVar[str] = ""

    @abstractmethod
    def render_title(self, text: str, is_main: bool) -> str: ...

    @abstractmethod
    def render_notes(self, lines: Sequence[str]) -> str: ...

    @abstractmethod
    def begin_table(
        self, header_rows: Sequence[Row], is_numeric: Sequence[bool], has_suffixes: bool
    ) -> list[str]:
        """Returns the lines before the body. The cells of `header_rows` are already escaped.

        Numeric columns align right. With `has_suffixes`, they need a margin for stars and brackets.
        """

    def render_number(self, text: str) -> str:
        return self.escape(text)

    def render_row(self, cells: Row) -> str:
        prefix, separator, suffix = self.row_template
        return prefix + separator.join(cells) + suffix

    def _escape_row(self, row: Row) -> Row:
        return [
            self.render_number(cell) if isinstance(cell, FormattedNumber) else self.escape(cell)
            for cell in row
        ]

    def _render_table(
        self, header_rows: Sequence[Row], sections: Sequence[Sequence[Row]], is_numeric: list[bool]
    ) -> str:
        cells = (cell for section in sections for row in section for cell in row)
        has_suffixes = any(isinstance(c, FormattedNumber) and c.endswith(")") for c in cells)
        lines = self.begin_table(list(map(self._escape_row, header_rows)), is_numeric, has_suffixes)
        for index, section in enumerate(sections):
            lines += self.section_rule if index else ()
            lines += [self.render_row(self._escape_row(row)) for row in section]
        return "\n".join([*lines, *self.table_end])

    def _render_part(self, part: DocumentPart) -> str:
        if isinstance(part, Title):
            return self.render_title(self.escape(part.text), part.is_main)
        if isinstance(part, Notes):
            return self.render_notes([self.escape(line) for line in part.lines])
        if isinstance(part, Grid):
            is_numeric = [i >= part.text_column_count for i in range(len(part.header_rows[0]))]
            return self._render_table(part.header_rows, part.sections, is_numeric)
        pairs = zip_longest([*part.wide, *part.left], part.right, fillvalue=("", ""))
        rows = [(*left, *right) for left, right in pairs]
        return self._render_table([], [rows], [False, True] * 2)

    def render_document(self, parts: Sequence[DocumentPart]) -> str:
        """Returns one page that holds all `parts`, with user text escaped."""
        return self.page_start + "\n\n".join(map(self._render_part, parts)) + "\n" + self.page_end

    def write_table(self, out: IO[bytes], stream: TableStream, digits: int | None) -> None:
        """Writes `stream` as one table, with floats to `digits` significant digits."""
        is_numeric, parts = peek_numeric_columns(stream)
        lines = self.begin_table([self._escape_row(stream.headers)], is_numeric, has_suffixes=False)
        out.write((self.page_start + "\n".join(lines) + "\n").encode())

        prefix, separator, suffix = self.row_template

        def encode_rows(part: pl.DataFrame) -> memoryview:
            cells = format_cells(part, self.escape, digits).with_columns(
                (pl.lit(prefix) + pl.first()).alias(part.columns[0])
            )
            cells = cells.with_columns(pl.last() + suffix)
            return encode_csv(cells.select(pl.concat_str(pl.all(), separator=separator)), "never")

        for encoded in map_in_order(encode_rows, parts):
            out.write(encoded)
        out.write(("".join(line + "\n" for line in self.table_end) + self.page_end).encode())
