"""The incidental-parameter bias of logit and probit with absorbed effects.

Fernández-Val (2009); Fernández-Val and Weidner (2016). The regressors are exogenous.
"""

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError
from regress_cli.models.frame import FittedModel
from regress_cli.models.irls import Irls, Separation

_MIN_ROWS_PER_LEVEL = 4
_MAX_CAP_EFFECT = 0.05  # relative to the correction; up to this, the published formula is kept


def correct_bias(model: FittedModel) -> FittedModel:
    """`model` with its coefficients corrected, and its effects estimated again."""
    fit, frame = model.solution, model.frame
    assert fit.problem.absorbed and model.family and model.linear_predictor
    row_count = fit.r_factor.nobs / fit.problem.absorbed.effects[0].column_count
    if row_count < _MIN_ROWS_PER_LEVEL:
        raise ModelError(
            f"an effect has {np.floor(10 * row_count) / 10:.1f} rows a level, and with under "
            f"{_MIN_ROWS_PER_LEVEL} its bias cannot be corrected; fit a linear probability model "
            "with ols"
        )
    factors = _compute_row_factors(model)
    parts = frame.sample.map_blocks(
        lambda block: factors[:, block.span] @ fit.problem.compute_rows(block).T, fit.problem.width
    )
    step, capped_step = np.sum(list(parts), axis=0) @ fit.projection
    notes = ["The estimates are corrected for the effects' bias; --uncorrected gives fixest's."]
    if np.linalg.norm(step - capped_step) > _MAX_CAP_EFFECT * np.linalg.norm(capped_step):
        step = capped_step
        notes.append("The correction caps the variance of effects that are barely identified.")
    coefficients = fit.coefficients + fit.bread @ step
    irls = Irls(frame, model.family, None)
    corrected = irls.maximize(model.linear_predictor, coefficients, detects_separation=False)
    assert not isinstance(corrected, Separation)
    return replace(corrected, notes=tuple(notes))


def _compute_row_factors(model: FittedModel) -> Array:
    """(2, n): the multipliers of the weighted rows that sum to the correction of the score.

    The second caps each effect's variance at that of the latent error. The expansion fails for a
    level whose outcomes a regressor sorts by a wide margin, and can then reverse a slope's sign.
    """
    family, predictor, block = model.family, model.linear_predictor, model.frame.sample.read_all()
    weights = model.solution.problem.weights.compute_total(block)
    assert family and predictor and weights is not None
    eta = predictor(block)
    curvature, factors = family.compute_curvature(eta), np.zeros((2, len(eta)))
    is_weighted = model.frame.weights.precision is not None
    score_curvature = family.compute_score_curvature(eta) if is_weighted else 0.0
    for variances, responses in _list_effect_moments(model, block, weights):
        terms: Array = variances * curvature / 2 + score_curvature * (variances - responses)
        factors[0] += terms
        factors[1] += terms * np.minimum(family.latent_variance / variances, 1)
    factors *= np.sqrt(weights)
    return factors


def _list_effect_moments(
    model: FittedModel, block: Block, weights: Array
) -> list[tuple[Array, Array]]:
    """For each effect: its variance in each row (n,), and its derivative by that row's score.

    They differ under --weights, which cannot be inverse variances of a binary response.
    """
    absorbed, precision = model.solution.problem.absorbed, model.frame.weights.precision
    assert absorbed is not None
    if any(effect.slopes for effect in absorbed.effects):
        if absorbed.leverage is None or precision:
            cause = "weighted" if precision else "so many"
            raise ModelError(f"the bias of {cause} absorbed slopes is unknown; see --uncorrected")
        variances: Array = absorbed.leverage(block) / weights
        return [(variances, variances)]
    prior_weights, moments = precision(block) if precision else 1.0, []
    for codes, *_ in absorbed.effects:
        information = np.bincount(codes, weights)
        variances = np.bincount(codes, weights * prior_weights) / information**2
        moments.append((variances[codes], prior_weights / information[codes]))
    return moments
