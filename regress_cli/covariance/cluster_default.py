"""What becomes of the conventional cluster formula where few clusters hold the information."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.covariance.cluster_products import SizeLimitError
from regress_cli.covariance.cluster_shares import MIN_EFFECTIVE_CLUSTERS, ClusterAssessment
from regress_cli.covariance.cr2 import BiasReducedCluster
from regress_cli.covariance.jackknife import UNIDENTIFIED, ClusterJackknife
from regress_cli.covariance.sandwich import find_unknown_coefficients
from regress_cli.covariance.scores import DegreesOfFreedom, Meat

_CANCELLED_VARIANCE = 1e-10  # relative to the classical one


def keep_conventional(
    meat: Meat, assessments: Sequence[ClusterAssessment], classical_variance: float
) -> Meat:
    """For --cov cr1: only directions in which the scores cancel lose their standard errors."""
    directions = np.hstack([each.unknown_directions for each in assessments])
    values, vectors = np.linalg.eigh(directions.T @ meat.matrix @ directions)
    is_cancelled = values <= _CANCELLED_VARIANCE * classical_variance
    count = min(each.min_effective_count for each in assessments)
    notes = meat.notes
    if not is_cancelled.all():
        notes += ("Some coefficient rests on one cluster, so its standard error is far too small.",)
    elif count < MIN_EFFECTIVE_CLUSTERS:
        notes += (f"{_describe_count(count)}, so these errors tend to be too small.",)
    return replace(meat, unknown_directions=directions @ vectors[:, is_cancelled], notes=notes)


def choose_default(
    meat: Meat,
    assessments: Sequence[ClusterAssessment],
    options: Mapping[str, Any],
    degrees: DegreesOfFreedom,
    rss: float,
) -> Meat:
    """`meat` is the conventional one, which stays unless it would not cover."""
    source = degrees.source
    assert source is not None
    directions = np.hstack([each.unknown_directions for each in assessments])
    meat = replace(meat, unknown_directions=directions, failure_reason=UNIDENTIFIED)
    count = min(each.min_effective_count for each in assessments)
    if count >= MIN_EFFECTIVE_CLUSTERS:
        return meat
    if len(assessments) > 1:
        warning = (
            f"{_describe_count(count).lower()}, so the multiway errors tend to be too small; "
            "compare them with clustering by each column alone"
        )
        return replace(meat, warnings=(*meat.warnings, warning))
    kind = BiasReducedCluster if source.is_least_squares else ClusterJackknife
    try:
        estimator: CovarianceEstimator = kind(
            {**options, "is_approximable": True}, degrees, len(meat.matrix)
        )
    except SizeLimitError:
        note = f"{_describe_count(count)}, so t has that many degrees of freedom, less one"
        return replace(meat, df=max(count - 1, 1), notes=(f"{note}; --cov cr1 gives Stata's.",))
    for summary in source.map_scores(estimator.summarize_block):
        estimator.add_summary(summary)
    adjusted = estimator.compute_meat(rss)
    assert adjusted.unknown_directions is not None
    directions = np.hstack([directions, adjusted.unknown_directions])
    # With crossing effects, only the adjustment finds every coefficient that rests on one cluster.
    count = _find_min_count(assessments[0], source.bread, directions)
    if count >= MIN_EFFECTIVE_CLUSTERS:
        return replace(meat, unknown_directions=directions)
    note = f"{_describe_count(count)}, too few for the usual formula, so {kind.name} is used"
    notes = (f"{note}; --cov cr1 gives Stata's.",)
    return replace(adjusted, unknown_directions=directions, replacement=kind, notes=notes)


def _find_min_count(assessment: ClusterAssessment, bread: Array, directions: Array) -> float:
    is_identified = ~find_unknown_coefficients(bread, directions)
    return replace(assessment, is_identified=is_identified).min_effective_count


def _describe_count(count: float) -> str:
    return f"A coefficient has {np.floor(10 * count + 1e-6) / 10:.1f} effective clusters"
