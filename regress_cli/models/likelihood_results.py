"""The covariance and the record of a generalized linear model, from those of its last step."""

import math
from functools import reduce
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.covariance.classical import Classical
from regress_cli.covariance.jackknife import ClusterJackknife
from regress_cli.covariance.sandwich import CoefficientCovariance
from regress_cli.data.filters import RowFilter
from regress_cli.errors import ModelError, format_count
from regress_cli.formula.dynamics import count_response_lags
from regress_cli.inference.distributions import compute_chi2_p
from regress_cli.inference.fit_statistics import compute_information_criteria
from regress_cli.inference.residuals import ResidualSummary, compute_covariance
from regress_cli.models.frame import FittedModel
from regress_cli.models.likelihood import compute_likelihood_statistics, fit_likelihood
from regress_cli.schema import Coefficient, Number, ResultRecord, convert_to_number

_MAX_REFITS = 200


def compute_likelihood_covariance(model: FittedModel) -> ResidualSummary:
    """Statistics are z, except under a covariance whose df correct for a small sample."""
    fit, spec = model.solution, model.frame.covariance
    summary = compute_covariance(fit, spec)
    covariance, meat = summary.covariance, summary.covariance.meat
    if spec.estimator is Classical:
        description = "classical: the inverse of the expected information"
        meat = replace(meat, matrix=np.eye(fit.bread.shape[1]), description=description)
        covariance = replace(covariance, root=fit.bread, meat=meat)
    if (meat.replacement or spec.estimator) is ClusterJackknife:
        return replace(summary, covariance=_refit_without_clusters(model, covariance))
    meat = meat if meat.has_own_df else replace(meat, df=math.inf)
    return replace(summary, covariance=replace(covariance, meat=meat))


def _refit_without_clusters(
    model: FittedModel, linearized: CoefficientCovariance
) -> CoefficientCovariance:
    """The exact jackknife, where it is affordable and every refit has a maximum."""
    frame, fit, [count] = model.frame, model.solution, linearized.meat.clusters.values()
    description = f"{linearized.meat.description}, each estimate by one Newton step"
    fallback = replace(linearized, meat=replace(linearized.meat, description=description))
    if count > _MAX_REFITS or count * frame.sample.row_count > limits.MAX_JACKKNIFE_ROWS:
        return fallback
    read_codes = frame.options["cluster"][0].make_reader(frame.sample)

    def refit(code: int) -> Array:
        assert model.family is not None
        rows = frame.data.filter_rows(
            frame.rows, [RowFilter("", "", lambda b: read_codes(b) != code)]
        )
        other = fit_likelihood(replace(frame, rows=rows), model.family).solution
        coefficients = np.full(frame.design.width, np.nan)
        coefficients[other.kept_indices] = other.coefficients
        return np.asarray(coefficients[fit.kept_indices] - fit.coefficients)

    codes = reduce(np.union1d, frame.sample.map_blocks(lambda block: np.unique(read_codes(block))))
    try:
        root = np.column_stack(list(map(refit, codes))) * math.sqrt(1 - 1 / count)
    except ModelError:
        return fallback
    root[np.isnan(linearized.root).any(axis=1) | np.isnan(root).any(axis=1)] = np.nan
    return replace(linearized, root=root)


def restate_record(record: ResultRecord, model: FittedModel) -> ResultRecord:
    frame, info, statistics = model.frame, record.design_info, compute_likelihood_statistics(model)
    assert info is not None
    criteria = compute_information_criteria(
        statistics["loglik"], record.nobs, record.nobs - record.df_resid
    )
    fit = {name: convert_to_number(value) for name, value in (statistics | criteria).items()}
    wald = record.fit["f"]
    if record.covariance.df is None:
        p_value = wald and convert_to_number(compute_chi2_p(wald, record.df_model))
        fit |= {"chi2": wald, "chi2_p_value": p_value}
    else:
        fit |= {"f": wald, "f_p_value": record.fit["f_p_value"]}
    fit["response_mean"] = record.fit["response_mean"]
    notes = [note for note in record.notes if "R-squared" not in note and "for F to" not in note]
    warnings = list(record.warnings)
    if (count := record.rows.dropped.get("separated")) and record.omitted:
        warnings.insert(
            0, f"{format_count(count, 'row')} dropped as separated: they are predicted perfectly"
        )
    is_binary = model.family and model.family.is_binary
    if is_binary and record.effects and count_response_lags(frame.formula):
        warnings.append(
            "a lag of the response with absorbed effects is biased downward in a short panel, and "
            "the bias correction does not remove that"
        )
    offset, family = frame.options.get("offset"), cast(Any, frame.spec.estimator.name)
    info = replace(info, family=family, offset=offset.source if offset else "", error_variance=None)
    ratios = record.coefficients if "exponentiate" in frame.options else {}
    ratios = {name: _exponentiate(each) for name, each in ratios.items()}
    return replace(record, fit=fit, ratios=ratios, notes=notes, warnings=warnings, design_info=info)


def _exponentiate(coefficient: Coefficient) -> Coefficient:
    """The test stays that of the coefficient; the standard error is by the delta method."""

    def convert(value: Number, factor: Number = 1) -> Number:
        return (
            None if value is None or factor is None else convert_to_number(factor * np.exp(value))
        )

    return replace(
        coefficient,
        estimate=float(np.exp(min(coefficient.estimate, 709))),
        std_error=convert(coefficient.estimate, coefficient.std_error),
        conf_low=convert(coefficient.conf_low),
        conf_high=convert(coefficient.conf_high),
    )
