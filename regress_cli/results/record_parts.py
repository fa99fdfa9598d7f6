"""The parts of a record that single equations and systems have in common."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from regress_cli.arrays import Array
from regress_cli.covariance.scores import Meat
from regress_cli.data.filters import FilteredSample
from regress_cli.formula.hypotheses import (
    CoefficientIndex,
    Hypothesis,
    NonlinearHypothesisError,
    UnknownCoefficientError,
    parse_hypothesis,
)
from regress_cli.inference.fit_statistics import Statistics
from regress_cli.linalg.qr import triangularize
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.models.spec import ModelSpec
from regress_cli.schema import Covariance, DesignInfo, Matrix, Number, RowCounts, convert_to_number
lazy from regress_cli.formula.coefficient_functions import linearize_hypothesis


def convert_matrix(values: Array) -> Matrix:
    rows: Matrix = values.tolist()
    return rows if math.isfinite(values.sum()) else [[*map(convert_to_number, r)] for r in values]


def convert_statistics(statistics: Statistics) -> dict[str, Number]:
    return {name: convert_to_number(value) for name, value in statistics.items()}


def build_covariance_record(
    spec: ModelSpec, meat: Meat, df: float | None, matrix: Matrix
) -> Covariance:
    name = (meat.replacement or spec.covariance).name
    df = None if df == math.inf else df
    return Covariance(name, df, matrix, meat.description, meat.clusters, meat.lags)


def count_rows(frame: ModelFrame, rows: FilteredSample, used_count: int) -> RowCounts:
    """An estimator that uses fewer rows than the mask leaves drops the first of each series."""
    dropped = rows.dropped + Counter(first_rows=rows.sample.row_count - used_count)
    return RowCounts(
        rows.input_row_count, used_count, dict(dropped), frame.data.dataset.skipped_lines
    )


def build_design_info(
    frame: ModelFrame, group: int, root: Array, variance: float | None
) -> DesignInfo:
    """`root` (k, r) is that of the covariance, and `variance` that of a new row's error."""
    if root.shape[1] > len(root):  # the same covariance, in fewer numbers
        is_unknown = np.isnan(root).any(axis=1, keepdims=True)
        root = np.where(is_unknown, np.nan, triangularize(np.where(is_unknown, 0, root)).T)
    data, describe = frame.data, frame.data.describe_summaries
    error_variance = None if variance is None else convert_to_number(variance)
    keys, design, options = data.sort_keys, frame.design, frame.input_options
    return DesignInfo(
        frame.formula.format_regressors(),
        list(design.regressor_names),
        design.levels,
        design.transform_states,
        convert_matrix(root),
        error_variance,
        [key.name for key in keys.time],
        keys.panel.name if keys.panel else None,
        frame.data.get_period(group),
        frame.spec.sample.file_order,
        list(options.na),
        options.similar_labels,
        list(options.zero),
        response=frame.formula.response.source if frame.formula.response else "",
        innovation_variance=error_variance if frame.spec.estimator.is_serial(frame.spec) else None,
        definitions=list(data.definitions),
        summaries=describe(data.get_rows(group).sample) if describe else {},
    )


def compute_aliases(model: FittedModel) -> dict[str, list[float]]:
    """Each omitted column as a combination of the estimated ones; with effects, the zero ones."""
    fit, names = model.solution, model.frame.design.regressor_names
    if len(fit.kept_indices) == len(names):
        return {}
    kept, omitted = fit.kept_indices, np.setdiff1d(np.arange(len(names)), fit.kept_indices)
    if absorbed := fit.problem.absorbed:  # any other relation may involve the effects
        return {names[index]: [0.0] * len(kept) for index in omitted if not absorbed.scales[index]}
    factor, scales = fit.r_factor.matrix, fit.r_factor.scales
    weights = np.linalg.lstsq(factor[:, kept] / scales[kept], factor[:, omitted], rcond=0)[0].T
    # Rounding noise is no part of the relation; nor is anything for a column lost to decay.
    weights[np.abs(weights) <= 1e-10 * scales[omitted, None]] = 0
    rows = (weights / scales[kept]).tolist()
    return {names[index]: row for index, row in zip(omitted, rows, strict=True)}


def parse_tests(
    spec: ModelSpec,
    equations: Mapping[str, CoefficientIndex],
    coefficients: Array,
    is_compared: bool,
) -> list[Hypothesis]:
    """In a comparison, a test goes only to the models that have its coefficients.

    A nonlinear hypothesis is linearized around `coefficients` (k,).
    """
    hypotheses = []
    for text in spec.tests:
        try:
            hypotheses.append(parse_hypothesis(text, equations, "" not in equations))
        except NonlinearHypothesisError:
            if spec.bootstrap:
                raise
            hypotheses.append(linearize_hypothesis(text, equations, coefficients))
        except UnknownCoefficientError:
            if not is_compared:
                raise
    return hypotheses
