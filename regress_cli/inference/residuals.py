"""The second pass over the rows, which gives the covariance and the residuals' moments."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.arrays import Array
from regress_cli.covariance.classical import Classical, compute_effective_size, describe_classical
from regress_cli.covariance.sandwich import (
    CoefficientCovariance,
    build_sandwich,
    create_covariance_estimator,
)
from regress_cli.covariance.scores import Basis, CovarianceSpec, DegreesOfFreedom, Effect, Scores
from regress_cli.data.sample import UNIT, Block
from regress_cli.errors import ModelError, format_count
from regress_cli.inference.moments import Moments, compute_moments, compute_residual_scale
from regress_cli.solvers.fixed_effects import build_effect_basis
from regress_cli.solvers.least_squares import LeastSquaresFit


class ResidualSummary(Struct, frozen=True):
    """`rss` is zero for a fit that is exact to rounding."""

    covariance: CoefficientCovariance
    rss: float
    variance: float
    moments: Moments


def compute_scores(fit: LeastSquaresFit, block: Block, rows: Array, residuals: Array) -> Scores:
    """`rows` (w, n) and `residuals` (n,) are weighted and whitened. `rows` may be sparse."""
    problem, to_instruments = fit.problem, fit.instrument_projection
    weights, absorbed = problem.weights, problem.absorbed

    def compute_raw_regressors() -> Array:
        source = absorbed and replace(problem, raw_rows=absorbed.source_rows)
        raw_rows = source.compute_rows(block) if source else rows
        return np.asarray(fit.bread.T @ raw_rows[fit.kept_indices])

    def compute_instruments() -> tuple[Array, Array]:
        assert to_instruments is not None
        return to_instruments.T @ rows, fit.bread.T @ rows[fit.kept_indices]

    return Scores(
        block,
        fit.projection.T @ rows,
        residuals,
        weights.frequency(block) if weights.frequency else None,
        weights.decay(block) if weights.decay else None,
        (absorbed and absorbed.leverage) or (lambda block: math.nan if absorbed else 0.0),
        lambda: replace(weights, frequency=None).compute_total(block),
        compute_raw_regressors,
        None if to_instruments is None else compute_instruments,
    )


class FitScores(Struct, frozen=True):
    """The ScoreSource of a fit."""

    fit: LeastSquaresFit

    @property
    def bread(self) -> Array:
        return self.fit.bread

    @property
    def is_least_squares(self) -> bool:
        return not (self.has_instruments or self.fit.problem.is_linearized)

    @property
    def has_regressors(self) -> bool:
        return len(self.fit.bread) == len(self.fit.kept_indices)

    @property
    def has_instruments(self) -> bool:
        return self.fit.instrument_indices is not None

    @property
    def is_weighted(self) -> bool:
        return bool(self.fit.problem.weights.precision or self.fit.problem.weights.decay)

    def map_scores[Value](self, function: Callable[[Scores], Value]) -> Iterator[Value]:
        fit = self.fit

        def apply_function(block: Block) -> Value:
            rows = fit.compute_compact_rows(block)
            return function(compute_scores(fit, block, rows, fit.compute_residuals(rows)))

        return fit.problem.sample.map_blocks(apply_function, fit.problem.width)

    def build_effect_basis(self, effects: list[Effect], absorbed: list[Effect]) -> Basis:
        return build_effect_basis(self.fit.problem, effects, absorbed)

    def count_nested_parameters(self, nested: list[Effect]) -> int:
        absorbed = self.fit.problem.absorbed
        return absorbed.count_nested_parameters(nested) if absorbed and nested else 0


def compute_effective_nobs(fit: LeastSquaresFit) -> float:
    factor = fit.r_factor
    has_decay = fit.problem.weights.decay is not None
    return compute_effective_size(factor.mass, factor.squared_mass) if has_decay else factor.nobs


def count_degrees_of_freedom(fit: LeastSquaresFit) -> DegreesOfFreedom:
    problem, nobs = fit.problem, fit.r_factor.nobs
    if fit.df_resid < 1:
        raise ModelError(
            f"too few rows: {format_count(nobs, 'observation')} for "
            f"{format_count(fit.parameter_count, 'parameter')}; use more rows or fewer terms"
        )
    degrees = DegreesOfFreedom(nobs, fit.parameter_count, fit.df_resid, problem.sample)
    if problem.weights.decay:
        degrees = replace(degrees, df=compute_effective_nobs(fit) - 1, mass=fit.r_factor.mass)
    effects = problem.absorbed.effects if problem.absorbed else ()
    return replace(degrees, effects=effects, source=FitScores(fit))


def compute_covariance(fit: LeastSquaresFit, spec: CovarianceSpec) -> ResidualSummary:
    problem, degrees, size = fit.problem, count_degrees_of_freedom(fit), fit.bread.shape[1]
    weights, estimator = problem.weights, create_covariance_estimator(spec, degrees, size)
    if estimator.needs_leverage and problem.absorbed and not problem.absorbed.leverage:
        raise ModelError(
            f"{spec.name} errors here need each row's leverage, which is past the limit of size "
            "for these effects; use --cov hc1 or --cluster"
        )
    classical = estimator if isinstance(estimator, Classical) else Classical({}, degrees, size)
    accumulators = [each for each in dict.fromkeys([estimator, classical]) if each.needs_scores]
    scale = compute_residual_scale(fit.compute_rss(), degrees.nobs)

    def summarize_block(block: Block) -> tuple[Moments, list[Any]]:
        rows = fit.compute_compact_rows(block)
        residuals, units = fit.compute_residuals(rows), block[UNIT] if UNIT in block else None
        mass, has_decay = weights.compute_mass(block), weights.decay is not None
        scores = compute_scores(fit, block, rows, residuals) if accumulators else None
        moments = compute_moments(residuals, scale, mass, units, has_decay)
        return moments, [each.summarize_block(scores) for each in accumulators if scores]

    def add_summaries(summary: tuple[Moments, list[Any]]) -> Moments:
        for accumulator, block_summary in zip(accumulators, summary[1], strict=True):
            accumulator.add_summary(block_summary)
        return summary[0]

    width = problem.width if accumulators or fit.is_refined else problem.compact_width
    summaries = problem.sample.map_blocks(summarize_block, width)
    moments = reduce(Moments.append_block, map(add_summaries, summaries))
    rss = 0.0 if math.sqrt(moments.rss) <= fit.residual_tolerance else moments.rss
    meat = estimator.compute_meat(rss)
    variance = (meat if estimator is classical else classical.compute_meat(rss)).variance
    assert variance is not None
    if estimator is classical:
        transformation = "whitened" if problem.whitened_rows else weights.precision and "weighted"
        meat = replace(
            meat, description=describe_classical(bool(weights.decay), transformation or "")
        )
    score_scale = math.sqrt(rss / fit.r_factor.mass)
    covariance = build_sandwich(spec.name, fit.bread, meat, score_scale, fit.basis_errors)
    if not rss:
        covariance.root[:] = np.nan
    return ResidualSummary(covariance, rss, variance, moments)
