"""The triangular factor of every window, at a cost that does not depend on its length.

Rows are cut into short tiles. A window is the end of an old tile, some whole tiles and the start
of its own, so its factor is a merge of three. Nothing is ever subtracted: a row that has left
the window has no effect on it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from regress_cli.arrays import Array, compute_run_offsets
from regress_cli.linalg.batched_qr import add_factors, add_row
from regress_cli.parallel import map_in_order
from regress_cli.solvers.batched_least_squares import (
    BatchFit,
    SeriesRows,
    fit_ranges,
    solve_factors,
)
from regress_cli.solvers.score_products import build_products, uses_score_products

TILES_AT_A_TIME = 4096
_TILE_LENGTHS = range(32, 15, -1)
_CHUNK_CELLS = 2**23
# Windows so few that they cover the rows only this many times are factored one by one.
_MAX_DIRECT_PASSES = 2
_DIRECT_WINDOWS = 2**14


class _Tiles:
    def __init__(self, series: SeriesRows, window_starts: Array, width: int) -> None:
        lengths, self.window_starts = np.diff(series.bounds), window_starts
        self.length = min(_TILE_LENGTHS[0], int(lengths.max()))
        # Tiles should be no longer than most windows that have left their series' start.
        moved_rows = np.flatnonzero(window_starts > np.repeat(series.bounds[:-1], lengths))[::7]
        if len(moved_rows):
            window = int(np.quantile(moved_rows + 1 - window_starts[moved_rows], 0.05))
            divisor = min(_TILE_LENGTHS, key=lambda length: window % length)
            self.length = window if window <= _TILE_LENGTHS[0] else divisor
        counts = -(-lengths // self.length)
        self.series_indices = np.repeat(np.arange(len(counts)), counts)
        self.offsets = compute_run_offsets(np.cumsum(counts) - counts, int(counts.sum()))
        self.starts = series.bounds[self.series_indices] + self.offsets * self.length
        self.stops = np.minimum(self.starts + self.length, series.bounds[self.series_indices + 1])
        # The number of whole tiles before each one that all of its windows hold.
        self.core_counts = ((self.starts - window_starts[self.stops - 1]) // self.length).clip(0)
        cell_count = self.length * width**2
        self.chunk_size = max(min(TILES_AT_A_TIME, _CHUNK_CELLS // cell_count), 1)


class _FactorScan:
    """Factors of `rows` (w, n), in which a row is scaled by `decay` for each newer one."""

    def __init__(self, rows: Array, decay: float, tiles: _Tiles) -> None:
        self._rows, self._decay, self._tiles = rows, decay, tiles
        self._cores = self._factor_cores()

    def _create_factors(self, count: int) -> Array:
        return np.zeros((len(self._rows), len(self._rows), count))

    def _append_rows(self, factors: Array, indices: Array) -> None:
        if self._decay != 1:
            factors *= self._decay
        add_row(factors, self._rows.take(indices, axis=1, mode="clip"))

    def _factor_cores(self) -> Array:
        """The factor of the whole tiles before each one, from runs of 1, 2, 4, ... tiles."""
        tiles, count = self._tiles, len(self._tiles.starts)
        cores, max_count = self._create_factors(count), int(tiles.core_counts.max())
        runs = self._create_factors(count if max_count else 0)
        for first in range(0, runs.shape[2], TILES_AT_A_TIME):
            chunk = slice(first, first + TILES_AT_A_TIME)
            factors = runs[:, :, chunk].copy()
            for offset in range(tiles.length):
                self._append_rows(factors, tiles.starts[chunk] + offset)
            runs[:, :, chunk] = factors
        for span in (1 << power for power in range(max_count.bit_length())):
            covered = tiles.core_counts & (span - 1)
            self._merge_runs(cores, runs, tiles.core_counts & span > 0, covered + 1, covered)
            if 2 * span <= max_count:
                spans = np.full(count, span)
                self._merge_runs(runs, runs, tiles.offsets >= span, spans, spans)
        return cores

    def _merge_runs(
        self, factors: Array, runs: Array, mask: Array, lags: Array, ages: Array
    ) -> None:
        """Merges into each factor in `mask` the run that ends `lags` tiles earlier."""
        indices = np.flatnonzero(mask)
        # From the end, so that no run is read after it has been extended.
        for chunk in reversed(np.split(indices, range(0, len(indices), TILES_AT_A_TIME))[1:]):
            merged, earlier = factors.take(chunk, axis=2), runs.take(chunk - lags[chunk], axis=2)
            add_factors(merged, earlier * self._decay ** (ages[chunk] * self._tiles.length))
            factors[:, :, chunk] = merged

    def _factor_suffixes(self, chunk: Array, starts: Array) -> Array:
        """The factors (w, w, L, T) of the rows from `starts` (L, T) up to each tile's core."""
        covered = self._tiles.core_counts[chunk] * self._tiles.length
        core_starts = self._tiles.starts[chunk] - covered
        lengths = (core_starts - starts).clip(0)
        order, max_lengths = np.argsort(lengths, axis=None, kind="stable"), lengths.max(axis=0)
        windows_by_length = np.split(order, np.cumsum(np.bincount(lengths.ravel()))[:-1])
        suffixes, suffix = self._create_factors(lengths.size), self._create_factors(len(chunk))
        active, slots = np.arange(len(chunk)), np.arange(len(chunk))
        for length, windows in enumerate(windows_by_length[1:], start=1):
            if 2 * (is_needed := max_lengths[active] >= length).sum() < len(active):
                active, suffix = active[is_needed], suffix.compress(is_needed, axis=2)
                slots[active] = np.arange(len(active))
            row = self._rows.take(core_starts[active] - length, axis=1, mode="clip")
            add_row(
                suffix, row if self._decay == 1 else row * self._decay ** (covered[active] + length)
            )
            suffixes[:, :, windows] = suffix.take(slots[windows % len(chunk)], axis=2)
        return suffixes.reshape(*suffix.shape[:2], *lengths.shape)

    def iter_window_factors(self, chunk: Array, starts: Array) -> Iterator[Array]:
        """The factors of the windows from `starts` (L, T) to each row of the tiles in turn."""
        suffixes, running = self._factor_suffixes(chunk, starts), self._cores.take(chunk, axis=2)
        for offset in range(self._tiles.length):
            self._append_rows(running, self._tiles.starts[chunk] + offset)
            factors, oldest = running.copy(), suffixes[:, :, offset]
            if oldest.any():
                add_factors(factors, oldest * self._decay**offset)
            yield factors


def fit_windows(
    series: SeriesRows,
    window_starts: Array,
    is_kept: Array,
    tabulate: Callable[[BatchFit], Array],
    with_meat: bool,
) -> Iterator[tuple[Array, Array]]:
    """For runs of B windows in order: the last row of each (B,), and `tabulate` of them (c, B).

    The window that ends at each row starts at `window_starts` (n,), which never decrease.
    """

    def fit_directly(rows: Array) -> Array:
        return tabulate(fit_ranges(series, window_starts[rows], rows + 1, with_meat))

    kept_rows = np.flatnonzero(is_kept)
    if (kept_rows + 1 - window_starts[kept_rows]).sum() <= _MAX_DIRECT_PASSES * len(is_kept):
        parts = np.split(kept_rows, range(_DIRECT_WINDOWS, len(kept_rows), _DIRECT_WINDOWS))
        return ((rows, fit_directly(rows)) for rows in parts)
    products = None
    if uses_score_products(
        series.covariance, series.regressor_count, kept_rows + 1 - window_starts[kept_rows]
    ):
        products = build_products(series.rows, series.regressor_count, series.frequency)
    tiles = _Tiles(series, window_starts, len(series.rows if products is None else products))
    product_scan = None if products is None else _FactorScan(products, series.decay or 1.0, tiles)
    scans = [_FactorScan(series.rows, (series.decay or 1.0) ** 0.5, tiles)]
    if series.decay:
        scans.append(_FactorScan(series.rows[: series.regressor_count], series.decay, tiles))

    def fit_chunk(chunk: Array) -> tuple[Array, Array]:
        first_rows = tiles.starts[chunk]
        rows = first_rows + np.arange(tiles.length)[:, None]
        is_valid = (rows < tiles.stops[chunk]) & is_kept.take(rows, mode="clip")
        rows = np.where(is_valid, rows, first_rows)
        starts = np.where(is_valid, window_starts[rows], first_rows)
        shifts = series.shifts[:, tiles.series_indices[chunk]]
        scanned = zip(*(scan.iter_window_factors(chunk, starts) for scan in scans), strict=True)
        product_factors = (
            product_scan.iter_window_factors(chunk, starts) if product_scan else iter(())
        )
        tables = []
        for index, factors in enumerate(scanned):
            ranges, extra = (starts[index], rows[index] + 1), next(product_factors, None)
            tables.append(
                tabulate(solve_factors(series, *ranges, shifts, list(factors), with_meat, extra))
            )
        order = np.arange(is_valid.size).reshape(is_valid.shape).T[is_valid.T]
        table, is_short = np.hstack(tables).take(order, axis=1), (starts > first_rows).take(order)
        if is_short.any():  # these start inside their own tile, as after a gap
            table[:, is_short] = fit_directly(rows.take(order)[is_short])
        return rows.take(order), table

    used = np.flatnonzero(np.logical_or.reduceat(is_kept, tiles.starts))
    chunks = np.split(used, range(tiles.chunk_size, len(used), tiles.chunk_size))
    return map_in_order(fit_chunk, chunks)
