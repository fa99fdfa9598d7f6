"""Independent errors of one variance, under plain weights or under decay."""

from collections.abc import Mapping
from typing import Any

lazy import numpy as np

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.declarations import Feature
lazy from regress_cli.arrays import Array
lazy from regress_cli.covariance.scores import DegreesOfFreedom, Meat, Scores


def compute_error_variance(rss: Array | float, mass: Array | float, trace: Array | float) -> Array:
    """The unbiased variance, elementwise. `trace` is that of (X'WX)^-1 X'W²X, for decay weights W.

    Without decay, `mass` is n and `trace` is k.
    """
    df: Array = np.where(mass - trace > 1e-9 * mass, mass - trace, np.nan)
    return rss / df


def compute_effective_size[Size: (float, Array)](mass: Size, squared_mass: Size) -> Size:
    """The effective sample size of weights with these sums, elementwise. Kish (1965)."""
    size: Size = mass * mass / squared_mass
    return size


def describe_classical(has_decay: bool, transformation: str) -> str:
    """`transformation` is "weighted", "whitened" or empty."""
    description = "classical: errors are independent, with one variance"
    if has_decay:
        description = "classical for decay: independent errors of one variance in all rows"
    return f"{description} once {transformation}" if transformation else description


class Classical(CovarianceEstimator):
    name = "classical"
    help = "default"
    supports = frozenset(Feature)
    failure_reason = "decay leaves too little weight on the rows that it depends on"

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        super().__init__(options, degrees, size)
        self.needs_scores = self.needs_leverage = degrees.mass is not None
        self._decay_products = np.zeros((size, size)) if self.needs_scores else np.eye(size)
        self._trace = 0.0 if self.needs_scores else degrees.parameter_count

    def summarize_block(self, scores: Scores) -> tuple[Array, float]:
        assert scores.decay is not None
        weighted = scores.basis * np.sqrt(scores.decay)
        return weighted @ weighted.T, float(scores.decay @ scores.leverage)

    def add_summary(self, summary: tuple[Array, float]) -> None:
        self._decay_products += summary[0]
        self._trace += summary[1]

    def compute_meat(self, rss: float) -> Meat:
        degrees = self.degrees
        variance = float(compute_error_variance(rss, degrees.mass or degrees.nobs, self._trace))
        description = describe_classical(self.needs_scores, "")
        return Meat(variance * self._decay_products, degrees.df, description, variance=variance)
