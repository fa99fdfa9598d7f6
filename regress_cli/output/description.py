"""The layouts of `describe`: two narrow grids for a terminal, or one grid for a paper."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from regress_cli.inference.descriptive import STATISTICS
from regress_cli.output.cells import escape_control_characters
from regress_cli.output.document import DocumentPart, FormattedNumber, Grid, Notes, Terminal, Title
from regress_cli.output.labels import read_labels
from regress_cli.output.number_format import format_fixed, format_integer, format_scaled
from regress_cli.output.options import OutputOptions
from regress_cli.output.text import PAGE_WIDTH, align_left, measure_width
from regress_cli.results.description import COUNTS, UNIT_ROOT_COLUMNS, Description

type Record = Mapping[str, Any]

_BARS = " ▁▂▃▄▅▆▇█"
_MIN_CONTENTS_WIDTH = 24  # fits a range of dates
_MIN_NAME_WIDTH = 12
_MIN_FIXED_SPREAD = 1e-3
_MIN_SCIENTIFIC = 1e8  # above dates written as 20240131


def build_description(
    description: Description, options: OutputOptions, terminal: Terminal | None
) -> list[DocumentPart]:
    """A title and grids for each group, then the notes."""
    parts: list[DocumentPart] = [Title(options.title)] if options.title else []
    is_text, groups = options.format == "table", description.groups
    labels = read_labels(options)
    table = _apply_labels(description.rows, labels)
    fields = _select_fields(table)
    for rows in table.partition_by("group"):
        records = rows.to_dicts()
        if groups.width:
            levels = groups.row(records[0]["group"], named=True).items()
            title = ", ".join(f"{labels.get(name, name)} = {level}" for name, level in levels)
            parts.append(Title(title, False))
        if is_text:
            parts += _build_text_grids(records, options.digits, terminal)
        else:
            body = [[_format_cell(r, field, options.digits) for field in fields] for r in records]
            parts.append(Grid([fields], [body], text_column_count=fields.index("count")))
    notes = [*description.method_notes, *(description.notes if is_text else ())]
    return [*parts, Notes(notes)] if notes and not options.no_notes else parts


def _apply_labels(rows: pl.DataFrame, labels: Mapping[str, str]) -> pl.DataFrame:
    """A label in `labels` replaces both the column's name and the data file's label."""
    if not labels:
        return rows
    file_label = pl.when(~pl.col("column").is_in(list(labels))).then("label").alias("label")
    return rows.with_columns(pl.col("column").replace(labels), file_label)


def _select_fields(rows: pl.DataFrame) -> list[str]:
    """A paper's table omits the labels if there are none, and the types if all are numbers."""
    is_shown = {"type": (rows["type"] != "number").any(), "label": rows["label"].count() > 0}
    fields = ("column", "type", "label", *COUNTS, *STATISTICS, *UNIT_ROOT_COLUMNS)
    return [field for field in fields if field in rows and is_shown.get(field, True)]


def _format_cell(record: Record, field: str, digits: int | None) -> str:
    value = record[field]
    if record["type"] == "date" and field in ("min", "max"):
        value = record["first" if field == "min" else "last"]
    if value is None or isinstance(value, str):
        return value or ""
    if field in COUNTS:
        return format_integer(value)
    if field in UNIT_ROOT_COLUMNS or digits is not None:
        return format_fixed(value, 3 if digits is None else digits)
    if abs(value) >= _MIN_SCIENTIFIC:
        return FormattedNumber(f"{value:.2e}", value)
    order_statistics = STATISTICS[2:]
    if field in order_statistics and all(record[name].is_integer() for name in order_statistics):
        return format_fixed(value, 0)
    # A row shares its decimals: three significant digits of the column's spread.
    spreads = (record["sd"], record["p75"] - record["p25"])
    spread = min(filter(None, spreads), default=abs(record["mean"]) or 1)
    if not _MIN_FIXED_SPREAD <= spread < math.inf:
        return format_scaled(value, 3)
    return format_fixed(value, max(2 - math.floor(math.log10(spread)), 0))


def _build_text_grids(
    records: Sequence[Record], digits: int | None, terminal: Terminal | None
) -> Iterator[Grid]:
    def format_rows(fields: Sequence[str], selected: Sequence[Record]) -> list[list[str]]:
        # Decimals differ by row, so the cells are plain text, aligned right.
        body = ([str(_format_cell(r, field, digits)) for field in fields] for r in selected)
        return [list(fields), *body]

    rows = format_rows(("column", "type", *COUNTS), records)
    name_width, *widths = (max(map(measure_width, cells)) for cells in zip(*rows, strict=True))
    free_width = (
        max(terminal.columns if terminal else 0, PAGE_WIDTH) - sum(widths) - 2 * len(rows[0])
    )
    max_width = max(free_width - name_width, min(_MIN_CONTENTS_WIDTH, free_width - _MIN_NAME_WIDTH))
    contents = [_truncate_text(_format_contents(r, bool(terminal)), max_width) for r in records]
    if any(contents):
        contents.insert(0, "contents")
        width = max(map(measure_width, contents))
        rows = [[*row, align_left(text, width)] for row, text in zip(rows, contents, strict=True)]
    for row in rows:
        row[1] = align_left(row[1], widths[0])
    yield Grid(rows[:1], [rows[1:]])
    for fields in (STATISTICS, UNIT_ROOT_COLUMNS):
        if selected := [record for record in records if record.get(fields[0]) is not None]:
            header, *body = format_rows(("column", *fields), selected)
            yield Grid([header], [body], is_splittable=True)


def _format_contents(record: Record, has_histogram: bool) -> str:
    """A histogram or the range of labels, then the variable's label."""
    summary = ""
    if record["mean"] is not None and has_histogram:
        counts = record["histogram"]
        summary = "".join(
            _BARS[math.ceil(count / max(counts) * (len(_BARS) - 1))] for count in counts
        )
    elif record["first"] is not None and (record["type"] == "date" or not record["label"]):
        separator = (
            " to " if record["type"] == "date" else ", ..., " if record["distinct"] > 2 else ", "
        )
        summary = separator.join(dict.fromkeys((record["first"], record["last"])))
    return escape_control_characters(" ".join(filter(None, (summary, record["label"]))))


def _truncate_text(text: str, max_width: int) -> str:
    if measure_width(text) <= max_width:
        return text
    text = text[:max_width]
    while text and measure_width(text) > max_width - 3:
        text = text[:-1]
    return text + "..."
