"""Excel output: cells hold exact numbers, and rounding, stars and brackets are number formats."""

import math
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import chain, zip_longest
from pathlib import Path
from typing import IO, Any

import polars as pl
from msgspec.structs import replace
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from regress_cli import progress
from regress_cli.errors import UsageError
from regress_cli.limits import MAX_XLSX_CELL_CHARACTERS, MAX_XLSX_COLUMNS, MAX_XLSX_ROWS
from regress_cli.output.cells import escape_control_characters
from regress_cli.output.column_types import iter_typed_parts
from regress_cli.output.document import DocumentPart, FormattedNumber, Grid, KeyValues, Notes, Title
from regress_cli.output.text import measure_width
from regress_cli.results.table_stream import TableStream

_NUMBER = re.compile(r"([(\[]?)(-?[\d,]+(?:\.(\d+))?(e[+-]\d+)?)([*)\]]*)")
_CREATION_TIME = datetime(1980, 1, 1)  # constant, so that the output is reproducible
_MIN_DATE = date(1900, 3, 1)  # Excel's calendar is wrong or undefined before it
_MAX_EXACT_INTEGER = 10**15 - 1
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 11, 60
_LINE_HEIGHT = 15  # points


class _ExactFloat(float):
    """XlsxWriter formats a number with 16 digits, but a round trip can need 17."""

    def __format__(self, specification: str) -> str:
        return repr(self)


def _validate_size(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise UsageError(f"Excel allows at most {limit:,} {unit}; write .parquet or .csv instead")


def _build_number_format(match: re.Match[str], suffix_padding: str) -> str:
    """The format that displays a number like the text in `match`."""
    prefix, digits, decimals, exponent, suffix = match.groups("")
    pattern = ("#,##0" if "," in digits else "0") + ("." + "0" * len(decimals) if decimals else "")
    pattern += "E+00" if exponent else ""
    opening, closing = (f'"{text}"' if text else "" for text in (prefix, suffix))
    closing += "".join(f"_{character}" for character in suffix_padding[len(suffix) :])
    return f"{opening}{pattern}{closing}" + (f";{opening}-{pattern}{closing}" if prefix else "")


class _Sheet:
    """A worksheet that is written from top to bottom."""

    def __init__(self, workbook: Workbook) -> None:
        self.worksheet = workbook.add_worksheet("Results")
        self.row_index = 0
        self._workbook = workbook
        self._formats: dict[tuple[Any, ...], Any] = {}

    def get_format(self, **properties: object) -> Any:
        key = tuple(properties.items())
        if key not in self._formats:
            self._formats[key] = self._workbook.add_format(properties)
        return self._formats[key]

    def set_widths(self, widths: Sequence[int]) -> None:
        _validate_size(len(widths), MAX_XLSX_COLUMNS, "columns")
        for index, width in enumerate(widths):
            self.worksheet.set_column(index, index, width)

    def write_text(self, column: int, text: str, cell_format: Any = None) -> None:
        text = escape_control_characters(text)
        _validate_size(len(text), MAX_XLSX_CELL_CHARACTERS, "characters in a cell")
        if text.startswith("<r>") and text.endswith("</r>"):  # write_string would emit it as XML
            fragments = [text[0], text[1], text[2:], *filter(None, [cell_format])]
            self.worksheet.write_rich_string(self.row_index, column, *fragments)
        elif text:
            self.worksheet.write_string(self.row_index, column, text, cell_format)
        else:
            self.worksheet.write_blank(self.row_index, column, None, cell_format)

    def write_value(self, column: int, value: object, float_format: Any = None) -> None:
        """Writes as text a value that Excel cannot represent, such as infinity."""
        position = self.row_index, column
        if isinstance(value, float) and math.isfinite(value):
            self.worksheet.write_number(*position, _ExactFloat(value), float_format)
        elif isinstance(value, bool):
            self.worksheet.write_boolean(*position, value)
        elif isinstance(value, int) and abs(value) <= _MAX_EXACT_INTEGER:
            self.worksheet.write_number(*position, value, self.get_format(num_format="0"))
        elif isinstance(value, date) and value.toordinal() >= _MIN_DATE.toordinal():
            pattern = "yyyy-mm-dd hh:mm:ss" if isinstance(value, datetime) else "yyyy-mm-dd"
            self.worksheet.write_datetime(*position, value, self.get_format(num_format=pattern))
        elif value is not None:
            self.write_text(column, str(value), self.get_format(indent=1))

    def write_cell(
        self, column: int, cell: str, suffix_padding: str = "", /, **style: object
    ) -> None:
        """Writes a cell of a report. `suffix_padding` is the widest suffix in its grid."""
        if isinstance(cell, FormattedNumber) and (match := _NUMBER.fullmatch(cell)):
            value = float(match[2].replace(",", "") if cell.value is None else cell.value)
            pattern = _build_number_format(match, suffix_padding)
            self.write_value(column, value, self.get_format(num_format=pattern, **style))
        else:
            pattern = "@" + "".join(f"_{character}" for character in suffix_padding)
            style |= {"num_format": pattern} if suffix_padding else {}
            self.write_text(column, cell, self.get_format(**style))

    def end_row(self) -> None:
        self.row_index += 1
        validate_row_count(self.row_index)


def validate_row_count(row_count: int) -> None:
    _validate_size(row_count, MAX_XLSX_ROWS, "rows")


@contextmanager
def _open_sheet(out: IO[bytes]) -> Iterator[_Sheet]:
    """The archive is built in a file, so that a pipe receives the same bytes."""
    with tempfile.TemporaryDirectory(prefix="regress-") as directory:
        path = Path(directory, "output.xlsx")
        options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
        try:
            with Workbook(path, options | {"tmpdir": directory}) as workbook:
                workbook.set_properties({"created": _CREATION_TIME})
                sheet = _Sheet(workbook)
                sheet.worksheet.fit_to_pages(1, 0)
                yield sheet
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError
        with path.open("rb") as file:
            shutil.copyfileobj(file, out)


def _measure_column(cells: Sequence[str]) -> int:
    return min(max(max(map(measure_width, cells)) + 2, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)


def _list_rows(part: DocumentPart) -> list[Sequence[str]]:
    if isinstance(part, KeyValues):
        return list(part.list_rows())
    return [*part.header_rows, *chain(*part.sections)] if isinstance(part, Grid) else []


def _write_grid(sheet: _Sheet, grid: Grid) -> None:
    blocks = [block for block in (grid.header_rows, *grid.sections) if block]
    numbers = (c for row in chain(*blocks) for c in row if isinstance(c, FormattedNumber))
    padding = max((text[len(text.rstrip("*)]")) :] for text in numbers), key=len, default="")
    for block in blocks:
        for index, row in enumerate(block):
            rules = {"top": int(index == 0), "bottom": int(index == len(block) - 1)}
            for column, cell in enumerate(row):
                if column < grid.text_column_count:
                    sheet.write_cell(column, cell, align="left", **rules)
                else:
                    sheet.write_cell(column, cell, padding, align="right", **rules)
            sheet.end_row()


def _write_notes(sheet: _Sheet, notes: Notes, widths: Sequence[int]) -> None:
    cell_format = sheet.get_format(text_wrap=True, valign="top")
    for line in notes.lines:
        row = sheet.row_index
        sheet.worksheet.set_row(row, _LINE_HEIGHT * (measure_width(line) // sum(widths) + 1))
        if len(widths) > 1:
            sheet.worksheet.merge_range(row, 0, row, len(widths) - 1, "", cell_format)
        sheet.write_text(0, line, cell_format)
        sheet.end_row()


def write_document(out: IO[bytes], parts: Sequence[DocumentPart]) -> None:
    """Writes `parts` one below another, on one sheet."""
    rows = chain.from_iterable(map(_list_rows, parts))
    widths = list(map(_measure_column, zip_longest(*rows, fillvalue=""))) or [_MAX_COLUMN_WIDTH]
    with _open_sheet(out) as sheet:
        sheet.set_widths(widths)
        sheet.worksheet.hide_gridlines(2)
        for part in parts:
            if isinstance(part, Title):
                sheet.write_cell(0, part.text, bold=True, font_size=13 if part.is_main else 11)
            elif isinstance(part, Notes):
                _write_notes(sheet, part, widths)
            elif isinstance(part, Grid):
                _write_grid(sheet, part)
            else:
                for row in part.list_rows():
                    for column, cell in enumerate(row):
                        style = {"align": "right"} if column % 2 else {"indent": column // 2}
                        sheet.write_cell(column, cell, "", **style)
                    sheet.end_row()
            sheet.end_row()


def write_table(out: IO[bytes], stream: TableStream, digits: int | None) -> None:
    """Writes `stream` below a frozen header. `digits` sets the decimals that are displayed."""
    _validate_size(len(stream.headers), MAX_XLSX_COLUMNS, "columns")
    row_count = 1

    def iter_counted_parts() -> Iterator[pl.DataFrame]:
        nonlocal row_count
        for part in stream.parts:
            row_count += part.height
            validate_row_count(row_count)
            yield part

    parts = iter_typed_parts(replace(stream, parts=iter_counted_parts()))
    first = next(parts)
    with _open_sheet(out) as sheet:
        widths = []
        for column, (header, cells) in enumerate(zip(stream.headers, first, strict=True)):
            sample = cells.head(1000).cast(pl.String).fill_null("")
            widths.append(
                _measure_column([header, *(["0" * 11] if cells.dtype.is_float() else sample)])
            )
            style = {"indent": 1} if cells.dtype == pl.String else {"align": "right"}
            sheet.write_cell(column, header, "", bold=True, bottom=1, **style)
        sheet.end_row()
        sheet.set_widths(widths)
        sheet.worksheet.freeze_panes(1, 0)
        sheet.worksheet.repeat_rows(0)
        float_format = None
        if digits is not None:
            float_format = sheet.get_format(num_format=f"{0:.{digits}f}")
        stage = progress.start_stage("Writing the workbook", row_count)
        for part in chain([first], parts):
            for row in part.iter_rows():
                for column, value in enumerate(row):
                    sheet.write_value(column, value, float_format)
                sheet.end_row()
            stage.done = sheet.row_index
