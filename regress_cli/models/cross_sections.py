"""One regression for each period, and the covariance of their mean. Fama and MacBeth (1973)."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli import limits, progress
from regress_cli.arrays import Array, find_run_starts
from regress_cli.covariance.classical import Classical
from regress_cli.covariance.sandwich import (
    CoefficientCovariance,
    build_sandwich,
    create_covariance_estimator,
)
from regress_cli.covariance.scores import DegreesOfFreedom, Meat, Scores
from regress_cli.data.column_store import Column
from regress_cli.data.filters import FilteredSample, RowFilter
from regress_cli.data.sample import PERIOD, TIME, Block, BlockFunction, LocalSample
from regress_cli.data.sorting import compute_sort_order
from regress_cli.errors import ModelError, format_count, format_list
from regress_cli.inference.fit_statistics import compute_r_squared
from regress_cli.models.frame import ModelFrame
from regress_cli.models.grouped import build_series, fits_in_memory
from regress_cli.solvers.batched_least_squares import BatchFit, fit_ranges
from regress_cli.solvers.problem import LeastSquaresProblem, Weights


class CrossSections(Struct, frozen=True):
    """The T periods that identify all k estimated coefficients. Arrays are (T,) unless noted."""

    frame: ModelFrame
    rows: FilteredSample  # of those periods
    first_rows: Array  # the index of each period's first row in the frame's sample
    names: list[str]
    coefficients: Array  # (k, T)
    nobs: Array
    r2: Array
    adj_r2: Array
    is_centered: bool
    covariance: CoefficientCovariance  # of the mean coefficients
    warnings: list[str]


def fit_cross_sections(frame: ModelFrame) -> CrossSections:
    """A term that no period identifies is omitted; a period that lacks any other is dropped."""
    progress.start_stage("Fitting")
    block, all_names = frame.sample.read_all(), np.array(frame.design.regressor_names)
    fit, first_rows = _fit_each_period(frame, block[TIME])
    is_identified = np.isfinite(fit.coefficients)
    is_kept = is_identified.any(axis=1)
    if not (size := int(is_kept.sum())):
        raise ModelError("every regressor is zero in the rows used; add one that varies")
    if size < len(is_kept) and fit.nobs.max() <= size:
        raise ModelError(
            f"too few rows: no period has more than {fit.nobs.max():,}, for {len(is_kept):,} "
            "coefficients; --time must name periods that many rows share"
        )
    is_used, is_small = is_identified[is_kept].all(axis=0), fit.nobs < size
    is_collinear = ~is_used & ~is_small
    collinear = format_list(
        all_names[is_kept & ~is_identified[:, is_collinear].all(axis=1)].tolist()
    )
    causes = {
        "small_period": (is_small, f"fewer rows than the {size:,} coefficients"),
        "collinear_period": (is_collinear, f"no estimate of {collinear} (zero or collinear there)"),
    }
    filters, warnings = [], []
    for cause, (is_dropped, reason) in causes.items():
        if count := int(is_dropped.sum()):
            filters.append(_make_time_filter(cause, block[TIME][first_rows[is_dropped]]))
            [time] = get_time_labels(frame, first_rows[is_dropped][:1])
            label = ", ".join(f"{name} {value}" for name, value in time.items())
            warnings.append(
                f"dropped {format_count(count, 'period')} with {reason}; first: {label}"
            )
    if (period_count := int(is_used.sum())) < 2:
        hint = "; ".join(warnings) or "check --time, --by and --where"
        raise ModelError(f"fmb needs 2 or more usable periods, not {period_count}: {hint}")
    if not is_kept.all():
        omitted = format_list(all_names[~is_kept].tolist())
        warnings.append(f"omitted {omitted} as constant or collinear within every period")

    coefficients, first_rows = fit.coefficients[is_kept][:, is_used], first_rows[is_used]
    df_resid = np.where(fit.nobs > size, fit.nobs - size, np.nan)
    r2 = compute_r_squared(fit.rss, fit.total_squares, fit.nobs - fit.spans_constant, df_resid)
    return CrossSections(
        frame,
        frame.data.filter_rows(frame.rows, filters),
        first_rows,
        all_names[is_kept].tolist(),
        coefficients,
        fit.nobs[is_used],
        np.asarray(r2["r2"])[is_used],
        np.asarray(r2["adj_r2"])[is_used],
        bool(fit.spans_constant[is_used].all()),
        _compute_mean_covariance(frame, coefficients, block[PERIOD][first_rows]),
        warnings,
    )


def get_time_labels(frame: ModelFrame, rows: Array) -> list[dict[str, str]]:
    """The values of the --time columns at the indices `rows` of the frame's sample."""
    block, labels = frame.sample.read_all(), frame.data.dataset.labels
    columns = {k.name: labels[k].text.gather(block[k][rows]) for k in frame.data.sort_keys.time}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _make_time_filter(cause: str, dropped_times: Array) -> RowFilter:
    return RowFilter(cause, "", lambda block: ~np.isin(block[TIME], dropped_times))


def _fit_each_period(frame: ModelFrame, times: Array) -> tuple[BatchFit, Array]:
    """Returns the fits in time order, and the index of the first row of each."""
    if not fits_in_memory(frame):
        raise ModelError(
            f"fmb holds every row in memory, with at most {limits.MAX_WINDOW_COLUMNS} "
            "coefficients; use fewer terms or rows"
        )
    problem = frame.build_problem()
    if (order := compute_sort_order([times])) is not None:  # a panel is sorted by unit first
        problem, times = _permute_problem(problem, order), times[order]
    starts = find_run_starts(times)
    bounds = np.append(starts, len(times))
    classical = replace(frame, spec=replace(frame.spec, covariance=Classical))
    series = build_series(classical, problem, bounds)
    if not series.is_squarable.all():
        raise ModelError("some values are too large or too small to square; rescale the variables")
    return fit_ranges(series, starts, bounds[1:]), starts if order is None else order[starts]


def _permute_problem(problem: LeastSquaresProblem, order: Array) -> LeastSquaresProblem:
    def permute_values(values: Array) -> BlockFunction:
        return lambda block: values.take(order[block.span], axis=-1)

    all_rows: Block = problem.sample.read_all()
    parts = (problem.weights.precision, problem.weights.frequency)
    weights = Weights(*(permute_values(part(all_rows)) if part else None for part in parts))
    return replace(problem, raw_rows=permute_values(problem.gather_rows()), weights=weights)


def _compute_mean_covariance(
    frame: ModelFrame, coefficients: Array, periods: Array
) -> CoefficientCovariance:
    """The deviations of `coefficients` (k, T) from their mean are the scores of that mean."""
    (size, count), spec = coefficients.shape, frame.covariance
    if spec.options.get("lags", 0) >= count:
        raise ModelError(f"--lags {spec.options['lags']} needs more than {count} periods; lower it")
    scales = np.abs(coefficients).max(axis=1)
    scales[scales == 0] = 1
    scores = (coefficients - coefficients.mean(axis=1, keepdims=True)) / scales[:, None]
    description = f"Fama-MacBeth, from the coefficients of {count:,} periods"
    if spec.estimator is Classical:
        factor = count / (count - 1)
        description += ", taken as independent"
        meat = Meat(factor * scores @ scores.T, count - 1, description, factor)
    else:
        storage = frame.data.dataset.storage
        sample = LocalSample({PERIOD: Column(storage, [periods])}, range(count), storage)
        degrees = DegreesOfFreedom(count, 1, count - 1, sample)
        estimator = create_covariance_estimator(spec, degrees, size)
        summary = estimator.summarize_block(Scores(sample.read_all(), scores, np.ones(count)))
        estimator.add_summary(summary)
        meat = estimator.compute_meat(math.nan)
        description += f", by Newey-West with {meat.lags} lags (factor T/(T-1))"
    meat = replace(
        meat,
        description=description,
        max_constraints=count - 1,
        failure_reason="its estimate is the same in every period",
    )
    return build_sandwich(spec.name, np.diag(scales / count), meat, math.sqrt(count))
