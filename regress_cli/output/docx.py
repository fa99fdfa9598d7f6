"""Word output: the page, the styles, and the order of titles, tables and notes."""

import io
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from docx import Document
from docx.document import Document as WordDocument
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml.parser import parse_xml
from docx.shared import Pt, Twips

from regress_cli.errors import UsageError
from regress_cli.limits import MAX_DOCX_CELLS, MAX_DOCX_ROWS
from regress_cli.output.cells import escape_control_characters, format_cells, peek_numeric_columns
from regress_cli.output.document import DocumentPart, Grid, KeyValues, Notes, Title
from regress_cli.output.docx_table import Column, measure_columns, render_table
from regress_cli.results.table_stream import TableStream

_PAGE_SIZE, _MARGIN = (12_240, 15_840), 1_440  # US Letter, in twips
_PORTRAIT_WIDTH, _LANDSCAPE_WIDTH = (length - 2 * _MARGIN for length in _PAGE_SIZE)
# (text width, font size in points), in order of preference
_LAYOUTS = (
    *((_PORTRAIT_WIDTH, size) for size in (11, 10, 9)),
    *((_LANDSCAPE_WIDTH, size) for size in (10, 9, 8)),
)


def _validate_size(row_count: int, cell_count: int) -> None:
    if row_count > MAX_DOCX_ROWS or cell_count > MAX_DOCX_CELLS:
        raise UsageError(
            f"Word output is limited to {MAX_DOCX_ROWS:,} rows and {MAX_DOCX_CELLS:,} cells; "
            "write .xlsx, .parquet or .csv instead"
        )


def validate_row_count(row_count: int) -> None:
    _validate_size(row_count, 0)


def _sum_widths(columns: Sequence[Column], font_size: int) -> int:
    return sum(column.compute_width(font_size) for column in columns)


def _iter_panels(columns: list[Column], font_size: int, max_width: int) -> Iterator[list[Column]]:
    """Splits `columns` into tables that fit `max_width`. Each repeats the first column."""
    panel = columns[:2]
    for column in columns[2:]:
        if _sum_widths([*panel, column], font_size) > max_width:
            yield panel
            panel = columns[:1]
        panel.append(column)
    yield panel


def _create_document(text_width: int, font_size: int) -> WordDocument:
    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    section, is_landscape = document.sections[0], text_width == _LANDSCAPE_WIDTH
    section.orientation = WD_ORIENT.LANDSCAPE if is_landscape else WD_ORIENT.PORTRAIT
    section.page_width, section.page_height = map(Twips, sorted(_PAGE_SIZE, reverse=is_landscape))
    section.left_margin = section.right_margin = Twips(_MARGIN)
    for name, size, spacing, is_title in (
        ("Table Title", 12, 6, True),
        ("Table Subtitle", 11, 4, True),
        ("Table Text", font_size, 1, False),
        ("Table Note", min(font_size, 9), 1, False),
    ):
        style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.font.name, style.font.size, style.font.bold = "Times New Roman", Pt(size), is_title
        layout = style.paragraph_format
        layout.space_before, layout.space_after = Pt(spacing * (1 + is_title)), Pt(spacing)
        layout.line_spacing, layout.keep_with_next = 1, is_title
    return document


def _save_document(out: IO[bytes], document: WordDocument) -> None:
    """Copies the archive without its timestamps, so that the output is reproducible."""
    original, copy = io.BytesIO(), io.BytesIO()
    document.save(original)
    with ZipFile(original) as source, ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(ZipInfo(name, (1980, 1, 1, 0, 0, 0)), source.read(name), ZIP_DEFLATED)
    out.write(copy.getbuffer())


def write_document(out: IO[bytes], parts: Sequence[DocumentPart]) -> None:
    """Uses the first page layout in which every table fits; a wider table is split."""
    grids = {
        index: Grid([], [part.list_rows()]) if isinstance(part, KeyValues) else part
        for index, part in enumerate(parts)
        if isinstance(part, Grid | KeyValues)
    }
    rows = [row for grid in grids.values() for row in chain(*grid.sections)]
    _validate_size(len(rows), sum(map(len, rows)))
    columns = {
        index: measure_columns(grid, range(grid.text_column_count) if grid.header_rows else (0, 2))
        for index, grid in grids.items()
    }
    for text_width, font_size in _LAYOUTS:
        if all(_sum_widths(each, font_size) <= text_width for each in columns.values()):
            break
    document = _create_document(text_width, font_size)
    # Inserting before a known paragraph takes constant time; `add_paragraph` scans the body.
    end = document.add_paragraph(style="Table Note")
    follows_table = False

    def add_paragraph(text: str, style_id: str) -> None:
        end.insert_paragraph_before(escape_control_characters(text))._p.style = style_id

    for index, part in enumerate(parts):
        if isinstance(part, Title):
            add_paragraph(part.text, "TableTitle" if part.is_main else "TableSubtitle")
        elif isinstance(part, Notes):
            for line in part.lines:
                add_paragraph(line, "TableNote")
        else:
            for panel in _iter_panels(columns[index], font_size, text_width):
                if follows_table:  # Word merges adjacent tables
                    add_paragraph("", "TableNote")
                table = render_table(grids[index], panel, font_size, text_width)
                end._p.addprevious(parse_xml(table))
                follows_table = True
        follows_table = index in grids
    _save_document(out, document)


def write_table(out: IO[bytes], stream: TableStream, digits: int | None) -> None:
    """Writes `stream` as one table, with floats to `digits` significant digits."""
    is_numeric, parts = peek_numeric_columns(stream)
    rows: list[Sequence[str]] = []
    for part in parts:
        row_count = len(rows) + part.height
        _validate_size(row_count, row_count * part.width)
        rows += format_cells(part, escape_control_characters, digits).rows()
    text_column_count = [*is_numeric, True].index(True)
    write_document(out, [Grid([stream.headers], [rows], text_column_count=text_column_count)])
