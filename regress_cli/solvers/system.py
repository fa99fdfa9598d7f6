"""Seemingly unrelated regressions and 3SLS, from one pass of cross-products.

Each equation is first fitted alone. GLS then moves its coefficients by a step in its own
orthonormal basis, so no Kronecker product is formed and poor scaling loses no precision.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError
from regress_cli.linalg.constraints import Constraints
from regress_cli.linalg.qr import compute_cross_products, invert_upper
from regress_cli.solvers.least_squares import LeastSquaresFit, apply_constraints
from regress_cli.solvers.residual_rank import validate_residual_rank

MAX_ITERATIONS = 5000
_CONVERGENCE_TOLERANCE = 1e-10


class SystemFit(Struct, frozen=True):
    """`whitening` maps stacked scores to coordinates where their classical covariance is I."""

    first_step_fits: Sequence[LeastSquaresFit]
    equation_indices: Array  # the equation of each coefficient
    coefficients: Array
    bread: Array
    whitening: Array
    weighting_covariance: Array  # the residual covariance that weighted the fit
    first_step_products: Array  # E'E of the first step
    residual_products: Array  # E'E of the final residuals
    response_means: Array
    response_products: Array  # about those means
    iterations: int
    has_common_regressors: bool  # whether every equation's basis spans the same space

    def get_equation_fits(self) -> list[LeastSquaresFit]:
        """Each equation's own fit, with the system's coefficients."""
        return [
            replace(fit, coefficients=self.coefficients[self.equation_indices == index])
            for index, fit in enumerate(self.first_step_fits)
        ]


class _Moments:
    """Cross-products of all the bases, the first-step residuals and the responses."""

    def __init__(self, fits: Sequence[LeastSquaresFit]) -> None:
        ranks = [len(fit.kept_indices) for fit in fits]
        self.starts = np.cumsum([0, *ranks[:-1]])
        self.equation_indices = np.repeat(np.arange(len(fits)), ranks)
        equation_count, total_rank = len(fits), sum(ranks)
        has_instruments = any(fit.instrument_indices is not None for fit in fits)
        # With instruments, a step changes the residuals along the regressors, not the basis.
        bases = slice(total_rank)
        regressors = slice(total_rank, 2 * total_rank) if has_instruments else bases
        residuals = slice(regressors.stop, None)
        width, sample = regressors.stop + equation_count, fits[0].problem.sample

        def summarize_block(block: Block) -> tuple[Array, Array, Array, int]:
            size = block.row_count
            stacked, responses = np.empty((width, size)), np.empty((equation_count, size))
            for index, (fit, start) in enumerate(zip(fits, self.starts, strict=True)):
                rows, span = fit.problem.compute_rows(block), slice(start, start + ranks[index])
                stacked[span] = fit.projection.T @ rows
                if has_instruments:
                    stacked[regressors][span] = fit.bread.T @ rows[fit.kept_indices]
                stacked[residuals][index], responses[index] = fit.compute_residuals(rows), rows[-1]
            means = responses.mean(axis=1)
            responses -= means[:, None]
            return compute_cross_products(stacked), compute_cross_products(responses), means, size

        products, row_count = np.zeros((width, width)), 0
        self.responses, self.means = np.zeros((equation_count,) * 2), np.zeros(equation_count)
        for block_products, centered, means, size in sample.map_blocks(summarize_block, width):
            products += block_products
            # Pairwise update of centered products (Chan, Golub and LeVeque, 1979).
            shift, row_count = means - self.means, row_count + size
            weight = size * (row_count - size) / row_count
            self.responses += centered + np.outer(shift, shift) * weight
            self.means += shift * (size / row_count)
        self.bases, self.basis_residuals = products[bases, bases], products[bases, residuals]
        self._regressors = products[regressors, regressors]
        self._regressor_residuals = products[regressors, residuals]
        self.residuals = products[residuals, residuals]

    def compute_residual_products(self, step: Array) -> Array:
        """E'E (m, m) after the coefficients move by `step` (k,) in the orthonormal bases."""
        return update_residual_products(
            self.residuals, self._regressor_residuals, self._regressors, self.starts, step
        )

    def has_common_span(self) -> bool:
        """Whether all the bases have the first one's rank, and lie in its span."""
        ranks = np.bincount(self.equation_indices)
        projected_squares = np.square(self.bases[: ranks[0]]).sum(axis=0)
        return bool((ranks == ranks[0]).all() and projected_squares.min() > 1 - 1e-6)


def update_residual_products(
    residuals: Array, regressor_residuals: Array, regressors: Array, starts: Array, step: Array
) -> Array:
    """E'E (m, m) after a `step` (k,), from E'E, X'E (k, m) and X'X (k, k) before it.

    `starts` (m,) has the index of each equation's first coefficient.
    """
    linear = np.add.reduceat(step[:, None] * regressor_residuals, starts)
    quadratic = np.add.reduceat(step[:, None] * regressors, starts)
    quadratic = np.add.reduceat(quadratic * step, starts, axis=1)
    return np.asarray(residuals - linear - linear.T + (quadratic + quadratic.T) / 2)


def solve_system(
    first_step_fits: Sequence[LeastSquaresFit],
    names: Sequence[str],
    constraints: Constraints | None,
    use_df_correction: bool,
    iterate: bool,
) -> SystemFit:
    """Feasible GLS from each equation's own fit (Zellner, 1962; Zellner and Theil, 1962).

    With `use_df_correction`, E'E is divided by the geometric means of the residual degrees of
    freedom instead of n. With `iterate`, the residual covariance is re-estimated until convergence.
    """
    moments = _Moments(first_step_fits)
    equations, nobs = moments.equation_indices, first_step_fits[0].r_factor.nobs
    initial = np.concatenate([fit.coefficients for fit in first_step_fits])
    df = np.array([fit.df_resid for fit in first_step_fits])
    divisor = np.sqrt(np.outer(df, df)) if use_df_correction else nobs

    def apply_bread(steps: Array) -> Array:
        parts = np.split(steps, moments.starts[1:])
        return np.concatenate(
            [fit.bread @ part for fit, part in zip(first_step_fits, parts, strict=True)]
        )

    def constrain_step(step: Array, root: Array) -> tuple[Array, Array, Array, Array]:
        """The step, coefficients, bread and root under `constraints`."""
        coefficients, bread = initial + apply_bread(step), apply_bread(root)
        if constraints is None:
            return step, coefficients, bread, root
        coefficients, bread, correction, free = apply_constraints(coefficients, bread, *constraints)
        return step + root @ correction, coefficients, bread, root @ free

    step, products = np.zeros(len(equations)), moments.residuals
    if constraints is not None:
        step = constrain_step(step, np.eye(len(equations)))[0]
        products = moments.compute_residual_products(step)
    first_products = products
    validate_residual_rank(first_step_fits, names, products)

    for iteration in range(1, MAX_ITERATIONS + 1):
        covariance = products / divisor
        try:
            precision = invert_symmetric(covariance)
            normal_matrix = moments.bases * precision[equations][:, equations]
            root = invert_upper(np.linalg.cholesky(normal_matrix).T)
        except np.linalg.LinAlgError:
            raise ModelError(
                "the residual covariance became singular; drop an equation, or do not --iterate"
            ) from None
        gradient = (moments.basis_residuals * precision[equations]).sum(axis=1)
        previous_step = step
        step, coefficients, bread, root = constrain_step(root @ (gradient @ root), root)
        products = moments.compute_residual_products(step)
        change = np.abs(step - previous_step) / np.sqrt(np.diagonal(covariance))[equations]
        if not iterate or change.max() < _CONVERGENCE_TOLERANCE:
            return SystemFit(
                first_step_fits,
                equations,
                coefficients,
                bread,
                root,
                covariance,
                first_products,
                products,
                moments.means,
                moments.responses,
                iteration,
                moments.has_common_span(),
            )
    raise ModelError(f"--iterate did not converge in {MAX_ITERATIONS:,} steps; fit without it")


def invert_symmetric(matrix: Array) -> Array:
    """The inverse of a positive definite `matrix`, by Cholesky; LinAlgError for any other."""
    root = invert_upper(np.linalg.cholesky(matrix).T)
    return np.asarray(root @ root.T)
