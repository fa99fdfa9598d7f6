"""Fitting a generalized linear model: its response, separated rows and likelihood."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from msgspec.structs import replace
lazy from scipy import special

from regress_cli.arrays import Array
from regress_cli.data.filters import FilteredSample, RowFilter
from regress_cli.data.sample import Block, BlockFunction
from regress_cli.data.singletons import drop_singletons
from regress_cli.errors import DataError, ModelError, format_list, quote_text
from regress_cli.inference.families import Family
from regress_cli.models.frame import FittedModel, ModelFrame
from regress_cli.models.irls import Irls, Separation, compute_prior_weights
lazy from regress_cli.models.bias_correction import correct_bias

_BINARY_VALUES = "0 or 1, true or false, or one of two labels"


def fit_likelihood(frame: ModelFrame, family: Family) -> FittedModel:
    """Rows that are predicted perfectly are dropped. Correia, Guimarães and Zylkin (2019)."""
    response, name = _get_response(frame)
    expected = _BINARY_VALUES if family.is_binary else "0 or more"

    def is_valid(block: Block) -> Array:
        y = response(block)
        return (y == 0) | (y == 1) if family.is_binary else y >= 0

    frame.data.filter_rows(
        frame.rows, [RowFilter("", f"{name} must be {expected}", is_valid, True)]
    )
    model = _maximize(frame, family)
    is_biased = family.is_binary and frame.formula.effects
    return correct_bias(model) if is_biased and "uncorrected" not in frame.options else model


def recode_labels(frame: ModelFrame) -> tuple[ModelFrame, tuple[str, ...]]:
    """Of a response's two labels in the rows used, the later becomes 1; and a note that says so."""
    (response, name), node = _get_response(frame), frame.formula.response
    assert node is not None
    is_binary = node.is_call("indicator")
    if not (labels := is_binary and frame.evaluator.compile_variable(node.children[0]).labels):
        return frame, ()
    keys = reduce(np.union1d, frame.sample.map_blocks(lambda block: np.unique(response(block))))
    text_by_key = dict(zip(labels.compute_sort_keys().tolist(), labels.text, strict=True))
    texts = [text_by_key[key] for key in keys.tolist()]
    if len(texts) == 1:
        raise ModelError(
            f"{name} is {quote_text(texts[0])} in every row, so there is nothing to predict"
        )
    if len(texts) > 2:
        raise DataError(
            f"{name} must be {_BINARY_VALUES}, but has {format_list(texts)}; keep two with "
            f'--where, or write a condition, as in {node.display_name} == "{texts[-1]}"'
        )
    design = replace(frame.design, response=lambda block: 1.0 * (response(block) == keys[1]))
    note = f"The response counts {quote_text(texts[1])} as 1, and {quote_text(texts[0])} as 0."
    return replace(frame, design=design), () if texts[1] in ("1", "True") else (note,)


def _get_response(frame: ModelFrame) -> tuple[BlockFunction, str]:
    assert frame.design.response is not None and frame.formula.response is not None
    return frame.design.response, quote_text(frame.formula.response.display_name)


def _get_offset(frame: ModelFrame) -> BlockFunction | None:
    node = frame.options.get("offset")
    return frame.evaluator.compile_numeric(node) if node else None


def _sum_rows(frame: ModelFrame, function: Callable[[Block], list[Array]]) -> list[float]:
    prior = compute_prior_weights(frame)
    parts = frame.sample.map_blocks(lambda b: (np.array(function(b)) * prior(b)).sum(axis=1))
    sums: list[float] = np.sum(list(parts), axis=0).tolist()
    return sums


def _maximize(frame: ModelFrame, family: Family) -> FittedModel:
    frame = replace(frame, rows=_drop_constant_levels(frame, family))
    response, name = _get_response(frame)
    total, mass = (
        _sum_rows(frame, lambda b: [response(b), np.ones(b.row_count)])
        if frame.sample.row_count
        else (0, 0)
    )
    if not total or (family.is_binary and total == mass):
        if frame.rows.dropped["separated"]:
            raise ModelError(
                f"complete separation: the regressors or effects predict {name} perfectly, so the "
                "likelihood has no maximum; remove the term that does"
            )
        raise ModelError(f"{name} is {total / mass:g} in every row, so there is nothing to predict")

    def start(block: Block) -> Array:
        return family.guess_predictor(response(block), total / mass)

    irls = Irls(frame, family, _get_offset(frame))
    if isinstance(outcome := irls.maximize(start), FittedModel):
        return outcome
    rows = frame.data.filter_rows(frame.rows, [RowFilter("separated", "", outcome.is_kept)])
    model = _maximize(replace(frame, rows=rows), family)
    absorbed = model.solution.problem.absorbed
    if model.solution.parameter_count < outcome.parameter_count or (
        absorbed and not absorbed.rank.is_exact
    ):
        return model
    # Separation always costs a parameter, so these rows were only extreme outliers.
    outcome = irls.maximize(start, detects_separation=False)
    assert not isinstance(outcome, Separation)
    return outcome


def _drop_constant_levels(frame: ModelFrame, family: Family) -> FilteredSample:
    """An effect separates a level whose outcomes are all 0, or all 1."""
    rows, response = frame.rows, _get_response(frame)[0]
    keys = [[node.key for node in term] for term in frame.formula.effects]
    while keys and rows.sample.row_count:
        y = response(rows.sample.read_all())
        is_kept = np.ones(len(y), bool)
        for codes, *_ in replace(frame, rows=rows).build_effects():
            sums = np.bincount(codes, y)
            is_varied = (sums > 0) & (sums < np.bincount(codes) if family.is_binary else True)
            is_kept &= is_varied.all() or is_varied[codes]
        if is_kept.all():
            break
        rows = frame.data.filter_rows(
            rows, [RowFilter("separated", "", partial(_slice_mask, is_kept))]
        )
    if rows.dropped["separated"]:
        locate_row = frame.data.dataset.locations.locate_row
        rows = drop_singletons(rows, keys, frame.weights.frequency, locate_row)
    return rows


def _slice_mask(mask: Array, block: Block) -> Array:
    return mask[block.span]


def compute_likelihood_statistics(model: FittedModel) -> dict[str, float]:
    """With McFadden's (1974) R-squared, against a constant and any offset."""
    frame, family, predictor = model.frame, model.family, model.linear_predictor
    response, offset = _get_response(frame)[0], _get_offset(frame)
    assert family is not None and predictor is not None

    def list_terms(block: Block) -> list[Array]:
        y, offsets = response(block), offset(block) if offset else np.zeros(block.row_count)
        terms = [family.compute_kernel(y, predictor(block)), y, np.exp(offsets), y * offsets]
        return (
            terms if family.is_binary else [*terms, special.xlogy(y, y) - y, special.gammaln(y + 1)]
        )

    kernel, total, exposure, offset_term, *count_terms = _sum_rows(frame, list_terms)
    saturated, constant = count_terms or (0, 0)
    null = total * np.log(total / exposure) + offset_term - constant
    null += (exposure - total) * np.log1p(-total / exposure) if family.is_binary else -total
    loglik = kernel - constant
    return {
        "loglik": loglik,
        "deviance": max(2 * (saturated - kernel), 0),
        "pseudo_r2": 1 - loglik / null,
    }
