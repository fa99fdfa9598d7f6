"""Fitting each model in each group. One that fails does not stop the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from regress_cli import progress
from regress_cli.api.request import Request
from regress_cli.arrays import Array, find_run_starts
from regress_cli.data.filters import FilteredSample
from regress_cli.data.sample import GROUP
from regress_cli.errors import ModelError, RegressError, format_count
from regress_cli.formula.hypotheses import UnknownCoefficientError
from regress_cli.inference.normality import MIN_OMNIBUS_OBSERVATIONS
from regress_cli.models.base import EquationEstimator, PeriodEstimator, SystemEstimator
from regress_cli.models.frame import FittedModel, FittedSystem, ModelFrame
from regress_cli.models.frame_builder import FrameBuilder
from regress_cli.models.linear import share_r_factors
from regress_cli.results.builder import build_result
from regress_cli.results.collection import GroupedResults, Position, ResultCollection
from regress_cli.results.messages import NO_OMNIBUS_TEST
from regress_cli.schema import (
    SCHEMA_VERSION,
    ComparisonRecord,
    FailureRecord,
    ResultRecord,
    format_group,
)
lazy from regress_cli.api.comparisons import fit_comparison, fit_system
lazy from regress_cli.models.grouped import fit_groups_together
lazy from regress_cli.models.rolling import fit_rolling
lazy from regress_cli.models.window_plan import WindowPlan, plan_windows
lazy from regress_cli.results.period_builder import build_period_result
lazy from regress_cli.results.window_table import WindowTable

type Outcome = tuple[ResultRecord | ComparisonRecord, FittedModel | FittedSystem | None]


def fit_models(request: Request, builder: FrameBuilder) -> ResultCollection:
    run = _Run(request, builder)
    if request.specs[0].window:
        run.fit_windows()
    elif request.command == "compare" or isinstance(request.specs[0].estimator, SystemEstimator):
        run.fit_jointly()
    else:
        run.fit_separately()
    return run.finish()


class _Run:
    def __init__(self, request: Request, builder: FrameBuilder) -> None:
        self._request, self._builder, self._spec = request, builder, request.specs[0]
        self._formulas, self._data = builder.bound.formulas, builder.data
        self._results = ResultCollection(has_equations=len(self._formulas) > 1)
        self._models: list[FittedModel | FittedSystem] = []
        self._first_error: RegressError | None = None

    def _iter_groups(self, groups: Sequence[int]) -> Iterator[tuple[int, FilteredSample]]:
        """Leaves out a group of which --where keeps no row."""
        stage = progress.start_stage("Fitting", len(groups) if len(groups) > 1 else None)
        for group in groups:
            rows = self._builder.select_requested_rows(group)
            if rows.sample.row_count or not self._spec.sample.by:
                with progress.pin_stage(stage if stage.total else None):
                    yield group, rows
            stage.done += 1

    def _format_prefix(self, group: int | None, name: str) -> str:
        labels = "" if group is None else format_group(self._data.get_group_labels(group))
        label = ", ".join(filter(None, [labels, name * (len(self._formulas) > 1)]))
        return label and f"{label}: "

    def _record_failure(self, prefix: str, error: RegressError) -> None:
        self._results.failures.append(prefix + str(error))
        self._first_error = self._first_error or error

    def _attempt(
        self, position: Position, name: str, text: str, fit: Callable[[], Outcome]
    ) -> None:
        results, prefix = self._results, self._format_prefix(position[0], name)
        try:
            record, model = fit()
        except (ModelError, UnknownCoefficientError) as error:  # a group may lack a tested level
            labels = self._data.get_group_labels(position[0])
            failure = FailureRecord(SCHEMA_VERSION, self._request.command, text, labels, str(error))
            results.entries.append((position, failure))
            return self._record_failure(prefix, error)
        results.entries.append((position, record))
        shared = self._builder.input_warnings
        results.warnings += [prefix + each for each in record.warnings if each not in shared]
        # A model holds on to its data, so only rows and plots keep more than the first.
        if model and (self._request.keeps_models or not self._models):
            self._models.append(model)
        return None

    def fit_jointly(self) -> None:
        """One system or comparison in each group."""
        fit = fit_comparison if self._request.command == "compare" else fit_system
        text = "; ".join(formula.text for formula in self._formulas)
        for group, rows in self._iter_groups(range(len(self._data.groups))):
            self._attempt(
                (group, 0), "", text, partial(fit, self._request, self._builder, rows, group)
            )
        records = [record for _, record in self._results.entries]
        self._results.has_equations = ResultCollection.from_records(records).has_equations

    def fit_separately(self) -> None:
        """Many small groups are solved together; those that need an explanation, alone."""
        is_pending = np.ones((len(self._data.groups), len(self._formulas)), bool)
        rows = self._builder.select_requested_rows() if self._spec.sample.by else None
        for index, formula in enumerate(self._formulas if rows else ()):
            if rows and (grouped := fit_groups_together(self._builder, self._spec, formula, rows)):
                is_pending[grouped.groups, index] = False
                self._results.batches.append(GroupedResults(self._builder, index, grouped))
                prefix = self._format_prefix(None, formula.name)
                self._results.warnings += [prefix + each for each in grouped.frame.rows.warnings]
                is_small = grouped.fit.effective_nobs[grouped.indices] < MIN_OMNIBUS_OBSERVATIONS
                for group in grouped.groups[is_small].tolist():
                    self._results.warnings.append(
                        self._format_prefix(group, formula.name) + NO_OMNIBUS_TEST
                    )
        for group, rows in self._iter_groups(np.flatnonzero(is_pending.any(axis=1)).tolist()):
            indices, frames = np.flatnonzero(is_pending[group]).tolist(), {}
            for index in indices if len(indices) > 1 else ():
                with suppress(ModelError):  # it is raised again where that fit is attempted
                    frames[index] = self._build_frame(index, rows)
            frames = dict(zip(frames, share_r_factors(list(frames.values())), strict=True))
            for index in indices:
                fit = partial(self._fit_and_describe, group, index, rows, frames.pop(index, None))
                self._attempt(
                    (group, index), self._formulas[index].name, self._formulas[index].text, fit
                )

    def _build_frame(self, index: int, rows: FilteredSample) -> ModelFrame:
        equations = self._builder.select_equations([self._formulas[index]], rows)
        return self._builder.build_frames(self._spec, equations)[0]

    def _fit_frame(self, frame: ModelFrame) -> FittedModel:
        assert isinstance(self._spec.estimator, EquationEstimator)
        return self._spec.estimator.fit_equation(frame)

    def _fit_and_describe(
        self, group: int, index: int, rows: FilteredSample, frame: ModelFrame | None
    ) -> Outcome:
        frame = frame or self._build_frame(index, rows)
        estimator, is_compared = self._spec.estimator, self._request.inherits_quantities
        if isinstance(estimator, PeriodEstimator):
            return build_period_result(estimator.fit_periods(frame), group, is_compared), None
        model = self._fit_frame(frame)
        return build_result(model, group, is_compared), model

    def _iter_models(self) -> Iterator[FittedModel | FittedSystem]:
        """In the order of the input. Groups solved together are fitted again, for their rows."""
        if not self._results.batches:
            yield from self._models
            return
        for (group, index), record in self._results.all_entries:
            if isinstance(record, ResultRecord):
                yield self._fit_frame(
                    self._build_frame(index, self._builder.select_requested_rows(group))
                )

    def fit_windows(self) -> None:
        if fits := list(fit_rolling(self._iter_window_plans())):
            self._results.windows = WindowTable(fits, len(self._formulas) > 1)
            self._results.warnings += self._results.windows.list_warnings()

    def _iter_window_plans(self) -> Iterator[WindowPlan]:
        builder, window, rows = (
            self._builder,
            self._spec.window,
            self._builder.select_requested_rows(),
        )
        for formula in self._formulas:
            assert window is not None and formula.response is not None
            prefix = self._format_prefix(None, formula.name)
            try:
                equation = builder.select_window_equation(formula, rows)
                [frame] = builder.build_frames(self._spec, [equation], False)
                plan = plan_windows(
                    frame, window, -builder.bound.namespace.measure_lags(formula.response)[0]
                )
            except ModelError as error:
                self._record_failure(prefix, error)
                continue
            self._results.warnings += [prefix + warning for warning in equation.rows.warnings]
            self._report_short_series(plan, window.span, rows, prefix)
            yield plan

    def _report_short_series(
        self, plan: WindowPlan, span: str | None, rows: FilteredSample, prefix: str
    ) -> None:
        """A unit without a window gives a warning, and a group without one a failure."""
        starts, min_rows = plan.bounds[:-1], plan.min_rows
        has_window, over = (
            np.logical_or.reduceat(plan.is_kept, starts),
            f" over {span}" * bool(span),
        )
        if self._spec.sample.panel and (count := int((~has_window).sum())):
            self._results.warnings.append(
                f"{prefix}no window for {format_count(count, 'unit')} with fewer than "
                f"{min_rows:,} usable rows{over}"
            )
        if not self._spec.sample.by:
            return
        longest, series_groups = np.zeros(len(self._data.groups), int), plan.block[GROUP][starts]
        np.maximum.at(longest, series_groups, np.diff(plan.bounds))
        groups: Array = rows.sample.read_all()[GROUP]
        self._results.failures += [
            f"{prefix}{self._format_prefix(group, '')}no window has {min_rows:,} rows{over} "
            f"({format_count(longest[group], 'usable row')}); lower --window or --min-rows"
            for group in np.setdiff1d(
                groups[find_run_starts(groups)], series_groups[has_window]
            ).tolist()
        ]

    def finish(self) -> ResultCollection:
        results, failures = self._results, self._results.failures
        if results.windows or results.batches or len(results.entries) > len(failures):
            results.warnings[:0] = self._builder.input_warnings
            results.iter_models = self._iter_models if self._models or results.batches else None
            return results
        if self._first_error is None:
            self._builder.select_requested_rows().validate_not_empty()
        assert self._first_error is not None
        prefix = f"all {len(failures):,} fits failed; the first, " if failures[1:] else ""
        raise type(self._first_error)(prefix + failures[0])
