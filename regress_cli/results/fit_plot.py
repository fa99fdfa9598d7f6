"""Reducing a single fit to what its figure shows, however many rows it has."""

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.column_store import Column
from regress_cli.data.periods import find_lagged_rows, get_units_and_periods
from regress_cli.data.sample import Block, BlockFunction, LocalSample
from regress_cli.inference.prediction import Predictor
from regress_cli.models.error_models.heteroskedastic import (
    choose_bin_width,
    compute_binned_variances,
)
from regress_cli.models.frame import FittedModel
from regress_cli.results.plot_data import FitPlotData
from regress_cli.schema import ErrorModel, ResultRecord
from regress_cli.solvers.least_squares import LeastSquaresFit

_MAX_POINTS = 20_000
_GRID_CELLS = 400
_MAX_LAGS = 20
_CURVE_POINTS = 200


def build_fit_plot_data(model: FittedModel, result: ResultRecord) -> FitPlotData:
    fit, response, errors = model.solution, model.frame.design.response, model.errors
    assert response is not None
    fitted = _gather(fit, lambda b: response(b) - fit.compute_residuals(fit.problem.raw_rows(b)))
    residuals = _compute_whitened_residuals(fit)
    count = len(residuals)
    # Every rank near the ends, where departures from normality show, and fewer between.
    low_ranks = np.unique(np.geomspace(1, count / 2 + 1, 1500).astype(int) - 1)
    ranks = np.union1d(low_ranks, count - 1 - low_ranks)
    standardized = (np.sort(residuals)[ranks] - residuals.mean()) / (residuals.std() or 1)
    data = FitPlotData(
        result,
        count,
        _build_point_cloud(fitted, residuals),
        _compute_binned_means(fitted, residuals),
        np.array([(ranks + 0.5) / count, standardized]),
        bool(fit.problem.whitened_rows or fit.problem.weights.precision),
    )
    data = _add_curve(model, data)
    if model.first_step and errors and errors.rho:
        before, after = map(_compute_autocorrelations, (model.first_step, fit))
        return replace(data, autocorrelations=np.array([before[: len(after)], after]))
    if model.first_step and errors and errors.log_variance:
        return _add_variance_function(fit, model.first_step, errors, data)
    return data


def _gather(fit: LeastSquaresFit, function: BlockFunction) -> Array:
    return np.concatenate(list(fit.problem.sample.map_blocks(function, fit.problem.width)), axis=-1)


def _compute_whitened_residuals(fit: LeastSquaresFit) -> Array:
    """Whitened for precision only: frequency and decay say nothing of a row's variance."""
    problem = replace(fit.problem, weights=replace(fit.problem.weights, frequency=None, decay=None))
    return _gather(fit, lambda block: fit.compute_residuals(problem.compute_rows(block)))


def _build_point_cloud(x: Array, y: Array) -> Array:
    """Counting rows in cells keeps every outlier and the true shape; a subsample would not."""
    if len(x) <= _MAX_POINTS:
        return np.array([x, y])
    lows = np.array([x.min(), y.min()])
    steps = (np.array([x.max(), y.max()]) - lows) / (_GRID_CELLS - 1)
    columns, rows = (
        np.rint((values - low) / (step or 1)).astype(np.int32)
        for values, low, step in zip((x, y), lows, steps, strict=True)
    )
    counts = np.bincount(columns * _GRID_CELLS + rows)
    cells = np.flatnonzero(counts)
    centers = lows + steps * np.column_stack(np.divmod(cells, _GRID_CELLS))
    return np.vstack([centers.T, counts[cells]])


def _compute_binned_means(x: Array, y: Array) -> Array:
    """Means (2, bins) of x and y in bins that hold about as many rows each."""
    probabilities = np.linspace(0, 1, int(np.clip(np.cbrt(len(x)), 2, 30)) + 1)[1:-1]
    bins = np.searchsorted(np.unique(np.quantile(x[:: max(len(x) // 50_000, 1)], probabilities)), x)
    counts = np.bincount(bins)
    return np.array([(np.bincount(bins, values) / counts)[counts > 0] for values in (x, y)])


def _add_curve(model: FittedModel, data: FitPlotData) -> FitPlotData:
    """If the regressors are functions of one numeric column: the data, the curve and its band."""
    frame, design, dataset = model.frame, model.frame.design, model.frame.data.dataset
    factors, response = design.get_factors(), design.response
    keys = {key for factor in factors for key in factor.node.get_keys()}
    if len(keys) != 1 or frame.formula.effects or any(factor.levels for factor in factors):
        return data
    [key], [equation] = keys, data.result.get_equations().values()
    if dataset.get_labels(key) or response is None:
        return data
    points = _gather(model.solution, lambda block: np.array([block[key], response(block)]))
    grid = np.linspace(points[0].min(), points[0].max(), _CURVE_POINTS)
    sample = LocalSample({key: Column(dataset.storage, [grid])}, range(len(grid)), dataset.storage)
    rows = replace(design, response=None).build_rows(sample.read_all())
    band = np.vstack([grid, Predictor(equation, data.result.alpha).predict_rows(rows)[:3]])
    name = f"lag({key.name}, {key.lag})" if key.lag else key.name
    return replace(data, regressor=name, data=_build_point_cloud(*points), band=band)


def _compute_autocorrelations(fit: LeastSquaresFit) -> Array:
    residuals = _compute_whitened_residuals(fit)
    units, periods = get_units_and_periods(fit.problem.sample.read_all())
    lags = range(1, max(min(_MAX_LAGS, len(residuals) // 4), 1) + 1)
    lagged_rows = (find_lagged_rows(units, periods, lag) for lag in lags)
    products = [residuals @ (residuals[rows] * (rows >= 0)) for rows in lagged_rows]
    return np.asarray(products / (residuals @ residuals))


def _add_variance_function(
    fit: LeastSquaresFit, ols: LeastSquaresFit, errors: ErrorModel, data: FitPlotData
) -> FitPlotData:
    """The model gives variances up to a factor, which the weighted fit's sigma supplies."""
    precision, scale = fit.problem.weights.precision, (data.result.fit["sigma"] or 0) ** 2
    assert precision is not None

    def compute_variances(block: Block) -> Array:
        return np.array([ols.compute_fitted(ols.problem.raw_rows(block)), scale / precision(block)])

    fitted, variances = _gather(ols, compute_variances)
    curve = _compute_binned_means(fitted, variances)
    if "fitted" in errors.log_variance:
        low, high = fitted.argmin(), fitted.argmax()
        grid = np.linspace(fitted[low], fitted[high], _CURVE_POINTS)
        curve = np.array([grid, np.geomspace(variances[low], variances[high], _CURVE_POINTS)])
    bins = compute_binned_variances(ols, errors.bin_width or choose_bin_width(ols))
    return replace(
        data, bins=np.array([bins.midpoints, bins.variances, bins.counts]), variance=curve
    )
