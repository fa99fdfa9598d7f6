"""Heteroskedasticity-consistent covariances. White (1980); MacKinnon and White (1985)."""

from collections.abc import Mapping
from typing import Any, ClassVar

lazy import numpy as np

from regress_cli.covariance.base import CovarianceEstimator
from regress_cli.declarations import Feature
lazy from regress_cli.arrays import Array
lazy from regress_cli.covariance.scores import (
    FULL_LEVERAGE,
    DegreesOfFreedom,
    Meat,
    Scores,
    WindowBatch,
)


class HC0(CovarianceEstimator):
    name = "hc0"
    supports = frozenset(Feature)
    sums_scores = True
    convention: ClassVar[str] = "no small-sample factor"
    leverage_power: ClassVar[int] = 0

    def __init__(self, options: Mapping[str, Any], degrees: DegreesOfFreedom, size: int) -> None:
        super().__init__(options, degrees, size)
        self._meat, self._unknown_directions = np.zeros((size, size)), np.zeros((size, 0))

    @classmethod
    def get_factor(cls, nobs: Array | float, parameter_count: Array | float) -> Array | float:
        return 1.0

    @classmethod
    def describe_convention(cls) -> str:
        return f"robust to heteroskedasticity ({cls.name.upper()}: {cls.convention})"

    @classmethod
    def _scale_basis(
        cls, scores: Scores, nobs: Array | float, parameter_count: Array | float
    ) -> Array:
        weights: Array = np.square(scores.residuals) * cls.get_factor(nobs, parameter_count)
        if scores.frequency is not None:
            weights /= scores.frequency
        if cls.leverage_power:  # a row of leverage one has no residual to inflate
            weights /= np.where(scores.leverage < FULL_LEVERAGE, 1 - scores.leverage, np.inf) ** (
                cls.leverage_power
            )
        roots: Array = np.sqrt(weights)
        weighted: Array = scores.basis * roots[..., None, :]
        return weighted

    @classmethod
    def compute_window_scores(
        cls, scores: Scores, options: Mapping[str, Any], windows: WindowBatch
    ) -> tuple[Array, None]:
        return cls._scale_basis(
            scores, windows.nobs[:, None], windows.parameter_counts[:, None]
        ), None

    def summarize_block(self, scores: Scores) -> tuple[Array, Array]:
        values = self._scale_basis(scores, self.degrees.nobs, self.degrees.parameter_count)
        rows = scores.leverage >= FULL_LEVERAGE if self.needs_leverage else slice(0)
        return values @ values.T, scores.basis[:, rows].copy()

    def add_summary(self, summary: tuple[Array, Array]) -> None:
        self._meat += summary[0]
        self._unknown_directions = np.hstack([self._unknown_directions, summary[1]])

    def compute_meat(self, rss: float) -> Meat:
        degrees, unknown = self.degrees, self._unknown_directions
        factor = float(self.get_factor(degrees.nobs, degrees.parameter_count))
        return Meat(self._meat, degrees.df, self.describe_convention(), factor, None, unknown)


class HC1(HC0):
    name = "hc1"
    convention = "factor n/(n-k)"

    @classmethod
    def get_factor(cls, nobs: Array | float, parameter_count: Array | float) -> Array | float:
        return nobs / (nobs - parameter_count)


class HC2(HC0):
    name = "hc2"
    supports = frozenset(Feature) - {Feature.INSTRUMENTS, Feature.SYSTEMS}
    remedies: ClassVar = dict.fromkeys(
        (Feature.INSTRUMENTS, Feature.SYSTEMS), "they have no leverage, so use hc1 or --cluster"
    )
    convention = "squared residuals over 1-h"
    leverage_power = 1
    sums_scores = False
    needs_leverage = True


class HC3(HC2):
    name = "hc3"
    convention = "squared residuals over (1-h)^2"
    leverage_power = 2
