"""Refits of a system without each group of rows, by downdating its cross-products.

The variables are the regressors in each equation's orthonormal basis, the final residuals scaled to
unit norm, and any instruments. A refit's solution is then its shift from the full-sample estimate.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import cho_factor, cho_solve, null_space

from regress_cli import progress
from regress_cli.arrays import Array, find_run_starts
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.linalg.constraints import Constraints
from regress_cli.linalg.qr import compute_cross_products, triangularize
from regress_cli.solvers.system import (
    MAX_ITERATIONS,
    SystemFit,
    invert_symmetric,
    update_residual_products,
)

_ZERO_EIGENVALUE = 1e-9  # of cross-products whose full-sample diagonal is one
_CONVERGENCE_TOLERANCE = 1e-8


class RowGroup(NamedTuple):
    """`variables` (width, r) have the cross-products of the group's `row_count` rows."""

    variables: Array
    row_count: int


class SystemRefitter:
    def __init__(
        self, fit: SystemFit, imposed: Constraints | None, use_df_correction: bool, iterate: bool
    ) -> None:
        self._fits, self._equations = fit.get_equation_fits(), fit.equation_indices
        self._use_df_correction, self._iterate = use_df_correction, iterate
        self._norms = np.sqrt(np.diagonal(fit.residual_products))
        self._starts = find_run_starts(self._equations)
        self._spans = [
            slice(start, start + len(each.bread))
            for start, each in zip(self._starts, self._fits, strict=True)
        ]
        self._constraints = np.zeros((0, len(self._equations)))  # with orthonormal rows
        if imposed is not None:
            matrix = np.hstack([imposed[0][:, span] @ bread for span, bread in self._iter_breads()])
            self._constraints = np.linalg.qr(matrix.T)[0].T

    def _iter_breads(self) -> Iterator[tuple[slice, Array]]:
        for span, fit, norm in zip(self._spans, self._fits, self._norms, strict=True):
            yield span, fit.bread * norm

    def convert_steps(self, steps: Array) -> Array:
        """The changes (k, q) in the coefficients for `steps` (k, q) in the scaled bases."""
        return np.vstack([bread @ steps[span] for span, bread in self._iter_breads()])

    def _build_variables(self, block: Block) -> Array:
        regressors, residuals, instruments = [], [], list[Array]()
        for fit, norm in zip(self._fits, self._norms, strict=True):
            rows = fit.problem.compute_rows(block)
            regressors.append(fit.bread.T @ rows[fit.kept_indices])
            residuals.append(fit.compute_residuals(rows) / norm)
            if fit.instrument_projection is not None and not instruments:  # all have the same
                instruments.append(fit.instrument_projection.T @ rows)
        return np.vstack([*regressors, *residuals, *instruments])

    def collect_groups(self, grouping: BlockFunction | int) -> list[RowGroup]:
        """The rows by group, in memory that does not grow with the size of a group.

        `grouping` reads each row's code, or is a number of groups to assign in rotation, which
        keeps a dummy for consecutive rows identified without any one group.
        """
        parts: dict[int, list[Array]] = defaultdict(list)
        row_counts: dict[int, int] = defaultdict(int)
        blocks = self._fits[0].problem.sample.map_blocks(
            lambda block: (
                grouping if isinstance(grouping, int) else grouping(block),
                self._build_variables(block),
            ),
            len(self._equations) + len(self._fits),
        )
        offset = 0  # a distributed block does not know its own
        for block_grouping, variables in blocks:
            indices, offset = offset + np.arange(len(variables.T)), offset + len(variables.T)
            codes = indices % block_grouping if isinstance(block_grouping, int) else block_grouping
            order = np.argsort(codes, kind="stable")
            for rows in np.split(order, find_run_starts(codes[order])[1:]):
                code = int(codes[rows[0]])
                merged = np.hstack([*parts[code], variables[:, rows]])
                parts[code] = [triangularize(merged).T if len(merged.T) > len(merged) else merged]
                row_counts[code] += len(rows)
        return [RowGroup(parts[code][0], row_counts[code]) for code in sorted(parts)]

    def compute_shifts(self, groups: list[RowGroup]) -> tuple[Array, Array]:
        """Steps (k, G) without each group, and the directions (k, d) that some leave unidentified.

        Raises LinAlgError if a refit has a singular residual covariance or does not converge.
        """
        total = compute_cross_products(np.hstack([group.variables for group in groups]))
        stage, shifts, unknown = progress.start_stage("Jackknife", len(groups)), [], []
        for variables, row_count in groups:
            shift, directions = self._refit(total - variables @ variables.T, row_count)
            shifts.append(shift)
            unknown.append(directions)
            stage.done += 1
        return np.array(shifts).T, np.hstack(unknown)

    def _refit(self, products: Array, omitted_count: int) -> tuple[Array, Array]:
        equations, size = self._equations, len(self._equations)
        width = size + len(self._fits)
        raw = projected = products[:width, :width]
        if len(products) > width:
            values, vectors = np.linalg.eigh(products[width:, width:])
            is_kept = values > _ZERO_EIGENVALUE
            moments = products[:width, width:] @ (vectors[:, is_kept] / np.sqrt(values[is_kept]))
            projected = moments @ moments.T
        regressors, residuals = slice(size), slice(size, width)
        unknown, penalty = self._find_unidentified(projected)
        df = np.array([fit.df_resid - omitted_count for fit in self._fits])
        if self._use_df_correction and df.min() < 1:
            raise np.linalg.LinAlgError
        divisor = np.sqrt(np.outer(df, df)) / df.max() if self._use_df_correction else 1.0

        def solve_step(precision: Array) -> Array:
            normal_matrix = projected[regressors, regressors] * precision[equations][:, equations]
            gradient = (projected[regressors, residuals] * precision[equations]).sum(axis=1)
            return self._solve_constrained(normal_matrix + penalty, gradient)

        # Only restrictions across equations make the first step depend on the responses' units.
        weights = self._norms / self._norms.max() if len(self._constraints) else np.ones(len(df))
        step = solve_step(np.diag(weights**2))
        for _ in range(MAX_ITERATIONS):
            covariance = update_residual_products(
                raw[residuals, residuals],
                raw[regressors, residuals],
                raw[regressors, regressors],
                self._starts,
                step,
            )
            precision = invert_symmetric(covariance / divisor)
            if np.diagonal(precision).max() > 1 / _ZERO_EIGENVALUE:
                break
            previous_step, step = step, solve_step(precision)
            if not self._iterate or np.abs(step - previous_step).max() < _CONVERGENCE_TOLERANCE:
                return step, unknown
        raise np.linalg.LinAlgError

    def _find_unidentified(self, products: Array) -> tuple[Array, Array | float]:
        """Unidentified directions (k, d), and a penalty that regularizes the normal matrix."""
        size, matrix = len(self._equations), self._constraints
        parts = [np.zeros((size, 0))]
        losses = np.add.reduceat(1 - np.diagonal(products)[:size], self._starts)
        # An instrumented equation can gain information in one direction as it loses another.
        has_instruments = any(fit.instrument_indices is not None for fit in self._fits)
        for span in (self._spans[i] for i in np.flatnonzero((losses > 0.5) | has_instruments)):
            values, vectors = np.linalg.eigh(products[span, span])
            if values[0] < _ZERO_EIGENVALUE:
                padding = ((span.start, size - span.stop), (0, 0))
                parts.append(np.pad(vectors[:, values < _ZERO_EIGENVALUE], padding))
        directions = np.hstack(parts)
        if not directions.size:
            return directions, 0.0
        if len(matrix):  # a restriction may identify what the remaining rows do not
            violations = matrix @ directions
            directions = directions @ null_space(np.where(abs(violations) > 1e-9, violations, 0))
        return directions, directions @ directions.T + matrix.T @ matrix

    def _solve_constrained(self, normal_matrix: Array, gradient: Array) -> Array:
        factor = cho_factor(normal_matrix.T, overwrite_a=True, check_finite=False)
        matrix = self._constraints
        solved = cho_solve(factor, np.column_stack([gradient, matrix.T]), check_finite=False)
        step, responses = solved[:, 0], solved[:, 1:]
        if len(matrix):
            step = step - responses @ np.linalg.solve(matrix @ responses, matrix @ step)
        return np.asarray(step)
