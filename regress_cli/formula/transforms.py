"""Stateful transforms: centering, scaling and splines.

Their state is plain JSON, so that a saved result can apply them to new data.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import patsy

from regress_cli import limits
from regress_cli.arrays import Array, compute_run_lengths, find_run_starts
from regress_cli.data.sample import WINDOW, Block, BlockFunction, Sample
from regress_cli.errors import ModelError, UsageError
from regress_cli.formula.functions import SCALINGS
from regress_cli.formula.nodes import Node, bind_arguments, evaluate_constant

type State = dict[str, Any]

_BOUNDS = ("lower_bound", "upper_bound")
_PARAMETERS = {
    "center": (),
    "standardize": ("center", "rescale", "ddof"),
    "scale": ("center", "rescale", "ddof"),
    "bs": ("df", "knots", "degree", "include_intercept", *_BOUNDS),
    "cr": ("df", "knots", *_BOUNDS, "constraints"),
    "cc": ("df", "knots", *_BOUNDS, "constraints"),
}


def _get_options(call: Node) -> State:
    arguments = bind_arguments(call, "x", *_PARAMETERS[call.value])
    return {name: evaluate_constant(node) for name, node in arguments.items() if name != "x"}


def fit_transform(
    call: Node, values: BlockFunction, sample: Sample, frequency: BlockFunction | None
) -> State:
    """Estimate the state of `call` from `sample`, with each row repeated `frequency` times."""
    options = _get_options(call)
    counts = frequency or (lambda block: np.ones(block.row_count))
    total_count = math.fsum(sample.map_blocks(lambda block: counts(block).sum()))

    def compute_sample_mean(function: Callable[[Array], Array]) -> Array:
        sums = sample.map_blocks(
            lambda block: (function(values(block)) * counts(block)).sum(axis=-1)
        )
        return np.asarray(np.sum(list(sums), axis=0) / total_count)

    constant_message = f"{call.display_name} does not exist: the variable is constant; remove it"
    try:
        if call.value in SCALINGS:
            state = _fit_scaling(call, options, compute_sample_mean, total_count)
            if np.isinf(state["scale"]):
                raise ModelError(constant_message)
            return {name: float(value) for name, value in state.items()}
        pairs = sample.map_blocks(lambda block: np.array([values(block), counts(block)]))
        state = _fit_spline(call.value, options, *np.hstack(list(pairs)))
        if not state["lower_bound"] < state["upper_bound"]:
            raise ModelError(constant_message)
        apply_transform(call.value, state, np.empty(0))  # patsy checks the knots here
        if options.get("constraints"):
            means = compute_sample_mean(partial(apply_transform, call.value, state))
            state["constraints"] = [means.tolist()]
        return state
    except (ValueError, TypeError, np.linalg.LinAlgError) as error:
        raise UsageError(f"{call.display_name}: {error}") from None


def apply_transform(function: str, state: State, values: Array) -> Array:
    """Transform `values`, of shape (rows,).

    A spline returns patsy's basis, of shape (functions, rows), with NaN outside its bounds.
    """
    if function in SCALINGS:
        return np.asarray((values - state["mean"]) / state["scale"])
    low, high = (state[bound] for bound in _BOUNDS)
    is_in_bounds = (values >= low) & (values <= high)
    spline = getattr(patsy, function)
    basis = np.array(spline(np.append(np.where(is_in_bounds, values, low), low), **state)).T[:, :-1]
    basis[:, ~is_in_bounds] = np.nan
    return basis


def make_window_fitter(
    call: Node, values: BlockFunction, frequency: BlockFunction | None
) -> Callable[[Block], State]:
    """Return a function that fits a scaling in each window; its state has shape (rows,)."""
    options = _get_options(call)
    if not isinstance(options.get("ddof", 0), int | float):
        raise UsageError(f"{call.display_name}: ddof is a number")

    def fit_state(block: Block) -> State:
        starts = find_run_starts(block[WINDOW]) if WINDOW in block else np.zeros(1, int)
        lengths, data = compute_run_lengths(starts, block.row_count), values(block)
        counts = frequency(block) if frequency else np.ones(block.row_count)
        total_counts = np.repeat(np.add.reduceat(counts, starts), lengths)

        def compute_mean(function: Callable[[Array], Array]) -> Array:
            terms = function(data)
            origins = np.repeat(terms[starts], lengths)  # so that a constant is exactly its mean
            sums = np.add.reduceat((terms - origins) * counts, starts)
            return np.asarray(origins + np.repeat(sums, lengths) / total_counts)

        return _fit_scaling(call, options, compute_mean, total_counts)

    return fit_state


def validate_fixed_spline(call: Node) -> None:
    """Reject a spline whose basis depends on the data, which would leak rows into windows."""
    options = _get_options(call)
    if options.get("constraints") or any(options.get(n) is None for n in ("knots", *_BOUNDS)):
        raise UsageError(
            f"{call.display_name} would take its knots or bounds from rows later than a window; "
            "give knots, lower_bound and upper_bound, and no constraints"
        )


def _fit_scaling(
    call: Node,
    options: State,
    compute_mean: Callable[[Callable[[Array], Array]], Array],
    total_count: Array | float,
) -> State:
    """The scale of a constant variable is infinite, which makes its column zero."""
    mean, scale = compute_mean(lambda values: values), np.ones(())
    if call.value != "center" and options.get("rescale", True):
        variance = compute_mean(lambda values: np.square(values - mean))
        df = np.maximum(total_count - options.get("ddof", 0), 1)
        scale = np.sqrt(variance * total_count / df)
        scale = np.where(scale > 1e-15 * np.abs(mean), scale, np.inf)
    return {"mean": mean if options.get("center", True) else 0.0, "scale": scale}


def _fit_spline(function: str, options: State, values: Array, counts: Array) -> State:
    """Compute explicit knots and bounds by patsy's rules."""
    options = {name: value for name, value in options.items() if value is not None}
    state = {"lower_bound": float(values.min()), "upper_bound": float(values.max()), **options}
    df, constraints = state.pop("df", None), state.pop("constraints", None)
    low, high = (state[bound] for bound in _BOUNDS)
    if constraints not in (None, "center"):
        raise ValueError("constraints can only be 'center'")
    if (df is None) == ("knots" not in state):
        raise ValueError("give either df or knots, as in df=4")
    if max(df or 0, state.get("degree", 3)) > limits.MAX_DESIGN_COLUMNS // 10:
        raise ValueError(f"df and degree are limited to {limits.MAX_DESIGN_COLUMNS // 10}")
    if values.min() < low or values.max() > high:
        raise ValueError("some values lie outside the bounds; widen them, or use --where")
    if not all(low <= knot <= high for knot in state.get("knots", ())):
        raise ModelError(f"{function}: the rows in use span {low:g} to {high:g}; put knots within")
    if df is not None:
        if function == "bs":
            knot_count = df - state.get("degree", 3) - bool(state.get("include_intercept"))
        else:
            knot_count = df - 2 + bool(constraints) + (function == "cc")
            values = np.unique(values)
            counts = np.ones(len(values))
        if knot_count < 0:
            raise ValueError(f"df must be at least {df - knot_count}")
        probabilities = np.linspace(0, 1, knot_count + 2)[1:-1]
        state["knots"] = _compute_quantiles(values, counts, probabilities).tolist()
    return state


def _compute_quantiles(values: Array, counts: Array, probabilities: Array) -> Array:
    """numpy's default quantiles of the values, each repeated `counts` times."""
    order = np.argsort(values)
    cumulative_counts = np.cumsum(counts[order])
    ranks = probabilities * (cumulative_counts[-1] - 1)
    below, above = (
        values[order[np.searchsorted(cumulative_counts, rank, side="right")]]
        for rank in (np.floor(ranks), np.ceil(ranks))
    )
    return np.asarray(below + ranks % 1 * (above - below))
