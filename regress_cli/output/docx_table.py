"""A grid as WordprocessingML: horizontal rules only, and numbers aligned on the decimal point.

Lengths are in twips (1/20 point). The XML is built as text, since python-docx takes quadratic
time to address the cells of a table.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from docx.oxml.ns import nsdecls
from msgspec import Struct

from regress_cli.output.cells import Escaper
from regress_cli.output.document import FormattedNumber, Grid
from regress_cli.output.text import measure_width

_escape_xml = Escaper({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_NUMBER = re.compile(r"([(\[]?-?[\d,]+)((?:\.\d+)?(?:e[+-]?\d+)?[*)\]]*)")
_CELL_MARGIN = 80
_MAX_COLUMN_EMS = 22  # longer text wraps
_MAX_UNBROKEN_ROWS = 40
_THICK_RULE, _THIN_RULE = 8, 4  # eighths of a point


def _measure_ems(text: str) -> float:
    """An estimate, from above, of the width of `text` in DejaVu Serif.

    That font is wider than Times New Roman, and is the fallback where the latter is not installed.
    """
    narrow_count = sum(character in " .,:()[]-ijlt" for character in text)
    wide_count = sum(character.isupper() or character in "mw%&@" for character in text)
    return 0.64 * measure_width(text) - 0.28 * narrow_count + 0.2 * wide_count


class Column(Struct, frozen=True):
    """The layout of a grid's column, in ems."""

    index: int
    is_text: bool
    has_brackets: bool  # then integers are counts below estimates, and are centered
    ems: float
    point_offset: float  # of the decimal point from the center

    def compute_width(self, font_size: int) -> int:
        return round(self.ems * font_size * 20) + 2 * _CELL_MARGIN


def _match_number(cell: str, has_brackets: bool) -> re.Match[str] | None:
    match = _NUMBER.fullmatch(cell)
    return None if match and has_brackets and not match[2] else match


def measure_columns(grid: Grid, text_columns: Sequence[int]) -> list[Column]:
    columns = []
    for index, cells in enumerate(zip(*grid.header_rows, *chain(*grid.sections), strict=True)):
        headers, body = cells[: len(grid.header_rows)], cells[len(grid.header_rows) :]
        has_brackets = any(c.startswith("(") and "." in c and _NUMBER.fullmatch(c) for c in body)
        matches = [match for cell in body if (match := _match_number(cell, has_brackets))]
        left, right = (max((_measure_ems(m[i]) for m in matches), default=0) for i in (1, 2))
        is_text = index in text_columns or (not matches and bool(grid.header_rows))
        # A heading over numbers may wrap between words.
        words = headers if is_text else [word for cell in headers for word in cell.split()]
        text_ems = min(max(map(_measure_ems, (*words, *body)), default=0), _MAX_COLUMN_EMS)
        ems = max(text_ems, left + right, 1) + 0.3
        columns.append(Column(index, is_text, has_brackets, ems, (left - right) / 2))
    return columns


def render_table(grid: Grid, columns: Sequence[Column], font_size: int, max_width: int) -> str:
    """The `w:tbl` element with `columns` of `grid`, at most `max_width` wide."""
    widths = [column.compute_width(font_size) for column in columns]
    # A narrow table is stretched, so that its title and notes do not extend far beyond it.
    scale = min(max_width / sum(widths), 2.5)
    widths = [int(width * scale) for width in widths]
    blocks = [block for block in (grid.header_rows, *grid.sections) if block]
    is_unbroken = sum(map(len, blocks)) <= _MAX_UNBROKEN_ROWS

    def render_cell(cell: str, column: Column, width: int, is_header: bool, flags: str) -> str:
        if column.is_text:
            alignment = '<w:ind w:left="160"/>' if column.index and not grid.header_rows else ""
        elif not grid.header_rows:  # the values of key-value pairs are unrelated to each other
            alignment = '<w:jc w:val="right"/>'
        elif not is_header and _match_number(cell, column.has_brackets):
            position = round(width / 2 - _CELL_MARGIN + column.point_offset * font_size * 20)
            alignment = f'<w:tabs><w:tab w:val="decimal" w:pos="{position}"/></w:tabs>'
        else:
            alignment = '<w:jc w:val="center"/>'
        if isinstance(cell, FormattedNumber):
            cell = re.sub(r"^([(\[]?)-(?=\d)", r"\1−", cell)
        return (
            f'<w:p><w:pPr><w:pStyle w:val="TableText"/>{flags}{alignment}</w:pPr>'
            f'<w:r><w:t xml:space="preserve">{_escape_xml(cell)}</w:t></w:r></w:p>'
        )

    def iter_rows() -> Iterator[str]:
        for block in blocks:
            is_header = block is grid.header_rows
            for index, row in enumerate(block):
                is_last = index == len(block) - 1
                borders = ""
                if is_last and block is not blocks[-1]:
                    borders = f"<w:tcBorders>{_render_rule('bottom', _THIN_RULE)}</w:tcBorders>"
                # A row with no label, such as standard errors, stays with the row above it.
                has_continuation = not is_last and not block[index + 1][0]
                is_table_end = is_last and block is blocks[-1]
                is_kept = (is_unbroken or is_header or has_continuation) and not is_table_end
                yield f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * is_header}</w:trPr>"
                for column, width in zip(columns, widths, strict=True):
                    flags = "<w:keepNext/>" * is_kept
                    yield f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{borders}</w:tcPr>'
                    yield render_cell(row[column.index], column, width, is_header, flags)
                    yield "</w:tc>"
                yield "</w:tr>"

    rules = "".join(_render_rule(side, _THICK_RULE) for side in ("top", "bottom"))
    margins = "".join(
        f'<w:{side} w:w="{_CELL_MARGIN}" w:type="dxa"/>' for side in ("left", "right")
    )
    grid_columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f'<w:tblBorders>{rules}</w:tblBorders><w:tblLayout w:type="fixed"/>'
        f"<w:tblCellMar>{margins}</w:tblCellMar></w:tblPr><w:tblGrid>{grid_columns}</w:tblGrid>"
        f"{''.join(iter_rows())}</w:tbl>"
    )


def _render_rule(side: str, size: int) -> str:
    return f'<w:{side} w:val="single" w:sz="{size}" w:space="0" w:color="000000"/>'
