"""Event studies: Sun and Abraham's (2021) aggregation, and the pre-trend test."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.sandwich import CoefficientCovariance
from regress_cli.data.sample import Block
from regress_cli.errors import format_list
from regress_cli.formula import cohorts, indicators
from regress_cli.formula.design_matrix import Design, Subterm
from regress_cli.formula.factors import Factor, match_level
from regress_cli.formula.hypotheses import CoefficientIndex, Hypothesis
from regress_cli.formula.nodes import Node
from regress_cli.formula.tokenizer import NUMBER_PATTERN
from regress_cli.inference import wald
from regress_cli.linalg.constraints import transform_root
from regress_cli.models.frame import FittedModel
from regress_cli.models.spec import ModelSpec
from regress_cli.results.record_parts import convert_matrix, parse_tests
from regress_cli.schema import Coefficient, EventSeries, ResultRecord

_NUMBER = re.compile(f"-?{NUMBER_PATTERN}")
_YEAR_FIRST_DATE = re.compile(r"\d{4}(-\d\d|-?[Qq]\d).*")  # these sort chronologically as text


class Aggregation(Struct, frozen=True):
    """The reported coefficients are `matrix` (m, k) @ the fitted ones; `att` (1, k) likewise."""

    index: CoefficientIndex
    matrix: Array
    att: Array
    omitted_cells: list[str]

    def append_att(self) -> tuple[CoefficientIndex, Array]:
        """`index` and `matrix` with `att`, which --test and --estimate may also name."""
        if not self.att.any() or "att" in self.index.names:
            return self.index, self.matrix
        index = replace(self.index, names=[*self.index.names, "att"])
        return index, np.vstack([self.matrix, self.att])

    def parse_tests(self, spec: ModelSpec, fitted: Array, is_compared: bool) -> list[Hypothesis]:
        """Parse --test on the reported coefficients, as constraints on the `fitted` (k,) ones."""
        index, matrix = self.append_att()
        hypotheses = parse_tests(spec, {"": index}, matrix @ fitted, is_compared)
        return [replace(each, matrix=each.matrix @ matrix) for each in hypotheses]


def _sum_cell_weights(model: FittedModel, node: Node, cell_count: int) -> Array:
    """Sum the user's weights, not those of feasible GLS or IRLS, in each cell."""
    frame = model.frame
    levels = frame.design.levels[node.source]
    find_columns = cohorts.compile_cell_indices(node, frame.evaluator, levels)

    def sum_block(block: Block) -> Array:
        codes = np.maximum(find_columns(block), indicators.REFERENCE) + 1
        return np.bincount(codes, frame.weights.compute_total(block), cell_count + 1)[1:]

    return np.asarray(sum(model.solution.problem.sample.map_blocks(sum_block)), float)


def build_aggregation(model: FittedModel) -> Aggregation | None:
    """Average the cells of sunab() by their shares of the rows; None without such a term."""
    if (node := model.frame.formula.cohort_term) is None:
        return None
    call, fitted = cohorts.parse_cohort_call(node), model.coefficient_index
    cells = call.list_cells(model.frame.design.levels[node.source])
    weights = dict(zip(cells, _sum_cell_weights(model, node, len(cells)), strict=True))
    cell_by_name = {call.format_name(cell): cell for cell in cells}
    rows: dict[str, Array] = {}
    att = np.zeros((1, len(fitted.names)))
    for column, name in enumerate(fitted.names):
        cell = cell_by_name.get(name)
        reported_name = cohorts.format_event_name(cell.event_time) if cell else name
        row = rows.setdefault(reported_name, np.zeros(len(fitted.names)))
        row[column] = weights[cell] if cell else 1
        att[0, column] = weights[cell] if cell and cell.event_time >= 0 else 0
    matrix = np.array(list(rows.values()))
    events = list(dict.fromkeys(cohorts.format_event_name(cell.event_time) for cell in cells))
    omitted = [name for name in fitted.omitted if name not in cell_by_name]
    index = CoefficientIndex(
        list(rows),
        omitted + [name for name in events if name not in rows],
        {"event": events, **fitted.groups, node.display_name: events},
        fitted.aliases,
    )
    omitted_cells = [name for name in fitted.omitted if name in cell_by_name]
    shares = matrix / matrix.sum(axis=1, keepdims=True)
    return Aggregation(index, shares, att / (att.sum() or 1), omitted_cells)


def _transform_covariance(
    covariance: CoefficientCovariance, matrix: Array
) -> CoefficientCovariance:
    """Return the covariance of `matrix` (m, k) @ the coefficients."""
    root = transform_root(matrix, covariance.root)
    return replace(covariance, root=root, bread=matrix @ covariance.bread)


def _build_coefficients(
    names: Sequence[str], estimates: Array, covariance: CoefficientCovariance, alpha: float
) -> dict[str, Coefficient]:
    dfs, errors = (
        covariance.compute_coefficient_dfs(),
        wald.compute_standard_errors(covariance.root),
    )
    df = covariance.meat.df if dfs is None else dfs
    columns = wald.compute_coefficient_columns(estimates, errors, df, alpha)
    return wald.build_coefficient_records(names, columns, dfs)


def _aggregate_record(
    record: ResultRecord, aggregation: Aggregation, fitted: Array, covariance: CoefficientCovariance
) -> ResultRecord:
    """Replace the cells, whose estimates are `fitted` (k,), by their averages."""
    assert record.design_info is not None
    index, matrix, alpha = aggregation.index, aggregation.matrix, record.alpha
    reported = _transform_covariance(covariance, matrix)
    coefficients = _build_coefficients(index.names, matrix @ fitted, reported, alpha)
    estimates, warnings = {}, list(record.warnings)
    if (att := aggregation.att).any():
        att_covariance = _transform_covariance(covariance, att)
        estimates = _build_coefficients(["att"], att @ fitted, att_covariance, alpha)
    if aggregation.omitted_cells:
        warnings.append(
            f"the event coefficients exclude {format_list(aggregation.omitted_cells)}; if these "
            "cells are collinear, the others are relative to them and not to the reference alone"
        )
    unknown = [name for name, each in (estimates | coefficients).items() if each.std_error is None]
    if record.covariance.clusters and unknown:
        warnings.append(
            f"no standard error for {format_list(unknown)}, as when a cohort is a single cluster; "
            "exclude that cohort with --where, or use --cov cr1, which understates its variance"
        )
    cell_names = set(aggregation.omitted_cells)
    omitted = [name for name in record.omitted if name not in cell_names]
    return replace(
        record,
        coefficients=coefficients,
        estimates=estimates | record.estimates,
        omitted=list(dict.fromkeys([*index.omitted, *omitted])),
        covariance=replace(
            record.covariance, matrix=convert_matrix(reported.root @ reported.root.T)
        ),
        warnings=warnings,
        design_info=replace(record.design_info, cell_coefficients=record.coefficients),
    )


def _iter_indicator_subterms(design: Design) -> Iterator[tuple[Factor, Subterm]]:
    """Yield each i() among the regressors, alone or times factors of one column."""
    for subterm in (each for each in design.subterms if {*each.names} <= {*design.regressor_names}):
        for factor in subterm.factors:
            if factor.node.is_call("i") and factor.column_count == len(subterm.names):
                yield factor, subterm


def _iter_event_series(model: FittedModel) -> Iterator[EventSeries]:
    """Yield sunab(), or else each i() that has `ref` and levels that are numbers or dates."""
    formula, all_levels = model.frame.formula, model.frame.design.levels
    if node := formula.cohort_term:
        cohort_call = cohorts.parse_cohort_call(node)
        cells = cohort_call.list_cells(all_levels[node.source])
        times = sorted({*cohort_call.references, *(cell.event_time for cell in cells)})
        names = {
            str(time): None if time in cohort_call.references else cohorts.format_event_name(time)
            for time in times
        }
        yield EventSeries("Periods since treatment", names)
        return
    for factor, subterm in _iter_indicator_subterms(model.frame.design):
        node, columns = factor.node, dict(zip(factor.column_names, subterm.names, strict=True))
        call, levels = indicators.parse_indicator_call(node), all_levels[node.source]
        is_ordered = any(all(map(each.fullmatch, levels)) for each in (_NUMBER, _YEAR_FIRST_DATE))
        if call.references and is_ordered:
            references = {match_level(value, levels) for value in call.references}
            names = {
                indicators.format_level(level): None
                if level in references
                else columns[call.format_name(level)]
                for level in levels
            }
            others = (each.node for each in subterm.factors if each is not factor)
            treatment = ":".join(each.display_name for each in (call.variable, *others) if each)
            yield EventSeries(call.category.display_name, names, treatment)


def _list_pretrend_names(series: EventSeries) -> list[str]:
    """Return the coefficients before the last reference that a coefficient follows.

    A later reference is a code for the never treated, such as 1000.
    """
    names = list(series.coefficients.values())
    pairs = enumerate(pairwise(names))
    stop = max((index for index, (name, after) in pairs if after and not name), default=len(names))
    return [name for name in names[:stop] if name]


def add_event_study(
    record: ResultRecord,
    model: FittedModel,
    covariance: CoefficientCovariance,
    aggregation: Aggregation | None,
) -> ResultRecord:
    """Add the event times and the pre-trend test, after averaging any cohorts."""
    estimates = model.solution.coefficients
    if aggregation:
        record = _aggregate_record(record, aggregation, estimates, covariance)
        estimates = aggregation.matrix @ estimates
        covariance = _transform_covariance(covariance, aggregation.matrix)
    if not (candidates := list(_iter_event_series(model))):
        return record
    # Beside an interaction with the treatment, a plain i(), even of the same periods, is a control.
    candidates = [each for each in candidates if each.treatment] or candidates
    candidates = [each for each in candidates if each.time == candidates[0].time]
    record = replace(record, event_study=candidates)
    tested = {name for each in candidates for name in _list_pretrend_names(each)}
    matrix = np.eye(len(estimates))[[name in tested for name in record.coefficients]]
    if not len(matrix):
        return record
    test = wald.run_wald_test(matrix, 0, estimates, covariance.root, covariance.reference)
    warning = "no pre-trend test: the covariance of its terms is singular or partly unknown"
    return replace(
        record,
        diagnostics=replace(record.diagnostics, pretrend=test),
        warnings=record.warnings + [warning] * (test.statistic is None),
    )
