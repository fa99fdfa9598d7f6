"""Every input row, unchanged and in order, with what a model says of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from regress_cli import progress
from regress_cli.arrays import Array
from regress_cli.data.dataset import Dataset
from regress_cli.data.sample import ROW, BlockFunction
from regress_cli.errors import DataError
from regress_cli.formula.evaluator import has_stateful_transform
from regress_cli.formula.nodes import make_column
from regress_cli.headers import Headers, make_names_unique
from regress_cli.inference.influence import ROW_STATISTICS, make_row_statistics
from regress_cli.io.text_rows import TextRows
from regress_cli.models.frame import FittedModel, FittedSystem
from regress_cli.models.frame_builder import FrameBuilder
from regress_cli.results.table_stream import TableStream
from regress_cli.solvers.least_squares import LeastSquaresFit

type RowValues = tuple[Array, Array]  # indices (n,) in the input, and values (c, n) for them
type _RowFit = tuple[LeastSquaresFit, BlockFunction | None, BlockFunction | None]  # y, its mean
type InputReader = Callable[[], tuple[list[str], Iterable[pl.DataFrame]]]


class RowCursor:
    """Hands out values by index in the input, as a writer moves through it."""

    def __init__(self, names: Sequence[str], parts: Iterable[RowValues], dataset: Dataset) -> None:
        self.names = names
        self._parts = _sort_parts(parts) if ROW in dataset.columns else iter(parts)
        self._remainder: RowValues | None = None

    def take_rows(self, start: int, stop: int) -> Array:
        values = np.full((len(self.names), stop - start), np.nan)
        while part := self._remainder or next(self._parts, None):
            rows, part_values = part
            count = int(np.searchsorted(rows, stop))
            values[:, rows[:count] - start] = part_values[:, :count]
            self._remainder = (rows[count:], part_values[:, count:]) if count < len(rows) else None
            if self._remainder:
                break
        return values


def _sort_parts(parts: Iterable[RowValues]) -> Iterator[RowValues]:
    if pending := list(parts):
        rows, values = (np.concatenate(arrays, axis=-1) for arrays in zip(*pending, strict=True))
        pending.clear()
        order = np.argsort(rows)
        yield rows[order], values.take(order, axis=1)


class RowTable(Struct, frozen=True):
    """It can be consumed once. `read_input` gives the input's headers and its rows as text."""

    row_count: int
    cursors: list[RowCursor]
    read_input: InputReader
    warnings: list[str]
    appended: pl.DataFrame | None = None  # the keys, as text, of rows that follow the input's

    def name_columns(self, headers: Iterable[str]) -> list[str]:
        """The added columns, distinct from the input's `headers`."""
        return make_names_unique((name for each in self.cursors for name in each.names), headers)

    def take_rows(self, start: int, stop: int) -> Iterator[Array]:
        return chain.from_iterable(cursor.take_rows(start, stop) for cursor in self.cursors)

    def open_stream(self) -> TableStream:
        headers, text_rows = self.read_input()
        appended = [] if self.appended is None else [align_columns(self.appended, headers)]

        def iter_parts(split_pattern: str | None = None) -> Iterator[pl.DataFrame]:
            input_parts = text_rows
            if isinstance(text_rows, TextRows):
                input_parts = text_rows.read_frames(split_pattern)
            stage, start = progress.start_stage("Writing rows", self.row_count), 0
            for part in chain(input_parts, appended):
                columns = enumerate(self.take_rows(start, start + part.height))
                yield part.hstack([pl.Series(f"+{i}", c, nan_to_null=True) for i, c in columns])
                start = stage.done = start + part.height
            if start != self.row_count:
                raise DataError("the input changed while it was being read; run the command again")

        all_headers = [*headers, *self.name_columns(headers)]
        return TableStream(all_headers, iter_parts(), len(headers), iter_parts)


def align_columns(rows: pl.DataFrame, headers: Sequence[str]) -> pl.DataFrame:
    """`rows` with a column for each of `headers`, named by index; null where it has none."""
    blank = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    columns = (rows.get_column(name, default=blank) for name in Headers(headers).names)
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)})


def build_residual_table(
    models: Sequence[FittedModel | FittedSystem], builder: FrameBuilder, read_input: InputReader
) -> RowTable:
    """One set of columns for each equation; the units of `sur --panel` share one."""
    fits_by_name: dict[str, list[_RowFit]] = {}
    for model in models:
        if isinstance(model, FittedModel):
            frame = model.frame
            fits_by_name.setdefault(frame.formula.name, []).append(
                (model.solution, frame.design.response, model.make_mean_function())
            )
            continue
        for equation, fit in zip(model.equations, model.solution.get_equation_fits(), strict=True):
            frame = equation.frame
            name = "" if frame.spec.sample.panel else frame.formula.name
            fits_by_name.setdefault(name, []).append(
                (replace(fit, problem=frame.build_problem()), None, None)
            )
    dataset, cursors, warnings = frame.data.dataset, _make_prepared_cursors(models, builder), []
    for name, fits in fits_by_name.items():
        (fit, response, _), weights = fits[0], fits[0][0].problem.weights
        is_weighted = weights.precision or weights.frequency or weights.decay
        names = ROW_STATISTICS[: 2 if response is None else 5 if is_weighted else 4]
        if response and not fit.has_leverage:
            warnings.append(
                "leverage and cooks_d are blank: they are not computed with instruments, or with "
                "several large absorbed effects"
            )
        suffix = f"_{name}" if len(builder.bound.formulas) > 1 else ""
        cursors.append(
            RowCursor([n + suffix for n in names], _iter_values(fits, len(names)), dataset)
        )
    return RowTable(dataset.row_count, cursors, read_input, warnings)


def _make_prepared_cursors(
    models: Sequence[FittedModel | FittedSystem], builder: FrameBuilder
) -> list[RowCursor]:
    """The numeric columns that are in no main file: the joined ones in use, and definitions."""
    namespace, dataset, evaluator = builder.bound.namespace, builder.data.dataset, builder.evaluator
    joined = (key for key in dataset.columns if key.name in namespace.origins and not key.lag)
    nodes = [make_column(key.name) for key in joined if key not in dataset.labels]
    nodes += namespace.list_definitions()
    if len(models) == 1 and isinstance(models[0], FittedModel):  # only then is a center unique
        evaluator = evaluator.fit_transforms(
            nodes, models[0].frame.sample, models[0].frame.weights.frequency
        )
    else:
        nodes = [node for node in nodes if not has_stateful_transform(node)]
    nodes = [
        node for node in nodes if evaluator.compile_variable(node).kind in ("number", "boolean")
    ]
    functions = list(map(evaluator.compile_numeric, nodes))
    parts = dataset.get_sample().map_blocks(lambda b: (b[ROW], np.array([f(b) for f in functions])))
    return [RowCursor([node.display_name for node in nodes], parts, dataset)] if nodes else []


def _iter_values(fits: list[_RowFit], column_count: int) -> Iterator[RowValues]:
    for fit, response, mean in fits:
        compute_statistics = make_row_statistics(fit, response, column_count, mean)
        yield from fit.problem.sample.map_blocks(compute_statistics, fit.problem.width)
