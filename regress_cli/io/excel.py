"""Spreadsheets. A sheet is rewritten as CSV, since it has titles and footnotes like any other."""

import csv
import io
import math
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from regress_cli.errors import DataError, UnknownColumnError, UsageError, format_list, quote_text
from regress_cli.io.chunk import HeaderCheck
from regress_cli.io.csv.header_search import EmptyInputError
from regress_cli.io.csv.reader import DelimitedReader
from regress_cli.io.numbers import get_decimal_marks
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source, Stream
from regress_cli.io.xlsx import Archive, MergedRange


def open_reader(
    source: Source, stream: Stream, options: InputOptions, check_headers: HeaderCheck | None
) -> DelimitedReader:
    """Open --sheet, or else the only visible sheet that has the required columns."""
    is_zip = stream.peek(2) == b"PK"
    file = source.open_seekable(stream)
    archive = Archive(file, source.name) if is_zip else None
    try:
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        readers, errors = {}, []
        for name in _select_sheets(workbook, options.sheet):
            location = f"{source.name}, sheet {quote_text(name)}"
            if archive:
                archive.reject_sparse_sheet(name, location)
            sheet, merges = _load_sheet(workbook, name, archive)
            try:
                readers[name] = _open_sheet(sheet, merges, location, options, check_headers)
            except (UsageError, DataError) as error:
                errors.append(error)
    except CalamineError as error:
        raise DataError(
            f"{source.name} is not a readable spreadsheet ({error}); save it as xlsx or CSV"
        ) from None
    if check_headers is None and len(readers) > 1:  # ignore cover sheets and notes
        readers = {n: r for n, r in readers.items() if r.parser.has_values} or readers
    if len(readers) > 1:
        raise DataError(
            f"{source.name}: the sheets {format_list(readers)} all hold "
            f"{'these columns' if check_headers else 'tables'}; "
            "choose one with --sheet"
        )
    if not readers:
        raise max(errors, key=_rank_error, default=DataError(f"{source.name} has no sheets"))
    return next(iter(readers.values()))


def _rank_error(error: Exception) -> float:
    """Rank a sheet's error: the widest sheet is more likely the table than a cover sheet."""
    if isinstance(error, UnknownColumnError):
        return len(error.headers)
    return 0 if isinstance(error, EmptyInputError) else math.inf


def _select_sheets(workbook: CalamineWorkbook, sheet_option: str | None) -> list[str]:
    names = workbook.sheet_names
    if not sheet_option:
        return [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if sheet_option in names:
        return [sheet_option]
    if sheet_option.isdecimal() and 1 <= int(sheet_option) <= len(names):
        return [names[int(sheet_option) - 1]]
    raise UsageError(
        f"--sheet: no sheet {quote_text(sheet_option)}; the sheets are {format_list(names)}"
    )


def _open_sheet(
    sheet: CalamineSheet,
    merges: list[MergedRange],
    location: str,
    options: InputOptions,
    check_headers: HeaderCheck | None,
) -> DelimitedReader:
    def open_csv(merges: list[MergedRange]) -> DelimitedReader:
        text = _write_csv(sheet, merges, decimal_mark=get_decimal_marks(options)[0])
        return DelimitedReader(
            Stream(location, text.read),
            replace(options, delimiter=","),
            check_headers,
            is_grid=True,
        )

    reader = open_csv(merges)
    # A merged header cell must not be repeated into the rows below the header.
    first_row = reader.dialect.first_line - 1
    kept_merges = [merge for merge in merges if not merge.top < first_row <= merge.bottom]
    return reader if len(kept_merges) == len(merges) else open_csv(kept_merges)


def _load_sheet(
    workbook: CalamineWorkbook, name: str, archive: Archive | None
) -> tuple[CalamineSheet, list[MergedRange]]:
    """The sheet, and its merged cells that span several rows."""
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        merges = archive.read_opendocument_merges(name) if archive else []
        return workbook.get_sheet_by_name(name, load_merged_cells=False), merges
    ranges = sheet.merged_cell_ranges
    return sheet, [
        MergedRange(top, bottom, left) for (top, left), (bottom, _) in ranges if bottom > top
    ]


def _write_csv(sheet: CalamineSheet, merges: list[MergedRange], decimal_mark: str) -> io.BytesIO:
    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    for merge in merges:
        if merge.top >= top and 0 <= (column := merge.column - left) < sheet.width:
            for row in rows[merge.top - top + 1 : merge.bottom - top + 1]:
                row[column] = rows[merge.top - top][column]
    text = io.StringIO("\n" * top)  # so that line numbers equal row numbers
    text.seek(top)
    cells = ([_format_cell(value, decimal_mark) for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return io.BytesIO(text.getvalue().encode())


def _format_cell(value: object, decimal_mark: str) -> object:
    if isinstance(value, float):
        is_integer = value.is_integer() and abs(value) < 2**53
        return int(value) if is_integer else repr(value).replace(".", decimal_mark)
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return " ".join(value.splitlines()) if isinstance(value, str) else value
