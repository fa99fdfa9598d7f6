"""Plain text. A label wider than its column is written on a separate line."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from operator import call
from typing import IO

import polars as pl
from msgspec import Struct
lazy from rich.cells import cell_len
lazy from rich.color import Color, ColorSystem
lazy from rich.style import Style

from regress_cli.output.cells import (
    encode_csv,
    escape_control_characters,
    format_cells,
    peek_numeric_columns,
)
from regress_cli.output.document import (
    DocumentPart,
    FormattedNumber,
    Grid,
    KeyValues,
    Notes,
    Terminal,
    Title,
)
from regress_cli.parallel import map_in_order
from regress_cli.results.table_stream import TableStream

PAGE_WIDTH = 80
_COLUMN_GAP = 2
_NUMBER_SUFFIX = re.compile(r"(?:\.(\d+))?([*)]*)$")
_MAX_EXTRA_GAP = 3
_MIN_LABEL_WIDTH = 12


def measure_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def align_left(text: str, width: int) -> str:
    return text + " " * (width - measure_width(text))


def _align_right(text: str, width: int) -> str:
    return " " * (width - measure_width(text)) + text


def _wrap_text(text: str, first_indent: str = "", indent: str = "") -> list[str]:
    return textwrap.wrap(
        escape_control_characters(text),
        PAGE_WIDTH,
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def render_document(parts: Sequence[DocumentPart], terminal: Terminal | None) -> str:
    """Lays out `parts` in 80 columns. Grids may use the full width of a wider `terminal`."""
    max_width = max(terminal.columns, PAGE_WIDTH) if terminal else PAGE_WIDTH
    use_color = terminal is not None and terminal.use_color
    panels = [_split_panels(part, max_width) if isinstance(part, Grid) else [] for part in parts]
    min_width = PAGE_WIDTH if any(isinstance(part, KeyValues) for part in parts) else 0
    page_width = max([min_width, *(panel.width for part_panels in panels for panel in part_panels)])
    rule = "=" * page_width
    lines = [rule] if isinstance(parts[0], Grid) else []
    for part, part_panels in zip(parts, panels, strict=True):
        if isinstance(part, Title) and part.is_main:
            lines += [*(line.center(page_width).rstrip() for line in _wrap_text(part.text)), rule]
        elif isinstance(part, Title):
            lines += ["", *_wrap_text(part.text, indent="    "), rule]
        elif isinstance(part, KeyValues):
            lines += [*_render_key_values(part, page_width), rule]
        elif isinstance(part, Notes):
            lines += ["", "Notes:"]
            for number, note in enumerate(part.lines, start=1):
                lines += _wrap_text(note, f"[{number}] ", "    ")
        for panel in part_panels:
            lines += [*_render_panel(panel, page_width, use_color), rule]
    return "\n".join(lines).lstrip("\n") + "\n"


def _render_key_values(pairs: KeyValues, page_width: int) -> Iterator[str]:
    for label, value in pairs.wide:
        yield from _wrap_text(value, f"{label:<19}", " " * 19)
    half_width = (page_width - 4) // 2
    for pair in zip_longest(pairs.left, pairs.right, fillvalue=("", "")):
        cells = (
            label + _align_right(escape_control_characters(value), half_width - len(label))
            for label, value in pair
        )
        yield (" " * (page_width - 2 * half_width)).join(cells).rstrip()


class _Panel(Struct, frozen=True):
    """The labels of a grid, and as many of its columns as fit beside them."""

    grid: Grid
    blocks: list[list[list[str]]]  # the header and the sections, escaped and padded
    widths: dict[int, int]  # by column index, for the columns of this panel
    width: int


def _measure_overhangs(cells: Sequence[str]) -> list[int]:
    """Counts each cell's trailing brackets, stars, and decimals beyond the most common number."""
    matches = [_NUMBER_SUFFIX.search(c) if isinstance(c, FormattedNumber) else None for c in cells]
    decimals = Counter(len(match[1]) for match in matches if match and match[1])
    modal_decimals = max(sorted(decimals), key=decimals.__getitem__, default=0)
    return [max(len(m[1] or "") - modal_decimals, 0) + len(m[2]) if m else 0 for m in matches]


def _align_decimals(grid: Grid) -> list[list[list[str]]]:
    """Pads cells on the right, so that a column's decimal points align within each section."""
    blocks = [grid.header_rows, *grid.sections]
    padded = [
        [[escape_control_characters(cell) for cell in row] for row in block] for block in blocks
    ]
    for column in range(1, len(grid.header_rows[0])):
        overhangs = [_measure_overhangs([row[column] for row in block]) for block in blocks]
        max_overhang = max(overhang for block in overhangs for overhang in block)
        for rows, block in zip(padded, overhangs, strict=True):
            for row, overhang in zip(rows, block, strict=True):
                row[column] += " " * (max_overhang - overhang)
    return padded


def _split_panels(grid: Grid, max_width: int) -> list[_Panel]:
    blocks = _align_decimals(grid)
    rows = [row for block in blocks for row in block]
    label_width, *widths = (max(map(measure_width, cells)) for cells in zip(*rows, strict=True))
    available_width = max_width - min(label_width, max_width // 3)
    groups: list[dict[int, int]] = [{}]
    for column, width in enumerate(widths, start=1):
        is_full = sum(groups[-1].values()) + width + _COLUMN_GAP > available_width
        if grid.is_splittable and groups[-1] and is_full:
            groups.append({})
        groups[-1][column] = width + _COLUMN_GAP

    def build_panel(group: dict[int, int]) -> _Panel:
        width = sum(group.values())
        width += min(label_width, max(max_width - width, _MIN_LABEL_WIDTH))
        return _Panel(grid, blocks, group, width)

    return [build_panel(group) for group in groups]


def _render_panel(panel: _Panel, page_width: int, use_color: bool) -> Iterator[str]:
    heat_values = panel.grid.heat_values
    extra = min((page_width - panel.width) // len(panel.widths), _MAX_EXTRA_GAP)
    widths = {column: width + extra for column, width in panel.widths.items()}
    # A heat map starts next to its labels; other values align with the right margin.
    label_width = page_width - sum(widths.values())
    if heat_values:
        label_width = panel.width - sum(panel.widths.values())
    for block_index, block in enumerate(panel.blocks):
        if block_index:
            yield "-" * page_width
        for row_index, row in enumerate(block):
            cells = {column: _align_right(row[column], width) for column, width in widths.items()}
            if heat_values and not "".join(cells.values()).strip():
                continue
            if heat_values and use_color and block_index:
                cells = {i: _color_cell(cells[i], heat_values[row_index][i - 1]) for i in cells}
            yield from _render_row(row[0], "".join(cells.values()), label_width, page_width)


def _render_row(label: str, values: str, label_width: int, page_width: int) -> Iterator[str]:
    """A label may extend into the first value's padding; a longer one gets a separate line."""
    start = label_width + len(values) - len(values.lstrip(" "))
    if measure_width(label) > max(label_width, start - _COLUMN_GAP):
        is_too_wide = measure_width(label) > page_width
        yield from _wrap_text(label, indent="    ") if is_too_wide else [label]
        label = ""
    yield (align_left(label, start) + values.lstrip(" ")).rstrip()


def _color_cell(cell: str, value: float) -> str:
    """Sets the background: red for `value` 1, white for 0 and blue for -1."""
    if not cell.strip():
        return cell
    saturated = (178, 24, 43) if value > 0 else (33, 102, 172)
    red, green, blue = (255 + (channel - 255) * abs(value) for channel in saturated)
    foreground = Color.from_rgb(*[255 if abs(value) > 0.6 else 0] * 3)
    style = Style(color=foreground, bgcolor=Color.from_rgb(red, green, blue))
    return " " + style.render(cell[1:], color_system=ColorSystem.EIGHT_BIT)


def write_table(out: IO[bytes], stream: TableStream, digits: int | None) -> None:
    """Column widths come from the first part, and grow when a later part has a longer cell."""
    numeric, parts = peek_numeric_columns(stream)
    headers = [escape_control_characters(header) for header in stream.headers]
    widths = [measure_width(header) for header in headers]

    def format_and_measure(part: pl.DataFrame) -> tuple[pl.DataFrame, tuple[int, ...]]:
        cells = format_cells(part, escape_control_characters, digits)
        return cells, cells.select(pl.all().str.len_chars().max()).row(0)

    def accumulate_widths() -> Iterator[tuple[pl.DataFrame, list[int]]]:
        for index, (cells, max_lengths) in enumerate(map_in_order(format_and_measure, parts)):
            widths[:] = map(max, widths, max_lengths, strict=False)
            if not index:
                aligners = (_align_right if is_numeric else align_left for is_numeric in numeric)
                header = "  ".join(map(call, aligners, headers, widths, strict=True))
                out.write(f"{header.rstrip()}\n{'-' * measure_width(header)}\n".encode())
            yield cells, list(widths)

    def encode_rows(part: tuple[pl.DataFrame, list[int]]) -> memoryview:
        padded = []  # a null column between two others doubles the separator
        for index, (width, is_numeric) in enumerate(zip(part[1], numeric, strict=True)):
            cells = pl.nth(index).str
            padded += [pl.lit(None, pl.String).alias(f" {index}")] * bool(index)
            padded.append(cells.pad_start(width) if is_numeric else cells.pad_end(width))
        return encode_csv(part[0].select(padded), "never", separator=" ")

    for encoded in map_in_order(encode_rows, accumulate_widths()):
        out.write(encoded)
