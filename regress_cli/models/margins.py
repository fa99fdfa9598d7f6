"""Average marginal effects, with their gradients (Wooldridge, 2010, sections 2.2.5 and 15.6)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.data.sample import Block
from regress_cli.errors import ModelError, quote_text
from regress_cli.formula.counterfactual import Counterfactual, find_references
from regress_cli.formula.factors import find_levels, match_level
from regress_cli.formula.indicators import format_level, parse_indicator_call
from regress_cli.formula.nodes import Node
from regress_cli.inference.delta_method import Linearization
from regress_cli.models.frame import FittedModel, ModelFrame

_ALIAS_TOLERANCE = 1e-7


class Margin(NamedTuple):
    """The slope in `variable` at `scenario`; or the difference from `baseline`, if given."""

    label: str
    variable: str
    scenario: Counterfactual
    baseline: Counterfactual | None = None


class Predictor(Struct, frozen=True):
    """An equation's prediction, as a function of its `coefficients` (k,)."""

    frame: ModelFrame
    coefficients: Array
    kept_indices: Array  # (k,), among the regressors
    aliases: Mapping[str, list[float]] = {}  # of omitted columns, in terms of the kept ones
    nonlinear_model: FittedModel | None = None

    @np.errstate(all="ignore")
    def average_margins(self, margins: Sequence[Margin]) -> list[Linearization | None]:
        """The weighted means over the sample of one variable's `margins`, which share a baseline.

        A mean is None if it depends on an omitted coefficient.
        """
        frame, first = self.frame, margins[0]
        is_linear_difference = first.baseline is not None and self.nonlinear_model is None
        is_constant = is_linear_difference and first.scenario.has_constant_terms(first.variable)
        sample = frame.sample.slice_rows(0, 1) if is_constant else frame.sample
        cell_count = len(margins) * sample.row_count * frame.design.regressor_count
        if len(margins) > 1 and cell_count > limits.MAX_MARGIN_CELLS:
            raise ModelError(
                f"--margins {first.variable}: levels x rows x coefficients is {cell_count:,}, over "
                f"the limit of {limits.MAX_MARGIN_CELLS:,}; merge levels, or use fewer rows"
            )

        def sum_block(block: Block) -> Array:
            weights = None if is_constant else frame.weights.compute_total(block)
            weights = np.ones(block.row_count) if weights is None else weights
            parts = self._iter_sums(margins, block, weights)
            return np.array([np.hstack([weights.sum(), *each]) for each in parts])

        sums = np.asarray(sum(sample.map_blocks(sum_block, 4 * frame.design.width)))
        results: list[Linearization | None] = []
        for margin, means in zip(margins, sums[:, 1:] / sums[:, :1], strict=True):
            if not np.isfinite(means).all():
                raise ModelError(
                    f"the margin of {quote_text(margin.label)} is undefined in some rows: a term "
                    "has no finite derivative there, or an --at value is outside its domain or "
                    "levels"
                )
            value, gradient, contrasts = np.split(means, [1, 1 + len(self.coefficients)])
            is_estimable = self._is_estimable(contrasts.reshape(-1, frame.design.regressor_count))
            results.append((float(value[0]), gradient) if is_estimable else None)
        return results

    def _iter_sums(
        self, margins: Sequence[Margin], block: Block, weights: Array
    ) -> Iterator[list[Array]]:
        """Weighted sums of each margin, its gradient (k,), and the changes in the regressors."""
        baseline, model, kept = margins[0].baseline, self.nonlinear_model, self.kept_indices
        base_rows = (baseline or margins[0].scenario).build_rows(block)
        coefficients = np.zeros(len(base_rows))
        coefficients[kept] = self.coefficients

        def compute_change(margin: Margin) -> Array:
            if baseline is None:
                return margin.scenario.build_slopes(block, margin.variable)
            rows = margin.scenario.build_rows(block)
            rows -= base_rows
            return rows

        if model is None:
            for total in (compute_change(margin) @ weights for margin in margins):
                yield [coefficients @ total, total[kept], total]
            return
        family, problem = model.family, model.solution.problem
        assert family is not None
        assert model.linear_predictor is not None
        observed = self.frame.design.build_rows(block)[: len(base_rows)]
        shift = base_rows - observed
        eta = model.linear_predictor(block) + coefficients @ shift
        # Absorbed effects move with the coefficients, which demeans the predictor's gradient.
        fitted_rows = problem.raw_rows(block) if problem.absorbed else observed
        eta_gradient, shift_total = fitted_rows[kept] + shift[kept], shift @ weights
        slope, mean = family.compute_slope(eta), family.compute_mean(eta)
        for change in map(compute_change, margins):
            effect = coefficients @ change
            if baseline is None:
                values, new_slope = slope * effect, slope
                slope_change = values * family.compute_curvature(eta)
            else:
                values = family.compute_mean(eta + effect) - mean
                new_slope = family.compute_slope(eta + effect)
                slope_change = new_slope - slope
            direct = change @ (new_slope * weights)
            gradient = direct[kept] + eta_gradient @ (slope_change * weights)
            yield [values @ weights, gradient, change @ weights, shift_total]

    def _is_estimable(self, contrasts: Array) -> bool:
        """Whether `contrasts` (q, regressor_count) obey the relations of the omitted columns."""
        names, kept = self.frame.design.regressor_names, contrasts[:, self.kept_indices]
        for index in np.setdiff1d(np.arange(len(names)), self.kept_indices):
            terms = kept * self.aliases.get(names[index], 0.0)
            gaps = np.abs(contrasts[:, index] - terms.sum(axis=1))
            if (gaps > _ALIAS_TOLERANCE * np.abs(terms).sum(axis=1)).any():
                return False
        return True


def iter_margins(frame: ModelFrame, name: str, settings: Mapping[str, str]) -> Iterator[Margin]:
    """The slope of a number, or the difference from the baseline for each level of a category."""
    design, evaluator = frame.design, frame.evaluator
    if not (levels := _find_category_levels(frame, name)):
        yield Margin(name, name, Counterfactual(design, evaluator, settings))
        return
    baseline, *others = (Counterfactual(design, evaluator, {**settings, name: v}) for v in levels)
    for level, scenario in zip(levels[1:], others, strict=True):
        yield Margin(f"{name}[T.{level}]", name, scenario, baseline)


def _find_category_levels(frame: ModelFrame, name: str) -> list[str]:
    """The levels of `name`, with the baseline first; [] if it is a number."""
    references: list[Node] = []
    for factor in frame.design.get_factors():
        own = find_references(factor.node, name)
        operand = factor.node.children[0] if factor.node.is_call("C") else factor.node
        if factor.levels and operand in own:
            baseline = factor.levels[factor.reference or 0]
            return [baseline, *(level for level in factor.levels if level != baseline)]
        if factor.node.is_call("i") and parse_indicator_call(factor.node).category in own:
            levels = frame.design.levels[factor.node.source]
            named = parse_indicator_call(factor.node).references
            baseline = (match_level(named[0], levels) if named else None) or levels[0]
            return list(map(format_level, dict.fromkeys([baseline, *levels])))
        references += own
    for node in references:  # such as g in I(g == "a")
        variable = frame.evaluator.compile_variable(node)
        if variable.kind == "boolean" or (variable.labels and variable.labels.numbers is None):
            return find_levels(node, frame.evaluator, frame.sample)
    return []
