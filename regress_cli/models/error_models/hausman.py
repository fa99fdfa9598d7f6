"""Tests of random against fixed effects. Hausman (1978); Mundlak (1978)."""

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array, renumber_codes
from regress_cli.covariance.classical import Classical
from regress_cli.covariance.scores import Effect
from regress_cli.data.sample import UNIT, Block
from regress_cli.inference.residuals import ResidualSummary, compute_covariance
from regress_cli.inference.wald import UNDEFINED_TEST, make_chi2_test, run_wald_test
from regress_cli.linalg.qr import compute_norms
from regress_cli.models.error_models.augmentation import augment_fit
from regress_cli.models.frame import FittedModel
from regress_cli.schema import Test
from regress_cli.solvers.fixed_effects import compute_level_means
from regress_cli.solvers.least_squares import LeastSquaresFit, solve_least_squares


def run_hausman_test(
    model: FittedModel, residuals: ResidualSummary
) -> tuple[Test | None, list[str]]:
    """The test and its warnings; None if no regressor varies both within and between units."""
    augmented, count = _add_within_deviations(model), len(model.solution.kept_indices)
    is_added = augmented.kept_indices >= count
    if not is_added.any():
        return None, []
    spec, mundlak = model.frame.covariance, UNDEFINED_TEST
    is_classical = spec.estimator is Classical and model.constraints is None
    statistic = _compute_contrast_statistic(model, augmented, residuals) if is_classical else np.nan
    hausman = replace(make_chi2_test(abs(statistic), int(is_added.sum())), name="Hausman")
    if statistic >= 0:
        return hausman, []
    if augmented.df_resid > 0:
        covariance = compute_covariance(augmented, spec).covariance
        matrix, estimates = np.eye(len(is_added))[is_added], augmented.coefficients
        mundlak = run_wald_test(matrix, 0, estimates, covariance.root, covariance.reference)
    if mundlak.p_value is None:
        warning = "no test of fixed against random effects: its covariance is singular or unknown"
        return replace(mundlak, name="Mundlak"), [warning]
    if np.isnan(statistic):
        return replace(mundlak, name="Mundlak"), []
    warning = (
        "Hausman's statistic is negative, and its absolute value is shown, as in R's plm; rely on "
        f"Mundlak's form, which gives p = {mundlak.p_value:.3g}"
    )
    return hausman, [warning]


def _add_within_deviations(model: FittedModel) -> LeastSquaresFit:
    """Adding each regressor's deviations from its unit means spans the same as adding the means.

    Those of time-invariant regressors and of balanced period dummies are omitted as collinear.
    """
    assert model.first_step is not None
    raw, kept = model.first_step.problem, model.solution.kept_indices
    codes, unit_count = renumber_codes(raw.sample.read_all()[UNIT])
    means = compute_level_means(raw, Effect(codes, unit_count))[kept]

    def build_deviations(block: Block) -> Array:
        rows: Array = raw.raw_rows(block)[kept]
        rows -= means.take(codes[block.span], axis=1)
        return rows

    scales = model.first_step.r_factor.scales[kept]
    return augment_fit(model.solution, build_deviations, scales, model.constraints)


def _compute_contrast_statistic(
    model: FittedModel, augmented: LeastSquaresFit, residuals: ResidualSummary
) -> float:
    """d'(V_fixed - V_random)^-1 d over the testable coefficients; NaN if that is singular."""
    assert model.errors is not None
    count = len(model.solution.kept_indices)
    tested = augmented.kept_indices[augmented.kept_indices >= count]
    # The whitened response on the deviations alone gives the within estimator.
    order = [*tested, *np.setdiff1d(np.arange(count, 2 * count), tested)]
    within = solve_least_squares(augmented.problem, augmented.r_factor, order)
    is_tested = np.isin(within.kept_indices, tested)
    indices = within.kept_indices[is_tested] - count
    fixed_root = within.bread[is_tested] * model.errors.sigma_e
    errors = compute_norms(fixed_root.T)
    distances = (within.coefficients[is_tested] - model.solution.coefficients[indices]) / errors
    fixed_root = fixed_root / errors[:, None]
    random_root = residuals.covariance.root[indices] / errors[:, None]
    try:
        difference = fixed_root @ fixed_root.T - random_root @ random_root.T
        return float(distances @ np.linalg.solve(difference, distances))
    except np.linalg.LinAlgError:
        return np.nan
