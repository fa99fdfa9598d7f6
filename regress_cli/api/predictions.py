"""Predictions for new rows from saved results."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import polars as pl
from msgspec.structs import replace

from regress_cli.api.loading import load_data
from regress_cli.api.request import Request
from regress_cli.api.saved_equations import (
    SavedEquation,
    bind_responses,
    bind_saved,
    build_saved_design,
    list_equations,
    normalize_group,
)
from regress_cli.data.file_order import find_time_columns
from regress_cli.data.filters import RowFilter
from regress_cli.data.indexing import IndexedDataset, IndexSpec
from regress_cli.data.sample import ROW, Block, BlockFunction, Sample
from regress_cli.data.sorting import SortKeys
from regress_cli.errors import (
    format_count,
    format_list,
    quote_text,
)
from regress_cli.formula import row_filters
from regress_cli.formula.design_matrix import Design
from regress_cli.formula.evaluator import Evaluator, has_stateful_transform
from regress_cli.formula.factors import Factor
from regress_cli.formula.nodes import Node
from regress_cli.inference.prediction import PREDICTION_COLUMNS, Predictor
from regress_cli.io.chunk import Reader
from regress_cli.models.spec import BoundSpec
from regress_cli.prepare.rows import prepare_rows
from regress_cli.results.collection import ResultCollection
from regress_cli.results.row_table import RowCursor, RowTable, RowValues
from regress_cli.schema import Equation, Number, Period, ResultRecord, format_group
lazy from regress_cli.api.forecaster import Forecaster
lazy from regress_cli.api.saved_effects import SavedEffects
lazy from regress_cli.prepare.future_rows import add_future_rows


def predict_saved(request: Request, records: Sequence[ResultRecord]) -> ResultCollection:
    source_name = request.saved[0] if isinstance(request.saved[0], str) else "the result"
    by, saved = list_equations(source_name, records)
    saved_by_group: dict[tuple[str, ...], list[SavedEquation]] = {}
    for each in saved:
        saved_by_group.setdefault(each.group, []).append(each)
    info = saved[0].equation.design_info  # the models of one run share their options
    horizon, has_plot = request.options.get("horizon", 0), bool(request.output.plot)
    has_ar_errors = any(each.rho for each in saved)
    # New rows are read as those of the fit were. Predicting for a row of totals does no harm.
    options = replace(
        request.input,
        na=tuple(dict.fromkeys([*info.na, *request.input.na])),
        zero=tuple(dict.fromkeys([*info.zero, *request.input.zero])),
        similar_labels=request.input.similar_labels or info.similar_labels,
        keep_totals=True,
    )

    def add_time_columns(bound: BoundSpec, reader: Reader) -> BoundSpec:
        if (
            not (bound.uses_lags or has_ar_errors)
            or info.time
            or info.file_order
            or "file_order" in request.options
        ):
            return bound
        keys = find_time_columns(reader.headers, reader.read_preview(), options.date_format)
        return replace(bound, time_columns=keys)

    def get_saved_period(labels: dict[str, str]) -> Period | None:
        return saved_by_group.get(normalize_group(labels), saved)[0].equation.design_info.period

    inherited = {"define": info.definitions, "time": ",".join(info.time), "panel": info.panel}
    request = replace(request, input=options, options={**request.options, **inherited})
    bind = partial(bind_saved, by, saved, "frequency" in request.options or horizon > 0, has_plot)
    loaded = load_data(request, bind, add_time_columns)
    dataset, bound, options = loaded.dataset, loaded.bound, loaded.options
    formulas = {formula.name: formula for formula in bound.formulas}
    responses = bind_responses(saved, bound, has_plot)
    response_keys = [key for node in responses.values() for key in node.get_keys()]
    columns = (dataset.columns.get(key._replace(lag=0)) for key in response_keys)
    has_missing = not all(column is not None and column.is_complete for column in columns)
    is_serial = bool(horizon) or (has_ar_errors and has_missing)
    if not (is_serial or bound.uses_lags or has_plot):  # the rows need no order after all
        bound = replace(bound, sort_keys=SortKeys(bound.sort_keys.by), time_columns=())
    index_spec = IndexSpec(
        bound.sort_keys,
        bound.time_columns,
        options.date_format,
        is_serial=is_serial,
        allows_repeated_times=not is_serial,
        get_saved_period=get_saved_period,
    )
    forecaster, appended = None, None
    if horizon or has_missing or has_plot:
        alpha = request.options.get("alpha", 0.05)
        forecaster = Forecaster(formulas, responses, options, alpha, has_plot)
        for equations in saved_by_group.values() if horizon else ():
            forecaster.validate_horizon(equations, dataset, bound, horizon)
        appended = add_future_rows(dataset, index_spec, horizon)
    summaries: dict[str, dict[str, list[Number]]] = {}
    for name, by_group in (
        item for s in saved for item in s.equation.design_info.summaries.items()
    ):
        summaries.setdefault(name, {}).update(by_group)
    evaluator = Evaluator(dataset.labels, options)
    data, _ = prepare_rows(
        dataset, bound.namespace, evaluator, bound.all_keys, None, index_spec, summaries
    )

    parts: dict[str, list[Iterator[RowValues]]] = {each.name: [] for each in saved}
    warnings, unknown_groups = list(dataset.warnings), []
    for group in range(len(data.groups)):
        labels = data.get_group_labels(group)
        if not (applicable := saved_by_group.get(normalize_group(labels), [])):
            unknown_groups.append(format_group(labels))
        predictions = []
        for each in applicable:
            equation, formula = each.equation, formulas[each.equation.design_info.formula]
            evaluator = Evaluator(dataset.labels, options, equation.design_info.learned)
            design = build_saved_design(source_name, data, formula, evaluator, equation)
            predictor = Predictor(equation, request.options.get("alpha", 0.05))
            filters = _make_filters(design, evaluator, predictor, equation)
            nodes, offsets = list(formula.iter_nodes()), []
            if isinstance(offset := bound.arguments.get(equation.design_info.offset), Node):
                nodes.append(offset)
                offsets.append(evaluator.compile_numeric(offset))
                is_finite = row_filters.make_finite_predicate(offsets[0])
                filters.append(RowFilter("", "where the offset is undefined", is_finite))
            if equation.design_info.effects:
                effects = SavedEffects(equation.design_info.effects, formula, evaluator)
                offsets.append(effects.compute_sum)
                filters += effects.iter_filters()
            rows, row_warnings = _select_predictable_rows(data, group, nodes, filters)
            values = _predict_sample(rows, design, predictor, offsets)
            predictions.append(values)
            warnings += row_warnings
        if forecaster and applicable:
            predictions = forecaster.forecast_group(data, group, applicable, predictions)
        for each, values in zip(applicable, predictions, strict=True):
            parts[each.name].append(values)
    if unknown_groups:
        warnings.append(
            f"no prediction for {format_list(unknown_groups)}: {source_name} has no model there"
        )
    if any(each.rho and each.response_source not in responses for each in saved):
        warnings.append(
            "AR errors are not carried forward: that needs the response and the fit's --time and "
            "--panel columns, with at least one observed row"
        )
    warnings += forecaster.list_warnings() if forecaster else []
    warnings += _list_limitations(saved, bool(forecaster and forecaster.has_ar_forecasts))
    cursors = [
        RowCursor(
            [c + f"_{name}" * (len(parts) > 1) for c in PREDICTION_COLUMNS], chain(*groups), dataset
        )
        for name, groups in parts.items()
    ]
    assert loaded.read_input is not None
    table = RowTable(dataset.row_count, cursors, loaded.read_input, [], appended)
    fan_chart = forecaster.fan_chart if forecaster else None
    return ResultCollection(rows=table, fan_chart=fan_chart, warnings=warnings)


def _make_filters(
    design: Design, evaluator: Evaluator, predictor: Predictor, equation: Equation
) -> list[RowFilter]:
    """One for each reason that a complete row may have no prediction, which is its subject."""
    filters = [
        _make_factor_filter(factor, evaluator)
        for factor in design.get_factors()
        if factor.levels or factor.node.kind != "column"
    ]
    if aliases := equation.design_info.aliases:
        reason = f"that would need the coefficient of {format_list(aliases)}, which the fit omitted"
        filters.append(
            RowFilter("", reason, lambda b: predictor.is_estimable(design.build_rows(b)))
        )
    return filters


def _make_factor_filter(factor: Factor, evaluator: Evaluator) -> RowFilter:
    node, subject = factor.node, f"where {quote_text(factor.node.display_name)}"
    if not factor.levels:
        reason = f"{subject} is undefined, or outside the range that the model was fitted on"
        return RowFilter("", reason, row_filters.make_finite_predicate(factor.evaluate))
    reason = f"{subject} has a level that the model has not seen"
    if labels := None if has_stateful_transform(node) else evaluator.compile_variable(node).labels:
        known = evaluator.normalize_labels(pl.Series(factor.levels)).to_list()
        is_known = evaluator.normalize_labels(labels.text).is_in(known)
        reason += f" ({format_list(labels.text.filter(~is_known))})"
    return RowFilter("", reason, lambda block: factor.evaluate(block) >= 0)


def _select_predictable_rows(
    data: IndexedDataset, group: int, nodes: list[Node], filters: list[RowFilter]
) -> tuple[Sample, list[str]]:
    """The rows that are complete in `nodes` and pass `filters`, and warnings about the others."""
    missing_filters = row_filters.make_missing_filters(nodes, (), data.dataset)
    rows, warnings = data.filter_rows(data.get_rows(group), missing_filters), []
    for row_filter in filters:
        row_count, rows = rows.sample.row_count, data.filter_rows(rows, [row_filter])
        if dropped_count := row_count - rows.sample.row_count:
            warnings.append(
                f"no prediction for {format_count(dropped_count, 'row')} {row_filter.subject}"
            )
    return rows.sample, [*warnings, *rows.warnings]


def _predict_sample(
    sample: Sample, design: Design, predictor: Predictor, offsets: Sequence[BlockFunction]
) -> Iterator[RowValues]:
    def predict_block(block: Block) -> RowValues:
        total_offset = sum((offset(block) for offset in offsets), 0.0)
        return block[ROW], predictor.predict_rows(design.build_rows(block), total_offset)

    return sample.map_blocks(predict_block, design.width)


def _list_limitations(saved: Sequence[SavedEquation], has_ar_forecasts: bool) -> Iterator[str]:
    equations = [each.equation for each in saved]
    variances = (
        each.innovation_variance if has_ar_forecasts else each.equation.design_info.error_variance
        for each in saved
        if each.supports_recursion
    )
    if any(equation.design_info.effects for equation in equations):
        yield (
            "intervals are blank: absorbed effects have no standard errors; for intervals, fit "
            "them as regressors with C()"
        )
    if None in variances:
        yield (
            "pred_low and pred_high are blank: under weights, GLS or fmb, the error variance of a "
            "new row is not known"
        )
    if any(None in row for equation in equations for row in equation.design_info.root):
        yield "intervals are blank where they depend on a coefficient that has no standard error"
    if omitted := dict.fromkeys(
        name
        for each in equations
        for name in each.omitted
        if name in each.design_info.columns and name not in each.design_info.aliases
    ):
        yield (
            f"the fit omitted {format_list(omitted)}; predictions hold only for rows that are "
            "collinear in the same way"
        )
