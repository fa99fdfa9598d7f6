"""Covariances that weigh the products of scores by their distance in periods."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

lazy import numpy as np
lazy from msgspec.structs import replace

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.cluster import CANCELLED_SCORES, compute_cluster_factor
from regress_cli.declarations import Feature, Option, make_integer_converter
from regress_cli.errors import ModelError, format_count
lazy from regress_cli.arrays import Array, compute_run_offsets, renumber_codes
lazy from regress_cli.covariance.cluster_shares import (
    append_leverage,
    assess_clusters,
    is_evenly_spread,
)
lazy from regress_cli.covariance.scores import DegreesOfFreedom, Meat, Scores, WindowBatch
lazy from regress_cli.data.periods import compute_ticks, get_units_and_periods
lazy from regress_cli.data.sample import PERIOD, UNIT
lazy from regress_cli.linalg.group_sums import GroupSums, PartialSums, reduce_block

LAGS = Option(
    "lags",
    "N",
    "For hac and dk: exactly this many, with no fixed-b correction.",
    make_integer_converter(0, 10**6),
)
_CHUNK_ROWS = 4096  # running sums restart this often, which keeps their rounding small


def compute_bartlett_meat(scores: Array, ticks: Array, lags: int, first_row: int = 0) -> Array:
    """The sum (k, k) of w(t - u) s_t s_u' over pairs whose later row is `first_row` or after.

    `scores` are (k, n) and `ticks` (n,) increase. The weights are linear in the distance, so two
    running sums give each row's weighted past, at a cost that does not depend on `lags`.
    """
    meat, step = np.zeros((len(scores), len(scores))), max(_CHUNK_ROWS, lags)
    for start in range(first_row, len(ticks), step):
        origin = int(np.searchsorted(ticks, ticks[start] - lags))
        values = scores[:, origin : start + step]
        times = ticks[origin : start + step] - ticks[start]
        sums = np.cumulative_sum(values, axis=1, include_initial=True)
        moments = np.cumulative_sum(values * times, axis=1, include_initial=True)
        rows = slice(start - origin, len(times))
        oldest = np.searchsorted(times, times[rows] - lags)
        past = (sums[:, rows] - sums.take(oldest, axis=1)) * (lags + 1 - times[rows])
        past += moments[:, rows] - moments.take(oldest, axis=1)
        half = values[:, rows] @ (past / (lags + 1) + values[:, rows] / 2).T
        meat += half + half.T
    return meat


def choose_lags(options: Mapping[str, Any], period_count: int) -> int:
    """By default, one less than the bandwidth of Lazarus, Lewis, Stock and Watson (2018)."""
    bandwidth = max(math.ceil(1.3 * math.sqrt(period_count) - 1e-9), options.get("overlap", 0))
    return int(options.get("lags", min(bandwidth, period_count) - 1))


def compute_fixed_b_terms[Size: (float, Array)](ratio: Size) -> tuple[Size, Size]:
    """The variance's factor and t's degrees of freedom, for this bandwidth over the sample size."""
    return 1 / (1 - ratio + ratio**2 / 3), 1.5 / ratio


def _correct_for_bandwidth(meat: Meat, size: int, conventional_lags: int) -> Meat:
    """A long bandwidth lowers the bias, but the estimate then shrinks and is noisy."""
    assert meat.lags is not None
    factor, df = compute_fixed_b_terms((meat.lags + 1) / size)
    note = (
        "The usual short bandwidth understates errors that persist, so a longer one is used, with "
        f"a fixed-b correction; --lags {conventional_lags} gives the usual formula, as in Stata."
    )
    scaled = replace(meat, matrix=factor * meat.matrix, factor=factor * meat.factor)
    return replace(scaled, df=df, has_own_df=True, notes=(note,))


def _count_periods(degrees: DegreesOfFreedom) -> int:
    block = degrees.sample.read_all()
    if UNIT not in block:
        return degrees.nobs
    if PERIOD in block:
        return renumber_codes(block[PERIOD])[1]
    return int(np.bincount(block[UNIT]).max())


def _warn_if_isolated(has_neighbors: bool, lags: int) -> tuple[str, ...]:
    warning = (
        f"no row follows another within {format_count(lags, 'period')}, so the errors allow for "
        "no autocorrelation; check --time and --panel, or raise --lags"
    )
    return (warning,) if lags and not has_neighbors else ()


class NeweyWest(CovarianceEstimator):
    """Bartlett weights within each unit. Newey and West (1987)."""

    name = "hac"
    help = "Newey-West"
    options = (LAGS,)
    supports = frozenset(Feature) - {Feature.BOOTSTRAP, Feature.DASK}
    is_serial = True

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        super().__init__(options, degrees, size)
        self._lags = choose_lags(options, _count_periods(degrees))
        self._has_default_lags = "lags" not in options
        if self._lags >= degrees.nobs:
            raise ModelError(f"--lags {self._lags} needs more than {degrees.nobs} rows; lower it")
        self._meat = np.zeros((size, size))
        self._tail, self._tail_ticks = np.zeros((size, 0)), np.zeros(0, int)
        self._last_unit, self._last_period, self._has_neighbors = -1, 0, False

    @classmethod
    def compute_window_scores(
        cls, scores: Scores, options: Mapping[str, Any], windows: WindowBatch
    ) -> tuple[Array, Array | None]:
        """The Bartlett meat is that of the scores' moving sums over the bandwidth."""
        assert windows.periods is not None
        nobs, (sizes, size_indices) = windows.nobs, np.unique(windows.nobs, return_inverse=True)
        bandwidths = np.array([choose_lags(options, n) + 1 for n in sizes.tolist()])[size_indices]
        factors, df = nobs / (nobs - windows.parameter_counts), None
        if "lags" not in options:
            correction, df = compute_fixed_b_terms(bandwidths / nobs)
            factors *= correction
        factors[bandwidths > nobs] = np.nan
        bandwidths = np.minimum(bandwidths, nobs)
        residuals = scores.residuals * np.sqrt(factors / bandwidths)[:, None]
        values, margin = scores.basis * residuals[:, None], int(bandwidths.max())
        steps = -np.diff(windows.periods.take(windows.rows, mode="clip"))
        steps = np.where(np.arange(1, values.shape[2]) < nobs[:, None], steps, 1).clip(1, margin)
        ages = np.cumulative_sum(steps, axis=1, include_initial=True)[:, None]
        sums = np.zeros((*values.shape[:2], int(ages.max()) + 2 * margin))
        if steps.max(initial=1) > 1:
            np.put_along_axis(sums, margin + ages, values, axis=2)
        else:
            sums[:, :, margin : margin + values.shape[2]] = values
        np.cumsum(sums, axis=2, out=sums)
        moving = sums[:, :, margin:].copy()
        for bandwidth in np.unique(bandwidths).tolist():
            mask = (bandwidths == bandwidth)[:, None, None]
            np.subtract(moving, sums[:, :, margin - bandwidth : -bandwidth], out=moving, where=mask)
        return moving, df

    def summarize_block(self, scores: Scores) -> tuple[Array, Array, Array, Array | None]:
        return scores.values, *get_units_and_periods(scores.block), scores.frequency

    def add_summary(self, summary: tuple[Array, Array, Array, Array | None]) -> None:
        values, units, periods, frequency = summary
        bandwidth = self._lags + 1
        units, periods = np.r_[self._last_unit, units], np.r_[self._last_period, periods]
        steps = np.diff(compute_ticks(units, periods, self._lags))
        self._last_unit, self._last_period = units[-1], periods[-1]
        if frequency is not None:
            # A row's copies are consecutive. Past `bandwidth` of them, each adds the same again.
            values, counts = values / frequency, np.minimum(frequency, bandwidth).astype(int)
            self._meat += bandwidth * (values * (frequency - counts)) @ values.T
            values, steps = np.repeat(values, counts, axis=1), np.repeat(steps, counts)
            steps[compute_run_offsets(np.cumsum(counts) - counts, len(steps)) > 0] = 1
        self._has_neighbors |= bool((steps < bandwidth).any())
        ticks = np.append(self._tail_ticks, np.cumsum(steps))
        values = np.hstack([self._tail, values])
        self._meat += compute_bartlett_meat(values, ticks, self._lags, len(self._tail_ticks))
        start = np.searchsorted(ticks, ticks[-1] - self._lags)
        self._tail, self._tail_ticks = values[:, start:], ticks[start:] - ticks[-1]

    def compute_meat(self, rss: float) -> Meat:
        degrees, lags = self.degrees, self._lags
        factor = degrees.nobs / (degrees.nobs - degrees.parameter_count)
        description = f"Newey-West with {lags} lags (Bartlett weights, factor n/(n-k))"
        warnings = _warn_if_isolated(self._has_neighbors, lags)
        meat = Meat(
            factor * self._meat, degrees.df, description, factor, lags=lags, warnings=warnings
        )
        if not self._has_default_lags:
            return meat
        conventional_lags = math.floor(4 * (degrees.nobs / 100) ** (2 / 9) + 1e-9)
        return _correct_for_bandwidth(meat, degrees.nobs, conventional_lags)


class DriscollKraay(CovarianceEstimator):
    """Bartlett weights on each period's summed scores. Driscoll and Kraay (1998)."""

    name = "dk"
    help = "Driscoll-Kraay"
    options = (LAGS,)
    required_options = ("time",)
    supports = frozenset(
        {Feature.EFFECTS, Feature.INSTRUMENTS, Feature.NONLINEAR, Feature.DIAGNOSTICS}
    )
    remedies: ClassVar = {Feature.SYSTEMS: "use --cov hac"}
    is_serial = allows_repeated_times = True
    failure_reason = CANCELLED_SCORES

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        super().__init__(options, degrees, size)
        periods, self._sums = degrees.sample.read_all()[PERIOD], GroupSums()
        self._codes, count = renumber_codes(periods)
        self._periods = np.zeros(count, np.int64)
        self._periods[self._codes] = periods
        self._lags, self._has_default_lags = choose_lags(options, count), "lags" not in options
        if count < max(2, self._lags + 1):
            raise ModelError(
                f"--cov dk with {self._lags} lags needs more than the {count} periods here"
            )

    def summarize_block(self, scores: Scores) -> PartialSums:
        return reduce_block(append_leverage(scores), self._codes[scores.block.span])

    def add_summary(self, summary: PartialSums) -> None:
        self._sums.add_partial_sums(summary)

    def compute_meat(self, rss: float) -> Meat:
        count, lags = len(self._periods), self._lags
        ticks = compute_ticks(np.zeros(count), self._periods, lags)
        # As in fixest, period effects count in k here, unlike effects nested in a cluster.
        factor = compute_cluster_factor(self.degrees, count, clusterings=[])
        sums, source, directions = self._sums.get_sums(), self.degrees.source, None
        if source and source.has_regressors and not is_evenly_spread(sums[-1].max()):
            assessment = assess_clusters(source, lambda block: self._codes[block.span])
            directions = assessment.unknown_directions
        meat = Meat(
            factor * compute_bartlett_meat(sums[:-1], ticks, lags),
            count - 1,
            f"Driscoll-Kraay over {count} periods with {lags} lags (factor T/(T-1) (n-1)/(n-k))",
            factor,
            unknown_directions=directions,
            max_constraints=count - 1,
            lags=lags,
            warnings=_warn_if_isolated(np.diff(ticks).min() <= lags, lags),
        )
        if not self._has_default_lags:
            return meat
        return _correct_for_bandwidth(meat, count, math.isqrt(math.isqrt(count)))
