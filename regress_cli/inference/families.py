"""The families of generalized linear models. McCullagh and Nelder (1989). All are elementwise."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
lazy from scipy import special

from regress_cli.arrays import Array

_MIN_WEIGHT = 1e-100  # so that a row fitted almost perfectly keeps a finite working response
# The margins (2y - 1) eta beyond which a row's score is under 1e-10.
_LOGIT_TAIL, _PROBIT_TAIL = 23.1, 6.7


class Family(ABC):
    """`eta` is the linear predictor, and `y` the response."""

    is_binary: ClassVar[bool] = True
    is_canonical: ClassVar[bool] = True  # whether the observed information is the expected one
    latent_variance: ClassVar[float] = 1.0  # of the error whose sign decides a binary response

    @abstractmethod
    def compute_mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def compute_slope(self, eta: Array) -> Array:
        """d mean / d eta."""

    @abstractmethod
    def linearize(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The weights and the working residuals of a Newton step."""

    def linearize_expected(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """As `linearize`, with the expected information for weights."""
        return self.linearize(y, eta)

    @abstractmethod
    def compute_kernel(self, y: Array, eta: Array) -> Array:
        """The part of the log-likelihood that depends on `eta`."""

    def guess_predictor(self, y: Array, mean: float) -> Array:
        return np.asarray(2 * y - 1)

    def compute_curvature(self, eta: Array) -> Array:
        """The second derivative of the mean over the first."""
        return np.ones(len(eta))

    def compute_score_curvature(self, eta: Array) -> Array:
        """d log H / d eta, where a row's score is H (y - mean)."""
        return np.zeros(len(eta))


def _extend_tail(weights: Array, residuals: Array, excess: Array) -> tuple[Array, Array]:
    """Continue the scores as an inverse square, from a tail margin to `excess` beyond it.

    Newton's steps in the true tail do not grow, so the effect of a level whose outcomes are far
    apart would take hundreds of them. The scores there are too small to move a coefficient.
    """
    stretch: Array = 1 + excess.clip(min=0) / (2 * np.abs(residuals))
    return weights / stretch**3, residuals * stretch


class Logit(Family):
    latent_variance = math.pi**2 / 3

    def compute_mean(self, eta: Array) -> Array:
        return np.asarray(special.expit(eta))

    def compute_slope(self, eta: Array) -> Array:
        return np.asarray(self.compute_mean(eta) * self.compute_mean(-eta))

    def linearize(self, y: Array, eta: Array) -> tuple[Array, Array]:
        signs: Array = 2 * y - 1
        margins: Array = signs * eta
        odds: Array = np.exp(-margins.clip(-_LOGIT_TAIL, _LOGIT_TAIL))  # against the outcome
        inverse: Array = 1 + odds
        weights, residuals = odds / (inverse * inverse), signs * inverse
        if margins.max() <= _LOGIT_TAIL:
            return weights, residuals
        return _extend_tail(weights, residuals, margins - _LOGIT_TAIL)

    def compute_kernel(self, y: Array, eta: Array) -> Array:
        margins: Array = (2 * y - 1) * eta
        # This is only summed, so log1p's relative accuracy is not worth its time.
        odds: Array = np.exp(-np.abs(margins))
        return np.asarray(margins.clip(max=0) - np.log(1 + odds))

    def compute_curvature(self, eta: Array) -> Array:
        return 1 - 2 * self.compute_mean(eta)


def _compute_probit_scores(margins: Array) -> Array:
    """The inverse Mills ratio, which is the derivative of a row's log-likelihood."""
    scaled_tails: Array = special.erfcx(-margins / math.sqrt(2))
    return np.asarray(math.sqrt(2 / math.pi) / scaled_tails)


class Probit(Family):
    is_canonical = False

    def compute_mean(self, eta: Array) -> Array:
        return np.asarray(special.ndtr(eta))

    def compute_slope(self, eta: Array) -> Array:
        return np.asarray(np.exp(-eta * eta / 2) / math.sqrt(2 * math.pi))

    def linearize(self, y: Array, eta: Array) -> tuple[Array, Array]:
        signs: Array = 2 * y - 1
        margins: Array = signs * eta
        clipped = margins.clip(max=_PROBIT_TAIL)
        scores = _compute_probit_scores(clipped)
        ratios: Array = scores + clipped
        return _extend_tail(scores * ratios, signs / ratios, margins - _PROBIT_TAIL)

    def linearize_expected(self, y: Array, eta: Array) -> tuple[Array, Array]:
        observed, residuals = self.linearize(y, eta)
        margins: Array = (2 * y - 1) * eta
        clipped = margins.clip(-_PROBIT_TAIL, _PROBIT_TAIL)
        weights: Array = _compute_probit_scores(clipped) * _compute_probit_scores(-clipped)
        weights = np.where(margins > _PROBIT_TAIL, observed, weights)
        return weights, residuals * observed / weights

    def compute_kernel(self, y: Array, eta: Array) -> Array:
        return np.asarray(special.log_ndtr((2 * y - 1) * eta))

    def compute_curvature(self, eta: Array) -> Array:
        return -eta

    def compute_score_curvature(self, eta: Array) -> Array:
        return np.asarray(_compute_probit_scores(-eta) - _compute_probit_scores(eta) - eta)


class Poisson(Family):
    is_binary = False

    def compute_mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta))

    def compute_slope(self, eta: Array) -> Array:
        return self.compute_mean(eta)

    def linearize(self, y: Array, eta: Array) -> tuple[Array, Array]:
        means = self.compute_mean(eta).clip(min=_MIN_WEIGHT)
        return means, y / means - 1

    def compute_kernel(self, y: Array, eta: Array) -> Array:
        return np.asarray(y * eta - self.compute_mean(eta))

    def guess_predictor(self, y: Array, mean: float) -> Array:
        return np.asarray(np.log((y + mean) / 2))


FAMILIES: dict[str, Family] = {"logit": Logit(), "probit": Probit(), "poisson": Poisson()}
