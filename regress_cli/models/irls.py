"""Maximum likelihood by iteratively reweighted least squares. Nelder and Wedderburn (1972)."""

from collections import deque
from collections.abc import Callable

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.data.sample import Block, BlockFunction, Sample
from regress_cli.errors import ModelError
from regress_cli.inference.families import Family
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.models.linear import fit_linear
from regress_cli.solvers.fixed_effects import absorb_effects
from regress_cli.solvers.least_squares import LeastSquaresFit
from regress_cli.solvers.problem import LeastSquaresProblem

_TOLERANCE = 1e-6  # of the last step in any row's predictor; the next would be about its square
_MAX_HALVINGS = 30
# A step certifies separation if it moves some rows towards their bound, and none the other way.
_MIN_OUTWARD_STEP, _MAX_INWARD_RATIO = 1e-2, 1e-8
# By this iteration the weights of separated rows are so small that rounding moves other rows.
_LATE_ITERATION, _LATE_INWARD_RATIO = 60, 1e-4


class Separation(Struct, frozen=True):
    """The likelihood has no maximum. `is_kept` is false for the rows that it fits perfectly."""

    is_kept: BlockFunction
    parameter_count: int


def compute_prior_weights(frame: ModelFrame) -> Callable[[Block], Array | float]:
    weights = frame.weights
    return lambda block: 1.0 if (total := weights.compute_total(block)) is None else total


def _store_values(sample: Sample, function: BlockFunction, width: int) -> BlockFunction:
    """`function`, of shape (width, n), evaluated once for all the rows."""
    values = np.empty((width, sample.row_count))

    def store_block(block: Block) -> None:
        values[:, block.span] = function(block)

    deque(sample.map_blocks(store_block, width), maxlen=0)
    return lambda block: values[:, block.span]


class Irls:
    """Predictors are functions of a block, so without effects nothing is held for each row."""

    def __init__(self, frame: ModelFrame, family: Family, offset: BlockFunction | None) -> None:
        self._frame, self._family, self._offset = frame, family, offset
        self._effects = frame.build_effects()

    def _linearize(
        self, predictor: BlockFunction, last: LeastSquaresFit | None, is_expected: bool = False
    ) -> LeastSquaresProblem:
        frame, family, offset = self._frame, self._family, self._offset
        design, precision, response = frame.design, frame.weights.precision, frame.design.response
        assert response is not None
        linearize = family.linearize_expected if is_expected else family.linearize

        def compute_working_values(block: Block) -> Array:
            eta = predictor(block)
            weights, residuals = linearize(response(block), eta)
            residuals += eta if offset is None else eta - offset(block)
            return np.array([weights * precision(block) if precision else weights, residuals])

        working: BlockFunction = compute_working_values
        if self._effects:
            working = _store_values(frame.sample, compute_working_values, 2)

        def build_rows(block: Block) -> Array:
            rows = design.build_rows(block)
            rows[-1] = block.memoize(working)[1]
            return rows

        weights = replace(frame.weights, precision=lambda block: block.memoize(working)[0])
        problem = LeastSquaresProblem(
            frame.sample, design.width, build_rows, weights, is_linearized=True
        )
        if not self._effects:
            return problem
        return absorb_effects(problem, self._effects, last.problem.absorbed if last else None)

    def _make_predictor(self, fit: LeastSquaresFit) -> BlockFunction:
        build_rows, offset, absorbed = (
            self._frame.design.build_rows,
            self._offset,
            fit.problem.absorbed,
        )
        coefficients = np.append(-fit.contrast[:-1], 0)
        compute_effects = absorbed.combine_fitted(fit.contrast) if absorbed else None

        def predict(block: Block) -> Array:
            eta: Array = coefficients @ block.memoize(build_rows)
            for part in filter(None, (compute_effects, offset)):
                eta += part(block)
            return eta

        if absorbed is None:
            return predict
        stored = _store_values(fit.problem.sample, predict, 1)
        return lambda block: stored(block)[0]

    def _measure_step(self, old: BlockFunction, new: BlockFunction) -> Array:
        """The log-likelihood's kernel at `new`; the largest relative, outward and inward step."""
        family, response, prior = (
            self._family,
            self._frame.design.response,
            compute_prior_weights(self._frame),
        )
        assert response is not None

        def measure_block(block: Block) -> list[float]:
            y, eta = response(block), new(block)
            step, kernel = eta - old(block), np.sum(family.compute_kernel(y, eta) * prior(block))
            outward, sizes = _orient_steps(family, y, step), np.abs(step)
            return [kernel, (sizes / (1 + np.abs(eta))).max(), outward.max(), -outward.min()]

        parts = np.array(
            list(self._frame.sample.map_blocks(measure_block, self._frame.design.width))
        )
        return np.append(parts[:, 0].sum(), parts[:, 1:].max(axis=0))

    def maximize(
        self,
        start: BlockFunction,
        coefficients: Array | None = None,
        detects_separation: bool = True,
    ) -> FittedModel | Separation:
        """From the predictor `start`. With `coefficients`, only the effects are estimated."""
        predictor, kernel, fit = start, -np.inf, None
        for iteration in range(limits.MAX_IRLS_ITERATIONS):
            model = fit_linear(self._frame, self._linearize(predictor, fit))
            fit = model.solution
            if coefficients is not None:
                fit = replace(fit, coefficients=coefficients)
            proposal = self._make_predictor(fit)
            new_kernel, change, outward, inward = self._measure_step(predictor, proposal).tolist()
            if change < _TOLERANCE:
                if not self._family.is_canonical:  # the covariance needs the expected information
                    model = fit_linear(self._frame, self._linearize(proposal, fit, True))
                    fit = replace(model.solution, coefficients=fit.coefficients)
                return replace(model, solution=fit, family=self._family, linear_predictor=proposal)
            ratio = _MAX_INWARD_RATIO if iteration < _LATE_ITERATION else _LATE_INWARD_RATIO
            is_certified = outward > _MIN_OUTWARD_STEP and inward <= ratio * outward
            if detects_separation and is_certified and kernel > -np.inf:
                is_kept = self._find_kept_rows(predictor, proposal, ratio**0.5 * outward)
                return Separation(is_kept, fit.parameter_count)
            full_step = proposal
            for power in range(1, _MAX_HALVINGS):
                if new_kernel >= kernel - 1e-10 * abs(kernel):
                    break
                proposal = _interpolate(predictor, full_step, 0.5**power)
                new_kernel = float(self._measure_step(predictor, proposal)[0])
            predictor, kernel = proposal, new_kernel
        raise ModelError(
            f"the likelihood did not converge in {limits.MAX_IRLS_ITERATIONS} iterations; some "
            "terms may nearly separate the outcomes, or have extreme values"
        )

    def _find_kept_rows(
        self, old: BlockFunction, new: BlockFunction, limit: float
    ) -> BlockFunction:
        family, response = self._family, self._frame.design.response
        assert response is not None
        return lambda b: _orient_steps(family, response(b), new(b) - old(b)) < limit


def _orient_steps(family: Family, y: Array, steps: Array) -> Array:
    """Positive towards a row's bound. A positive count has none, so any step there is negative."""
    if family.is_binary:
        return np.asarray(steps * (2 * y - 1))
    return -np.where(y == 0, steps, np.abs(steps))


def _interpolate(old: BlockFunction, new: BlockFunction, share: float) -> BlockFunction:
    return lambda block: (1 - share) * old(block) + share * new(block)
