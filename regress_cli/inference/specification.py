"""--diagnostics: auxiliary regressions on the whitened model."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.periods import has_predecessor
from regress_cli.data.sample import Block
from regress_cli.inference.fit_statistics import find_constant_combination
from regress_cli.inference.moments import compute_residual_scale
from regress_cli.inference.wald import UNDEFINED_TEST, make_chi2_test, make_f_test
from regress_cli.linalg.qr import compute_norms, compute_total_squares, invert_upper, triangularize
from regress_cli.schema import Diagnostics, Number, Test, convert_to_number
from regress_cli.solvers.least_squares import LeastSquaresFit, solve_least_squares
from regress_cli.solvers.problem import LeastSquaresProblem, Weights, compute_r_factor

_MAX_WHITE_TERMS = 600


class _WhitenedBlock(Struct, frozen=True):
    """One observation per row, whatever its frequency weight."""

    block: Block
    basis: Array
    free_basis: Array  # the unrestricted subspace, to which the residuals are orthogonal
    fitted: Array
    residuals: Array


class AuxiliaryModel:
    """A fit's orthonormal basis and scaled residuals, and regressions on them."""

    def __init__(self, fit: LeastSquaresFit) -> None:
        self.fit, self.rank, self.free_rank = fit, len(fit.kept_indices), fit.bread.shape[1]
        self._residual_scale = compute_residual_scale(fit.compute_rss(), fit.r_factor.nobs)
        self._to_basis = invert_upper(triangularize(fit.r_factor.matrix[:, fit.kept_indices].T))
        # The basis carries the regressors' rounding errors, magnified by their condition.
        basis_scales = fit.r_factor.scales[fit.kept_indices] @ np.abs(self._to_basis)
        self._error_ratio = 10 * float(basis_scales.max())

    def whiten_block(self, block: Block) -> _WhitenedBlock:
        fit = self.fit
        rows, frequency = fit.problem.compute_rows(block), fit.problem.weights.frequency
        rows = rows / np.sqrt(frequency(block)) if frequency else rows
        basis = self._to_basis.T @ rows[fit.kept_indices]
        free_basis = basis if self.free_rank == self.rank else fit.projection.T @ rows
        residuals = fit.compute_residuals(rows) / self._residual_scale
        return _WhitenedBlock(block, basis, free_basis, fit.compute_fitted(rows), residuals)

    def fit_regression(
        self, width: int, build: Callable[[_WhitenedBlock], Sequence[Array]]
    ) -> LeastSquaresFit:
        def build_rows(block: Block) -> Array:
            return np.vstack(build(self.whiten_block(block)))

        problem = self.fit.problem
        weights = Weights(frequency=problem.weights.frequency)
        return self.solve_problem(LeastSquaresProblem(problem.sample, width, build_rows, weights))

    def solve_problem(self, problem: LeastSquaresProblem) -> LeastSquaresFit:
        r_factor = compute_r_factor(problem)
        r_factor = replace(r_factor, scales=r_factor.scales * max(self._error_ratio / 1e3, 1))
        return solve_least_squares(problem, r_factor, range(problem.width - 1))

    def test_variance(self, width: int, expand: Callable[[Array], Array]) -> Test:
        """n R² of the squared residuals on a constant and `expand(basis)` (Koenker, 1981)."""
        fit = self.fit_regression(
            width + 2,
            lambda w: [np.ones(w.block.row_count), expand(w.basis), np.square(w.residuals)],
        )
        factor = fit.r_factor.matrix
        total = float(compute_total_squares(factor[:, -1], factor[:, 0]))
        if fit.df_resid < 1 or total <= 1e-24 * fit.r_factor.scales[-1] ** 2:
            return UNDEFINED_TEST
        r_squared = 1 - fit.compute_rss() / total
        return make_chi2_test(fit.r_factor.nobs * r_squared, len(fit.kept_indices) - 1)


def _run_white_test(auxiliary: AuxiliaryModel) -> Test:
    """White's (1980) test: the regressors, their squares and their products."""
    left, right = np.triu_indices(auxiliary.rank)
    if len(left) > _MAX_WHITE_TERMS:
        return UNDEFINED_TEST
    return auxiliary.test_variance(
        auxiliary.rank + len(left), lambda basis: np.vstack([basis, basis[left] * basis[right]])
    )


def _run_breusch_godfrey_test(auxiliary: AuxiliaryModel) -> Test:
    """Order one (Breusch, 1978; Godfrey, 1978). The lag of a row without a predecessor is zero."""
    problem = auxiliary.fit.problem
    residuals = problem.sample.map_blocks(lambda block: auxiliary.whiten_block(block).residuals)
    lagged = np.roll(np.concatenate(list(residuals)), 1)
    lagged *= has_predecessor(problem.sample.read_all())

    def build_rows(block: Block) -> Array:
        whitened = auxiliary.whiten_block(block)
        first = np.vstack([whitened.free_basis, lagged[block.span], whitened.residuals])
        if problem.weights.frequency is None:
            return first
        # The predecessor of each further replicate of a row is that same row.
        others = np.vstack([whitened.free_basis, whitened.residuals, whitened.residuals])
        return np.hstack([first, others * np.sqrt(problem.weights.frequency(block) - 1)])

    fit = auxiliary.solve_problem(
        LeastSquaresProblem(problem.sample, auxiliary.free_rank + 2, build_rows)
    )
    if auxiliary.fit.df_resid < 2:
        return UNDEFINED_TEST
    r_squared = 1 - fit.compute_rss() / float(np.square(fit.r_factor.matrix[:, -1]).sum())
    df = len(fit.kept_indices) - auxiliary.free_rank
    return make_chi2_test(auxiliary.fit.r_factor.nobs * r_squared, df)


def _run_reset_test(auxiliary: AuxiliaryModel, constant: int | None) -> Test:
    """Ramsey's (1969) RESET, with the square and the cube of the fitted value."""
    fit = auxiliary.fit
    problem, factor, center, rank = fit.problem, fit.r_factor.matrix, 0.0, auxiliary.free_rank
    is_raw = problem.whitened_rows is None and problem.weights.precision is None
    if is_raw and constant is not None and find_constant_combination(fit, constant) is not None:
        # With a constant, centering preserves the span and reduces collinearity.
        center = float(factor[:, -1] @ factor[:, constant]) / fit.r_factor.nobs
    scale = math.sqrt(float(np.square(factor[:, -1]).sum()) / fit.r_factor.nobs)

    def build_rows(whitened: _WhitenedBlock) -> list[Array]:
        fitted = (whitened.fitted - center) / scale
        squares = np.square(fitted)
        return [whitened.free_basis, squares, squares * fitted, whitened.residuals]

    augmented = auxiliary.fit_regression(rank + 3, build_rows)
    df, rss = len(augmented.kept_indices) - rank, augmented.compute_rss()
    base_rss = float(np.square(augmented.r_factor.matrix[rank:, -1]).sum())
    if not df or augmented.df_resid < 1:
        return UNDEFINED_TEST
    statistic = np.divide(base_rss - rss, rss) * augmented.df_resid / df
    return make_f_test(statistic, df, augmented.df_resid)


def _compute_inflation_factors(
    fit: LeastSquaresFit, names: Sequence[str], constant: int | None
) -> dict[str, Number]:
    factor = fit.r_factor.matrix
    columns = factor[:, fit.kept_indices]
    totals = np.square(compute_norms(columns))
    if constant is not None and constant in fit.kept_indices:
        totals = compute_total_squares(columns, factor[:, [constant]])
    factors = totals * np.square(compute_norms(invert_upper(triangularize(columns.T)).T))
    pairs = zip(fit.kept_indices, factors, strict=True)
    return {names[index]: convert_to_number(value) for index, value in pairs if index != constant}


def run_specification_tests(
    diagnostics: Diagnostics,
    fit: LeastSquaresFit,
    names: Sequence[str],
    constant: int | None,
    is_exact: bool,
) -> tuple[Diagnostics, list[str]]:
    """Add the Breusch-Pagan (1979), White, Breusch-Godfrey and RESET tests and VIFs.

    Also returns a warning for each undefined test. `constant` is the variable index of the
    constant.
    """
    auxiliary = AuxiliaryModel(fit)
    tests = dict.fromkeys(("breusch_pagan", "white", "breusch_godfrey", "reset"), UNDEFINED_TEST)
    reasons = dict.fromkeys(tests, "the fit is exact, or has too few rows or distinct regressors")
    if auxiliary.rank * (auxiliary.rank + 1) // 2 > _MAX_WHITE_TERMS:
        reasons["white"] = f"it would have over {_MAX_WHITE_TERMS} terms"
    if not is_exact:
        tests["breusch_pagan"] = auxiliary.test_variance(auxiliary.rank, lambda basis: basis)
        tests["white"] = _run_white_test(auxiliary)
    if fit.problem.absorbed:
        reasons["breusch_godfrey"] = reasons["reset"] = "it is not valid after absorbing effects"
    elif not is_exact:
        tests["breusch_godfrey"] = _run_breusch_godfrey_test(auxiliary)
        tests["reset"] = _run_reset_test(auxiliary, constant)
    warnings = [
        f"no {name.replace('_', '-').title().replace('Reset', 'RESET')} test: {reasons[name]}"
        for name, test in tests.items()
        if test.statistic is None
    ]
    vif = _compute_inflation_factors(fit, names, constant)
    return replace(diagnostics, vif=vif, **tests), warnings
