"""Loading a dataset on the workers. Only label counts and row reports reach the client."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.arrays import Array
from regress_cli.data.column_store import Storage
from regress_cli.data.dataset import MISSING_CODE, Dataset
from regress_cli.data.sample import ColumnKey
from regress_cli.distributed.cluster import Cluster, RemoteValue
from regress_cli.distributed.parts import (
    LABEL_KIND,
    Part,
    PartReport,
    PartResult,
    plan_parts,
    read_part,
)
from regress_cli.distributed.sample import RemoteColumn, RemoteDataset, RemoteSample, Shard
from regress_cli.errors import DataError
from regress_cli.headers import Headers
from regress_cli.io.column_notation import ColumnNotation
from regress_cli.io.label_rules import encode_categories, is_numeric_column
from regress_cli.io.labels import CategoryEncoding
from regress_cli.io.load import ColumnRequirements
from regress_cli.io.numbers import get_decimal_marks
from regress_cli.io.options import InputOptions
from regress_cli.io.row_tracker import RowTracker
from regress_cli.io.segments import Segments, concatenate_segments
from regress_cli.io.totals import InputRows
from regress_cli.io.typed import ColumnMetadata

PART_BYTES = 2**25


class _PartTask:
    """A part being read on a worker."""

    def __init__(
        self, cluster: Cluster, read_function: Callable[[Part], PartResult], part: Part
    ) -> None:
        self._cluster, self._read = cluster, read_function
        self.first_row = 0
        self.submit_part(part)

    def submit_part(self, part: Part) -> None:
        self.part = part
        self.result = self._cluster.create_task(partial(self._read, part))()
        self._remote_report = self._cluster.create_task(lambda result: result[0])(self.result)
        self._report: PartReport | None = None

    @property
    def report(self) -> PartReport:
        self._report = self._report or self._remote_report.fetch()
        return self._report

    def reread_part(self, part: Part) -> None:
        """Read with the state of all preceding parts, so that an error and its line are exact."""
        self.submit_part(part)
        if self.report.error:
            raise self.report.error

    def validate_ambiguity(self, key: ColumnKey, notation: ColumnNotation) -> None:
        """`notation` is that of the whole column. Only an error needs exact line numbers."""
        if not self.report.ambiguities[key].is_resolved_by(notation):
            self.reread_part(self.part)
            raise DataError(self.report.ambiguities[key].message)


def load_remote_dataset[Requirements: ColumnRequirements](
    cluster: Cluster,
    paths: Sequence[str],
    options: InputOptions,
    bind: Callable[[Headers], Requirements],
    approve: Callable[[Requirements, None], Requirements],
) -> tuple[Dataset, Requirements]:
    """Read `paths` on the workers. As `load_dataset`, but `approve` gets no reader."""
    absolute_paths = [os.path.abspath(path) for path in paths]
    requirements, parts = cluster.create_task(
        partial(plan_parts, absolute_paths, options, bind, PART_BYTES)
    )().fetch()
    requirements = approve(requirements, None)
    read_function = partial(read_part, list(requirements.keys), options)
    tasks = [_PartTask(cluster, read_function, part) for part in parts]
    kinds = _reconcile_parts(tasks)
    if numeric_kinds := _find_late_numeric_kinds(tasks, kinds, options):
        for task in tasks:
            task.submit_part(replace(task.part, kinds=numeric_kinds, lines_before=0, leftover=b""))
        kinds = _reconcile_parts(tasks, numeric_kinds)
    tracker = RowTracker()
    for task in tasks:
        if task.part.is_file_start:
            tracker.begin_input()
        task.first_row = tracker.locations.row_count
        for chunk in task.report.chunks:
            tracker.add_chunk(task.report.location_prefix, chunk)
    tracker.validate_row_count(paths)

    def summarize_input(input_rows: InputRows) -> Iterator[Segments]:
        reports = [task.report for task in tasks if task.first_row in input_rows.rows]
        for key in reports[0].segments if reports else ():
            yield concatenate_segments([report.segments[key] for report in reports])

    tasks = [task for task in tasks if task.report.row_count]
    label_keys = [key for key in requirements.keys if kinds.get(key) == LABEL_KIND]
    encodings = {key: _encode_labels(cluster, key, tasks, options, tracker) for key in label_keys}
    dataset = RemoteDataset(
        {}, {key: e.labels for key, e in encodings.items()}, tracker.locations, Storage(0)
    )
    for key in requirements.keys:
        if key not in encodings:
            dataset.notes += _merge_notations(key, tasks, tracker).format_notes(key.name)
    tracker.finish_dataset(dataset, options, summarize_input)
    for key in requirements.keys:
        is_complete = key not in encodings and all(key in t.report.complete_keys for t in tasks)
        dataset.columns[key] = RemoteColumn(dataset.storage, is_complete)
    shards = _create_shards(cluster, tasks, encodings)
    dataset.full_sample = RemoteSample(cluster, shards, dataset.row_count)
    return dataset, requirements


def _reconcile_parts(
    tasks: list[_PartTask], initial_kinds: Mapping[ColumnKey, str] | None = None
) -> dict[ColumnKey, str]:
    """Propagate state through the parts in order, and reread any whose speculation failed."""
    stage = progress.start_stage("Reading on the cluster", len(tasks))
    kinds = dict(initial_kinds or {})
    line_count, leftover = 0, b""
    for task in tasks:
        line_count = 0 if task.part.is_file_start else line_count
        resolved_part = replace(
            task.part, lines_before=line_count, leftover=leftover, kinds=dict(kinds)
        )
        if leftover or task.report.error or not all(_intersect_kinds(kinds, task.report).values()):
            task.reread_part(resolved_part)
        else:
            task.part = resolved_part
            for chunk in task.report.chunks:
                chunk.first_line += line_count
        kinds |= _intersect_kinds(kinds, task.report)
        line_count, leftover = line_count + task.report.line_count, task.report.leftover
        stage.done += 1
    for task in tasks:
        report = task.report
        has_missing_labels = any(
            kind == LABEL_KIND and key not in report.kinds for key, kind in kinds.items()
        )
        is_mark_resolved = any(len(kinds[key]) == 1 for key in report.ambiguities)
        if is_mark_resolved or (has_missing_labels and report.row_count):
            task.reread_part(replace(task.part, kinds=kinds))
    return kinds


def _intersect_kinds(kinds: dict[ColumnKey, str], report: PartReport) -> dict[ColumnKey, str]:
    """Intersect `kinds` with the report's kinds. An empty string marks a conflict."""
    return {
        key: "".join(mark for mark in marks if mark in kinds.get(key, marks))
        for key, marks in report.kinds.items()
    }


def _merge_value_counts(
    key: ColumnKey, tasks: list[_PartTask]
) -> tuple[pl.DataFrame, list[ColumnMetadata]]:
    """Return the value counts and the metadata of the label column `key` over all parts."""
    reports = [task.report for task in tasks if task.report.row_count]
    value_counts = pl.concat(report.value_counts[key] for report in reports).group_by("text").sum()
    return value_counts, [entry for report in reports for entry in report.metadata[key]]


def _find_late_numeric_kinds(
    tasks: list[_PartTask], kinds: dict[ColumnKey, str], options: InputOptions
) -> dict[ColumnKey, str]:
    """Return the kinds of the columns that were read as labels but are mostly numbers."""
    numeric_kinds = {}
    for key, kind in kinds.items():
        if kind == LABEL_KIND and not key.as_labels:
            value_counts, metadata = _merge_value_counts(key, tasks)
            if is_numeric_column(value_counts, key, options, metadata):
                numeric_kinds[key] = get_decimal_marks(options)
    return numeric_kinds


def _merge_notations(key: ColumnKey, tasks: list[_PartTask], tracker: RowTracker) -> ColumnNotation:
    """Merge and validate the notation of the numeric column `key` over all parts."""
    notation = ColumnNotation()
    for task in tasks:
        notation.merge(task.report.notations[key], task.first_row)
    if task_with_ambiguity := next((t for t in tasks if key in t.report.ambiguities), None):
        task_with_ambiguity.validate_ambiguity(key, notation)
    notation.validate(
        key.name,
        tracker.locations.locate_row,
        lambda: any(key in task.report.fractional_keys for task in tasks),
    )
    return notation


def _encode_labels(
    cluster: Cluster,
    key: ColumnKey,
    tasks: list[_PartTask],
    options: InputOptions,
    tracker: RowTracker,
) -> CategoryEncoding:
    def locate_text(texts: list[str]) -> tuple[str, str]:
        task = next(p for p in tasks if p.report.value_counts[key]["text"].is_in(texts).any())

        def find_first_match(result: PartResult) -> tuple[int, str]:
            part_texts, codes = result[0].value_counts[key]["text"], result[1][key]
            row = int(np.append(part_texts.is_in(texts).to_numpy(), False)[codes].argmax())
            return row, part_texts[int(codes[row])]

        row, text = cluster.create_task(find_first_match)(task.result).fetch()
        return tracker.locations.locate_row(task.first_row + row), text

    value_counts, metadata = _merge_value_counts(key, tasks)
    return encode_categories(value_counts, key, options, metadata, locate_text)


def _create_shards(
    cluster: Cluster, tasks: list[_PartTask], encodings: dict[ColumnKey, CategoryEncoding]
) -> list[RemoteValue[Shard]]:
    """Convert each part's local label codes to those of the whole dataset."""
    lookups: list[dict[ColumnKey, Array]] = [{} for _ in tasks]
    for key, encoding in encodings.items():
        texts = [task.report.value_counts[key]["text"] for task in tasks]
        codes = pl.concat(texts).replace_strict(
            encoding.raw_text, encoding.codes, return_dtype=pl.Int32
        )
        parts = np.split(codes.to_numpy(), np.cumsum([len(text) for text in texts])[:-1])
        for lookup, part_codes in zip(lookups, parts, strict=True):
            lookup[key] = np.concatenate((part_codes, [MISSING_CODE]), dtype=np.int32)
    return [
        cluster.create_task(partial(_create_shard, lookup, task.first_row))(task.result)
        for task, lookup in zip(tasks, lookups, strict=True)
    ]


def _create_shard(lookups: dict[ColumnKey, Array], first_row: int, result: PartResult) -> Shard:
    report, columns = result
    recoded = {key: lookup[columns[key]] for key, lookup in lookups.items()}
    return Shard(columns | recoded, first_row, report.row_count)
