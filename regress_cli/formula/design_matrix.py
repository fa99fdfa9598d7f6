"""The design matrix. patsy orders, codes and names its columns; this module computes them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import patsy
import patsy.builtins
from msgspec import Struct
from msgspec.structs import replace

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.data.sample import Block, BlockFunction, Sample
from regress_cli.errors import ModelError, UsageError, quote_text
from regress_cli.formula import terms
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.factors import (
    Factor,
    find_levels,
    format_absorb_hint,
    is_categorical,
    make_factor,
)
from regress_cli.formula.nodes import Node
from regress_cli.formula.parser import Formula
from regress_cli.formula.terms import Term
from regress_cli.formula.transforms import State
lazy from regress_cli.formula import cohorts, indicators

INTERCEPT = "Intercept"
_MAX_CACHED_DESIGNS = 32
_EMPTY_ENVIRONMENT = patsy.EvalEnvironment([{}])


class Subterm(Struct, frozen=True):
    """Columns that are products of factors, each categorical one coded by a matrix."""

    term: str
    names: tuple[str, ...]
    factors: tuple[Factor, ...]
    codings: tuple[Array | None, ...]  # columns by levels, plus a last level of NaN

    def fill_rows(self, values: Mapping[Factor, Array], out: Array) -> None:
        """Write the columns of this subterm to `out`, of shape (len(names), rows)."""
        product: Array | float = 1.0
        for index, (factor, coding) in enumerate(zip(self.factors, self.codings, strict=True)):
            if coding is not None and len(self.factors) == 1:
                coding.take(values[factor], axis=1, out=out, mode="wrap")
                return
            part = np.atleast_2d(values[factor]) if coding is None else coding[:, values[factor]]
            # The leftmost factor varies fastest, as in patsy's names.
            product = (part[:, None] * product).reshape(-1, out.shape[1]) if index else part
        out[...] = product

    def find_reference_columns(self) -> Array:
        """Whether each column is that of a named reference level, as an interaction can have."""
        mask, stride = np.zeros(len(self.names), bool), 1
        for factor, coding in zip(self.factors, self.codings, strict=True):
            width = factor.column_count if coding is None else len(coding)
            if factor.reference is not None and width == len(factor.levels or ()):
                mask |= np.arange(len(mask)) // stride % width == factor.reference
            stride *= width
        return mask


class Design(Struct, frozen=True, dict=True):
    """The layout of a design matrix, which is stored with one variable per array row.

    The order is: regressors, excluded instruments, a constant if needed, the response.
    """

    subterms: tuple[Subterm, ...]
    response: BlockFunction | None
    names: tuple[str, ...]  # of every row but the response
    regressor_count: int
    instrument_indices: tuple[int, ...] | None
    constant_index: int | None  # None when effects absorb it
    levels: dict[str, list[str]]
    transform_states: dict[str, State]
    empty_terms: tuple[str, ...]  # categories with one level, which give no column

    @property
    def regressor_names(self) -> tuple[str, ...]:
        return self.names[: self.regressor_count]

    @property
    def width(self) -> int:
        return len(self.names) + (self.response is not None)

    @property
    def has_intercept(self) -> bool:
        return self.constant_index is not None and self.constant_index < self.regressor_count

    @cached_property
    def reference_columns(self) -> list[int]:
        """The regressors to omit first if they are collinear."""
        mask = np.concatenate([subterm.find_reference_columns() for subterm in self.subterms])
        return list(np.flatnonzero(mask[: self.regressor_count]).tolist())

    def move_references_last(self, columns: Iterable[int]) -> list[int]:
        references = set(self.reference_columns)
        return sorted(columns, key=references.__contains__)

    def get_term_columns(self) -> dict[str, tuple[str, ...]]:
        groups: dict[str, tuple[str, ...]] = {}
        for subterm in self.subterms:
            groups[subterm.term] = groups.get(subterm.term, ()) + subterm.names
        return groups

    def get_factors(self) -> list[Factor]:
        return list(dict.fromkeys(f for subterm in self.subterms for f in subterm.factors))

    def build_rows(self, block: Block) -> Array:
        """Return the design matrix of `block`, of shape (width, rows)."""
        values = {factor: factor.evaluate(block) for factor in self.get_factors()}
        matrix = np.empty((self.width, block.row_count))
        row = 0
        for subterm in self.subterms:
            subterm.fill_rows(values, matrix[row : row + len(subterm.names)])
            row += len(subterm.names)
        if self.response is not None:
            matrix[-1] = self.response(block)
        return matrix


class _PatsyFactor:
    """Implements patsy's factor protocol, so that patsy needs neither the data nor `eval`."""

    origin = None

    def __init__(self, factor: Factor) -> None:
        self.factor = factor

    def name(self) -> str:
        return self.factor.node.display_name

    def memorize_passes_needed(self, state: object, environment: object) -> int:
        return 0

    def eval(self, state: object, data: object) -> Any:
        factor = self.factor
        if factor.levels is None:
            return np.zeros((1, factor.column_count))
        return patsy.builtins.C(factor.levels[:1], factor.contrast, factor.levels)


def _build_subterms(
    model_terms: Sequence[Term], intercept: bool, factors: Mapping[str, Factor]
) -> list[Subterm]:
    adapters = {source: _PatsyFactor(factor) for source, factor in factors.items()}
    if intercept and any(terms.format_term(term) == INTERCEPT for term in model_terms):
        raise UsageError(
            "the model has an Intercept of its own; write I(Intercept) for the column, or add 0 +"
        )
    patsy_terms = [patsy.INTERCEPT] if intercept else []
    patsy_terms += [patsy.Term([adapters[node.source] for node in term]) for term in model_terms]
    try:
        [info] = patsy.design_matrix_builders([patsy_terms], lambda: iter([{}]), _EMPTY_ENVIRONMENT)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        raise UsageError(f"cannot code the formula's terms: {error}") from None
    except AssertionError:  # patsy's only check that names are distinct
        raise UsageError("two terms of the formula have one name; rename a column") from None
    names = iter(info.column_names)
    return [
        Subterm(
            term.name(),
            _rename_indicators([next(names) for _ in range(subterm.num_columns)], subterm.factors),
            tuple(adapter.factor for adapter in subterm.factors),
            tuple(_get_coding(subterm, adapter) for adapter in subterm.factors),
        )
        for term, subterms in info.term_codings.items()
        for subterm in subterms
        if subterm.num_columns
    ]


def _rename_indicators(names: list[str], adapters: Sequence[_PatsyFactor]) -> tuple[str, ...]:
    """Replace the column indices that patsy gives i() and sunab() with their own names."""
    for adapter in adapters:
        if own := adapter.factor.column_names:
            pattern = re.compile(re.escape(adapter.name()) + r"(?:\[(\d+)\])?")
            parts = (pattern.split(name, maxsplit=1) for name in names)
            names = [prefix + own[int(index or 0)] + suffix for prefix, index, suffix in parts]
    return tuple(names)


def _find_factor_levels(node: Node, evaluator: Evaluator, sample: Sample) -> list[str]:
    if node.is_call("sunab"):
        return cohorts.find_cohort_levels(node, evaluator, sample)
    if node.is_call("i"):
        node = indicators.parse_indicator_call(node).build_category_node()
    return find_levels(node, evaluator, sample)


def _compile_factor(
    node: Node, evaluator: Evaluator, levels: list[str] | None, has_intercept: bool
) -> Factor:
    if node.is_call("sunab"):
        return cohorts.make_cohort_factor(node, evaluator, levels or [])
    if node.is_call("i"):
        return indicators.make_indicator_factor(node, evaluator, levels or [], has_intercept)
    return make_factor(node, evaluator, levels)


def _get_coding(subterm: Any, adapter: _PatsyFactor) -> Array | None:
    if adapter.factor.levels is None:
        return None
    matrix = subterm.contrast_matrices[adapter].matrix
    return np.ascontiguousarray(np.vstack([matrix, np.full(matrix.shape[1], np.nan)]).T)


def fit_design(formula: Formula, evaluator: Evaluator, sample: Sample) -> Design:
    """Return the design of `formula` with the category levels that occur in `sample`."""
    levels = {
        node.source: _find_factor_levels(node, evaluator, sample)
        for node in formula.get_factors()
        if is_categorical(node, evaluator)
    }
    for left, right in formula.nestings:
        if not any(node.source in levels for node in (*left, *right)):
            ratio = f"{terms.format_term(left)} / {terms.format_term(right)}"
            raise UsageError(
                f"in a formula / nests one term in another; to divide write I({ratio})"
            )
    # Responses to the same terms share a layout, as do --by groups with the same levels.
    right_side = replace(formula, text="", name="", response=None)
    key = (right_side, *((source, *names) for source, names in levels.items()))
    if (design := evaluator.design_cache.get(key)) is None:
        if len(evaluator.design_cache) >= _MAX_CACHED_DESIGNS:
            evaluator.design_cache.clear()
        design = evaluator.design_cache[key] = build_design(formula, evaluator, levels)
    return replace(design, response=_compile_response(formula, evaluator))


def _compile_response(formula: Formula, evaluator: Evaluator) -> BlockFunction | None:
    return evaluator.compile_numeric(formula.response) if formula.response else None


def build_design(formula: Formula, evaluator: Evaluator, levels: dict[str, list[str]]) -> Design:
    """Return the design of `formula` with the given `levels`, keyed by factor source."""
    # Absorbed effects span a constant, so categories are coded as with an intercept.
    intercept = formula.intercept or bool(formula.effects)
    factors = {
        node.source: _compile_factor(node, evaluator, levels.get(node.source), intercept)
        for node in formula.get_factors()
    }
    _validate_width(formula, factors)
    skip_count = 1 if formula.effects else 0
    subterms = _build_subterms(formula.regressors, intercept, factors)[skip_count:]
    names = [name for subterm in subterms for name in subterm.names]
    regressor_count, instrument_indices = len(names), None
    if formula.instruments:
        endogenous = {terms.get_term_key(term) for term in formula.instrumented}
        exogenous = [t for t in formula.regressors if terms.get_term_key(t) not in endogenous]
        instrument_terms = terms.TermSet.from_terms([*exogenous, *formula.instruments]).terms
        instrument_subterms = _build_subterms(instrument_terms, intercept, factors)[skip_count:]
        subterms += [s for s in instrument_subterms if not set(s.names) <= set(names)]
        names = [name for subterm in subterms for name in subterm.names]
        instrument_names = {name for subterm in instrument_subterms for name in subterm.names}
        instrument_indices = tuple(sorted(map(names.index, instrument_names)))
    if formula.has_indicator_terms and len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise UsageError(f"two terms give the column {quote_text(repeated)}; remove one of them")
    constant_index = None if formula.effects else 0 if intercept else len(names)
    if not intercept:  # to tell whether the regressors add up to a constant
        subterms.append(Subterm("", ("",), (), ()))
        names.append("")
    if not regressor_count:
        raise ModelError(f"{quote_text(formula.text)} has no regressor that varies")
    response = _compile_response(formula, evaluator)
    identities = {part.identity for node in formula.get_factors() for part in node.walk()}
    states = {key: state for key, state in evaluator.transform_states.items() if key in identities}
    coded = {subterm.term for subterm in subterms}
    uncoded = (name for name in map(terms.format_term, formula.regressors) if name not in coded)
    empty = tuple(uncoded) if any(len(labels) == 1 for labels in levels.values()) else ()
    layout = (tuple(names), regressor_count, instrument_indices, constant_index)
    return Design(tuple(subterms), response, *layout, levels, states, empty)


def _validate_width(formula: Formula, factors: Mapping[str, Factor]) -> None:
    """Check a lower bound on the column count before patsy allocates any matrix."""

    def count_columns(factor: Factor, dropped_levels: int = 1) -> int:
        return len(factor.levels) - dropped_levels if factor.levels else factor.column_count

    all_terms = (*formula.regressors, *formula.instruments)
    term_factors = [[factors[node.source] for node in term] for term in all_terms]
    min_total = sum(prod(map(count_columns, term)) for term in term_factors)
    columns = max([min_total, *(prod(count_columns(f, 0) for f in term) for term in term_factors)])
    if columns > limits.MAX_DESIGN_COLUMNS:
        largest = max(factors.values(), key=count_columns).node
        raise ModelError(
            f"the design would have {columns:,} columns or more, and the limit is "
            f"{limits.MAX_DESIGN_COLUMNS:,}; {quote_text(largest.display_name)} is the largest "
            f"factor: {format_absorb_hint(largest)}"
        )
