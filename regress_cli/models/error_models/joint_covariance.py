"""The covariance of AR(p) coefficients that allows for the estimation of rho.

It is that of the Gauss-Newton regression, which adds the lagged errors to the whitened regressors.
Davidson and MacKinnon (1993), chapter 10.
"""

import math

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.classical import Classical
from regress_cli.data.sample import Block
from regress_cli.formula.parser import Formula
from regress_cli.inference.residuals import ResidualSummary, compute_covariance
from regress_cli.linalg.qr import compute_norms
from regress_cli.models.error_models.augmentation import augment_fit
from regress_cli.models.error_models.autoregressive import count_available_lags
from regress_cli.models.frame import FittedModel
from regress_cli.solvers.least_squares import LeastSquaresFit

_MAX_ERROR_RATIO = 1.1


class JointClassical(Classical):
    name = "joint"


def has_lagged_response(formula: Formula) -> bool:
    """Whether a regressor reads an earlier period of a column of the response."""
    assert formula.response is not None
    keys = (key for term in formula.regressors for node in term for key in node.get_keys())
    response_keys = list(formula.response.get_keys())
    return any(key.name == own.name and key.lag > own.lag for key in keys for own in response_keys)


def _fit_gauss_newton(model: FittedModel, order: int) -> LeastSquaresFit:
    assert model.first_step is not None
    fit, raw = model.solution, model.first_step.problem
    blocks = raw.sample.map_blocks(lambda block: fit.contrast @ raw.raw_rows(block), raw.width)
    errors = np.concatenate([np.zeros(order), *blocks])
    is_complete = count_available_lags(raw.sample, order) == order
    drops_first = "drop_first" in model.frame.options
    used_rows = np.flatnonzero(is_complete) if drops_first else np.arange(len(is_complete))

    def build_lagged_errors(block: Block) -> Array:
        # The first rows of a series take no part in estimating rho.
        rows = used_rows[block.span]
        return np.asarray(errors[rows + np.arange(order)[::-1, None]] * is_complete[rows])

    return augment_fit(fit, build_lagged_errors, np.zeros(order), model.constraints)


def apply_joint_covariance(
    model: FittedModel, conventional: ResidualSummary, order: int
) -> ResidualSummary:
    """`conventional`, with the joint covariance if rho cannot be treated as known."""
    fit, spec, count = model.solution, model.frame.covariance, len(model.solution.kept_indices)
    joint = _fit_gauss_newton(model, order)
    is_identified = len(joint.kept_indices) == count + order
    if has_lagged_response(model.frame.formula):
        reason = "a regressor is a lag of the response"
    elif not is_identified or _raises_errors(fit, joint):
        reason = "that raises one of them by over 10%"
    else:
        return conventional

    is_classical = spec.estimator is Classical
    option = "--cov classical" if is_classical else "--cov cr1"
    if not is_identified:
        failure = f"the coefficients and rho are not identified jointly; {option} fixes rho"
        meat = replace(conventional.covariance.meat, failure_reason=failure)
        root = np.full((count, 1), np.nan)
        return replace(
            conventional, covariance=replace(conventional.covariance, root=root, meat=meat)
        )
    covariance = compute_covariance(joint, spec).covariance
    note = (
        f"Standard errors allow for the estimation of rho, because {reason}; {option} treats rho "
        "as known, as Stata's prais does."
    )
    meat = replace(
        covariance.meat,
        description=f"{covariance.meat.description}, jointly with rho (Gauss-Newton)",
        notes=(note, *covariance.meat.notes),
        replacement=JointClassical if is_classical else covariance.meat.replacement,
    )
    root, bread = covariance.root[:count], covariance.bread[:count]
    return replace(conventional, covariance=replace(covariance, root=root, bread=bread, meat=meat))


def _raises_errors(fit: LeastSquaresFit, joint: LeastSquaresFit) -> bool:
    """Compares the classical standard errors; the two fits have the same residuals."""
    joint_errors = compute_norms(joint.bread[: len(fit.bread)].T) / math.sqrt(joint.df_resid)
    errors = compute_norms(fit.bread.T) / math.sqrt(fit.df_resid)
    return bool((joint_errors > _MAX_ERROR_RATIO * errors).any())
