"""Least squares and two-stage least squares, solved from the R factor of a problem."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError
from regress_cli.linalg import constraints, double_double
from regress_cli.linalg.qr import (
    EXACT_FIT_TOLERANCE,
    compute_norms,
    find_independent_columns,
    invert_upper,
    is_upper_triangular,
    triangularize,
)
from regress_cli.solvers.problem import LeastSquaresProblem, RFactor

_EPSILON = float(np.finfo(float).eps)
_MAX_REFINEMENTS = 6
_CHUNK_CELLS = 2**14  # keeps the temporaries of double-double arithmetic in cache


class LeastSquaresFit(Struct, frozen=True, dict=True):
    """`projection.T @ rows` is an orthonormal basis of the regressors, as instrumented.

    A step in that basis moves the coefficients by `bread @ step`.
    """

    problem: LeastSquaresProblem
    r_factor: RFactor
    kept_indices: Array
    coefficients: Array
    bread: Array
    projection: Array
    instrument_indices: Array | None = None
    is_refined: bool = False
    # (width, m): gives the instruments that the jackknife projects on again without each cluster.
    instrument_projection: Array | None = None

    @cached_property
    def contrast(self) -> Array:
        """The vector (width,) whose product with the rows is the residuals."""
        contrast = np.zeros(self.problem.width)
        contrast[self.kept_indices], contrast[-1] = -self.coefficients, 1
        return contrast

    def compute_fitted(self, rows: Array) -> Array:
        """Fitted values (n,) of `rows` (width, n); unlike y - e, equal for equal regressors."""
        return np.asarray(self.coefficients @ rows[self.kept_indices])

    def compute_compact_rows(self, block: Block) -> Array:
        """The problem's compact rows, unless `compute_residuals` needs dense ones."""
        problem = self.problem
        return (problem.compute_rows if self.is_refined else problem.compute_compact_rows)(block)

    def compute_residuals(self, rows: Array) -> Array:
        """Residuals (n,) of `rows` (width, n), in double-double arithmetic after refinement."""
        if not self.is_refined:
            return np.asarray(self.contrast @ rows)
        pairs = [double_double.combine_variables(self.contrast, c) for c in _split_rows(rows)]
        return np.concatenate([residuals for residuals, _ in pairs])

    @property
    def parameter_count(self) -> int:
        absorbed = self.problem.absorbed
        return int(self.bread.shape[1]) + (absorbed.parameter_count if absorbed else 0)

    @property
    def has_leverage(self) -> bool:
        absorbed = self.problem.absorbed
        return self.instrument_indices is None and not (absorbed and not absorbed.leverage)

    @property
    def df_resid(self) -> int:
        return self.r_factor.nobs - self.parameter_count

    @cached_property
    def residual_tolerance(self) -> float:
        """The residual norm below which the fit is exact up to rounding error."""
        scales = self.r_factor.scales
        magnitude = scales[-1] + np.abs(self.coefficients) @ scales[self.kept_indices]
        return EXACT_FIT_TOLERANCE * float(magnitude)

    @property
    def basis_errors(self) -> Array:
        """A bound on the rounding error of each basis vector, caused by cancellation."""
        is_used = self.projection.any(axis=1)
        return np.asarray(
            _EPSILON * self.r_factor.scales[is_used] @ np.abs(self.projection[is_used])
        )

    def compute_rss(self) -> float:
        """The weighted residual sum of squares, from the R factor."""
        return float(np.square(self.r_factor.matrix @ self.contrast).sum())


def _split_rows(rows: Array) -> list[Array]:
    chunk_size = max(_CHUNK_CELLS // len(rows), 256)
    return [rows[:, start : start + chunk_size] for start in range(0, rows.shape[1], chunk_size)]


def solve_least_squares(
    problem: LeastSquaresProblem,
    r_factor: RFactor,
    regressors: Sequence[int],
    instruments: Sequence[int] | None = None,
) -> LeastSquaresFit:
    """Regress the last variable on `regressors` by QR (Golub, 1965); 2SLS with `instruments`.

    Both hold variable indices. Of collinear columns, the one listed later is omitted.
    """
    factor, scales = r_factor.matrix, r_factor.scales
    kept = np.array(regressors, int)
    kept = np.sort(kept[find_independent_columns(factor[:, kept], scales[kept])])
    rank, columns = len(kept), factor[:, [*kept, -1]]
    selected = None
    if instruments is not None:
        selected = np.array(instruments, int)
        selected = np.sort(
            selected[find_independent_columns(factor[:, selected], scales[selected])]
        )
        joint_factor = triangularize(np.hstack([factor[:, selected], columns]).T)
        to_basis = invert_upper(joint_factor[: len(selected), : len(selected)])
        columns = joint_factor[: len(selected), len(selected) :]
        if len(find_independent_columns(columns[:, :rank], scales[kept])) < rank:
            raise ModelError(
                "the model is not identified: it needs, for each instrumented column, an "
                "instrument that is not a regressor and is correlated with it"
            )
    reduced = columns if is_upper_triangular(columns) else triangularize(columns.T)
    bread = invert_upper(reduced[:rank, :rank])
    coefficients = np.linalg.solve(reduced[:rank, :rank], reduced[:rank, rank])
    if selected is None:
        projection = np.zeros((problem.width, rank))
        projection[kept] = bread
        return LeastSquaresFit(problem, r_factor, kept, coefficients, bread, projection)
    to_instruments = np.eye(problem.width)[:, selected] @ to_basis
    projection = to_instruments @ (columns[:, :rank] @ bread)
    fit = LeastSquaresFit(problem, r_factor, kept, coefficients, bread, projection, selected)
    return replace(fit, instrument_projection=to_instruments)


def refine_fit(fit: LeastSquaresFit) -> LeastSquaresFit:
    """Iterative refinement with double-double residuals (Björck, 1967), where it is needed."""
    if fit.instrument_indices is not None or not _is_refinement_needed(fit):
        return fit
    for _ in range(_MAX_REFINEMENTS):
        step = fit.bread @ (_compute_gradient(fit) @ fit.bread)
        fit = replace(fit, coefficients=fit.coefficients + step, is_refined=True)
        # Each step shrinks the error by about epsilon times the squared condition number.
        remaining_error = np.abs(step) * min(_EPSILON * _estimate_condition(fit) ** 2, 1)
        if (remaining_error <= _EPSILON * np.abs(fit.coefficients)).all():
            break
    return fit


def _estimate_condition(fit: LeastSquaresFit) -> float:
    column_norms = compute_norms(fit.r_factor.matrix[:, fit.kept_indices])
    return float((column_norms @ np.abs(fit.bread)).max())


def _is_refinement_needed(fit: LeastSquaresFit) -> bool:
    """Compare each coefficient's error bound with its magnitude, or that of its noise."""
    if not len(fit.kept_indices):
        return False
    norms, unit_errors = compute_norms(fit.r_factor.matrix), compute_norms(fit.bread.T)
    residual_norm = np.sqrt(fit.compute_rss())
    perturbation = np.abs(fit.contrast) @ norms + _estimate_condition(fit) * residual_norm
    # The bound is pessimistic by a factor that grows with the rows, whose errors average out.
    tolerance = 2e-14 * max(1, fit.problem.sample.row_count / 1000)
    magnitudes = np.maximum(np.abs(fit.coefficients), unit_errors * residual_norm)
    return bool((_EPSILON * unit_errors * perturbation > tolerance * magnitudes).any())


def _compute_gradient(fit: LeastSquaresFit) -> Array:
    problem, contrast, kept = fit.problem, fit.contrast, fit.kept_indices

    def summarize_block(block: Block) -> list[double_double.DoubleDouble]:
        return [
            double_double.compute_cross_product(
                chunk[kept], double_double.combine_variables(contrast, chunk)
            )
            for chunk in _split_rows(problem.compute_rows(block))
        ]

    pairs = np.concatenate(list(problem.sample.map_blocks(summarize_block, problem.width)))
    return double_double.compute_sum(pairs[:, 0], pairs[:, 1])[0]


def apply_constraints(
    coefficients: Array, bread: Array, matrix: Array, values: Array
) -> tuple[Array, Array, Array, Array]:
    """Impose `matrix` (q, k) @ coefficients = `values` (q,).

    Returns the coefficients (k,), the bread (k, r - q), and the step and free basis of
    `compute_constrained_step`.
    """
    matrix, values, pivots = constraints.reduce_constraints(matrix, values, compute_norms(bread.T))
    step, free_basis = constraints.compute_constrained_step(matrix, values, coefficients, bread)
    coefficients, bread = coefficients + bread @ step, bread @ free_basis
    # Solving for the pivots satisfies the constraints exactly: a fixed coefficient has variance 0.
    matrix[:, pivots] = 0
    coefficients[pivots], bread[pivots] = values - matrix @ coefficients, -matrix @ bread
    return coefficients, bread, step, free_basis


def restrict_fit(fit: LeastSquaresFit, matrix: Array, values: Array) -> LeastSquaresFit:
    """Restricted least squares under `matrix` (q, k) @ coefficients = `values` (q,)."""
    coefficients, bread, _, free_basis = apply_constraints(
        fit.coefficients, fit.bread, matrix, values
    )
    return replace(
        fit, coefficients=coefficients, bread=bread, projection=fit.projection @ free_basis
    )
