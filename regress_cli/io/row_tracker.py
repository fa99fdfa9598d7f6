"""Tracking the input's lines: each non-empty one is a row or is reported as skipped."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from regress_cli.data.dataset import Dataset, SourceLocations
from regress_cli.errors import DataError, format_count
from regress_cli.io.chunk import Chunk
from regress_cli.io.line_report import Line, LineKind, LineReport
from regress_cli.io.options import InputOptions
from regress_cli.io.segments import Segments
from regress_cli.io.totals import InputRows, find_totals_rows


class _Row(Struct, frozen=True):
    cell_count: int
    location: str
    text: str


class RowTracker(Struct):
    locations: SourceLocations = field(default_factory=SourceLocations)
    inputs: list[InputRows] = field(default_factory=list)
    _skipped_counts: Counter[LineKind] = field(default_factory=Counter)
    _first_skipped: dict[LineKind, str] = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)
    _is_first_chunk: bool = True
    _first_row: _Row | None = None  # of the current input

    def begin_input(self) -> None:
        self.inputs.append(InputRows(self.locations.row_count))
        self._is_first_chunk, self._first_row = True, None

    def add_chunk(self, location_prefix: str, chunk: Chunk) -> None:
        """Must be called for every chunk in order, including empty ones."""
        if chunk.line_report is not None:
            self._add_report(location_prefix, chunk.first_line, chunk.line_report)
        self._is_first_chunk = False
        if chunk.row_count:
            self.locations.add_rows(
                chunk.row_count, location_prefix, chunk.first_line, chunk.line_offsets
            )
            self.inputs[-1].add_chunk(chunk)

    def validate_row_count(self, source_names: Iterable[str]) -> None:
        if not self.locations.row_count:
            raise DataError(f"{', '.join(source_names)}: a header, but no rows of data")

    def finish_dataset(
        self,
        dataset: Dataset,
        options: InputOptions,
        summarize_input: Callable[[InputRows], Iterable[Segments]],
    ) -> None:
        """Add the warnings, the skipped lines and the totals rows to `dataset`.

        `summarize_input` yields the segments of each numeric column of one input.
        """
        for input_rows in () if options.keep_totals else self.inputs:
            dataset.totals_rows += find_totals_rows(input_rows, summarize_input(input_rows))
        dataset.warnings += self._warnings
        dataset.skipped_lines = self._skipped_counts.total()
        if dataset.skipped_lines:
            kinds = "; ".join(
                f"{kind}: {count:,} (first: {self._first_skipped[kind]})"
                for kind, count in self._skipped_counts.items()
            )
            dataset.notes.append(f"{format_count(dataset.skipped_lines, 'line')} skipped; {kinds}")

    def _add_report(self, location_prefix: str, first_line: int, report: LineReport) -> None:
        def locate_line(line: Line) -> str:
            return f"{location_prefix} {first_line + line.offset}"

        below_header = report.skipped_below_header if self._is_first_chunk else ()
        for skipped in (*below_header, *report.skipped):
            self._skipped_counts[skipped.kind] += skipped.count
            example = f"{locate_line(skipped.first)}, {skipped.first.text}"
            self._first_skipped.setdefault(skipped.kind, example)
        for length in report.row_lengths:
            self._check_length(_Row(length.cell_count, locate_line(length.line), length.line.text))
        self._warnings += [f"{locate_line(line)}: {line.text}" for line in report.warnings]

    def _check_length(self, row: _Row) -> None:
        first = self._first_row = self._first_row or row
        if row.cell_count != first.cell_count:
            short_row, long_row = sorted((first, row), key=lambda entry: entry.cell_count)
            raise DataError(
                f"{short_row.location}: {format_count(short_row.cell_count, 'value')} where "
                f"other rows have {long_row.cell_count}, in {short_row.text}; complete or remove "
                f"the line, or use --pad-rows if the absent values are the last ones"
            )
