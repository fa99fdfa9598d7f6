"""Everything that a run produced, before any of it is written."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np
import polars as pl
from msgspec import Struct, field
lazy from msgspec.structs import replace

from regress_cli.inference.estimates import summarize_batch
from regress_cli.inference.wald import compute_coefficient_columns
from regress_cli.models.frame import FittedModel, FittedSystem
from regress_cli.models.frame_builder import FrameBuilder
from regress_cli.results.builder import FitSample, build_records
from regress_cli.results.sample_summary import SampleSummary, summarize_groups
from regress_cli.schema import COEFFICIENT_COLUMNS, AnyRecord, ResultRecord, list_models
lazy from regress_cli.models.decay import make_decay_weights
lazy from regress_cli.models.grouped import GroupedFit
lazy from regress_cli.results.description import Description
lazy from regress_cli.results.effects import add_effect_values
lazy from regress_cli.results.fan_chart import FanChart
lazy from regress_cli.results.row_table import RowTable
lazy from regress_cli.results.window_table import WindowTable

type Position = tuple[int, int]  # a fit's group and formula, which order the output


class GroupedResults(Struct, frozen=True):
    """One formula's fits to many groups, as columns. Records are built only on demand."""

    builder: FrameBuilder
    formula_index: int
    grouped: GroupedFit

    def build_coefficient_table(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The groups' labels; and `group`, `formula`, `equation`, `term` and the numbers."""
        frame, fit, indices = self.grouped.frame, self.grouped.fit, self.grouped.indices
        names, data = frame.design.regressor_names, frame.data
        columns = compute_coefficient_columns(
            fit.coefficients[:, indices],
            fit.standard_errors[:, indices],
            fit.df[indices],
            frame.spec.alpha,
        )
        groups = np.repeat(self.grouped.groups, len(names)).astype(int)
        labels = {
            k.name: data.dataset.labels[k].text.gather(c[groups])
            for k, c in data.groups.codes.items()
        }
        table = {
            "group": groups,
            "formula": np.full(len(groups), self.formula_index),
            "equation": frame.formula.name,
            "term": pl.Series(names).gather(np.arange(len(groups)) % len(names)),
            **dict(zip(COEFFICIENT_COLUMNS, columns.mT.reshape(len(columns), -1), strict=True)),
        }
        return pl.DataFrame(labels), pl.DataFrame(table, nan_to_null=True)

    def build_records(self) -> Iterator[tuple[Position, ResultRecord]]:
        grouped, frame = self.grouped, self.grouped.frame
        estimates = summarize_batch(grouped.series, frame.weights, grouped.fit, grouped.indices)
        groups = grouped.groups.tolist()
        weights, sample = frame.weights, frame.rows.sample
        if decay := frame.spec.decay:
            weights = replace(weights, decay=make_decay_weights(sample, decay, True, False))
        summaries = summarize_groups(frame, weights, sample)
        samples = (self._describe_sample(group, summaries[group]) for group in groups)
        records = build_records(frame, frame.design.regressor_names, estimates, samples)
        return (
            ((group, self.formula_index), record)
            for group, record in zip(groups, records, strict=True)
        )

    def _describe_sample(self, group: int, summary: SampleSummary) -> FitSample:
        frame, rows = self.grouped.frame, self.grouped.frame.data.get_rows(group)
        if frame.rows.dropped:
            rows = self.builder.select_complete_rows(
                [frame.formula], self.builder.select_requested_rows(group)
            )
        return FitSample(group, rows, rows.sample.row_count, summary)


class ResultCollection(Struct, dict=True):
    """The records of fits, or the table of their windows, or predictions, or a description."""

    entries: list[tuple[Position, AnyRecord]] = field(default_factory=list)
    batches: list[GroupedResults] = field(default_factory=list)
    has_equations: bool = False  # whether a group has several, even if all but one failed
    windows: WindowTable | None = None
    rows: RowTable | None = None
    description: Description | None = None
    fan_chart: FanChart | None = None  # of predictions, if a plot was requested
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # For what needs the data again, such as residuals and plots. Saved results have neither.
    iter_models: Callable[[], Iterator[FittedModel | FittedSystem]] | None = None
    build_row_table: Callable[[], RowTable] | None = None

    @classmethod
    def from_records(cls, records: Sequence[AnyRecord]) -> ResultCollection:
        has_system = any(model.equations for model in list_models(records))
        shares_groups = len({tuple(record.group.values()) for record in records}) < len(records)
        entries = [((index, 0), record) for index, record in enumerate(records)]
        return cls(entries, has_equations=has_system or shares_groups)

    def add_effect_values(self) -> ResultCollection:
        """A copy whose records have the values of their effects; itself if none can be added."""
        fits = [(p, r) for p, r in self.all_entries if isinstance(r, ResultRecord)]
        if not (self.iter_models and any(record.effects for _, record in fits)):
            return self
        updated = {
            position: add_effect_values(record, model)
            for (position, record), model in zip(fits, self.iter_models(), strict=True)
            if isinstance(model, FittedModel)
        }
        entries = [(position, updated.get(position, each)) for position, each in self.all_entries]
        return replace(self, entries=entries, batches=[])

    @cached_property
    def all_entries(self) -> list[tuple[Position, AnyRecord]]:
        batched = (entry for batch in self.batches for entry in batch.build_records())
        return sorted([*self.entries, *batched], key=itemgetter(0))

    @property
    def records(self) -> list[AnyRecord]:
        return [record for _, record in self.all_entries]
