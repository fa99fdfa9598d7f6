"""The yes/no rows of a comparison for effects, whether absorbed or estimated as dummies."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct

from regress_cli.formula.lag_names import split_unbracketed
from regress_cli.output.document import Row
from regress_cli.schema import Equation, ResultRecord

_LEVEL = re.compile(r"(?P<factor>.+?)\[(?P<level>.*)\]")


class _Effect(Struct, frozen=True):
    """An intercept, or `slopes`, for each combination of the levels of `factors`."""

    factors: frozenset[str]
    slopes: frozenset[str] = frozenset()


def unwrap_factor(factor: str) -> str:
    """Returns `year` for `C(year, Sum)` or `i(year)`, and any other `factor` unchanged."""
    match = re.fullmatch(r"[Ci]\((.*)\)", factor)
    return next(split_unbracketed(match[1], ",")) if match else factor


def _parse_absorbed(name: str) -> _Effect:
    factors, _, slopes = name.removesuffix("]").partition("[")
    return _Effect(
        frozenset(map(unwrap_factor, split_unbracketed(factors, ":"))),
        frozenset(filter(None, split_unbracketed(slopes, ","))),
    )


def _parse_column(column: str, source: str) -> tuple[list[str], list[str]]:
    """Returns the categorical and the other variables of a column of the formula `source`."""
    factors, others = [], []
    for part in split_unbracketed(column, ":"):
        match = _LEVEL.fullmatch(part)
        factor = match["factor"] if match else ""
        # The columns of a spline or a polynomial also end in brackets.
        is_numbered = match and factor.endswith(")") and match["level"].isdigit()
        if match and (not is_numbered or factor.startswith("C(") or f"`{factor}`" in source):
            factors.append(unwrap_factor(factor))
        else:
            others.append(part)
    return factors, others


def _iter_dummies(equation: Equation) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields (column, categorical variables, other variables) for the columns of levels."""
    info = equation.design_info
    for column in [*equation.coefficients, *equation.omitted]:
        is_cohort_average = info.cell_coefficients and column not in info.cell_coefficients
        factors, others = _parse_column(column, info.formula)
        if factors and not is_cohort_average:
            yield column, factors, others


def _has_pooled_levels(equation: Equation, factor: str) -> bool:
    """Whether i() bins the levels of `factor`, or omits several as references."""
    pattern = rf"\bi\(`?{re.escape(factor)}`?, (ref=[^()]*)?(bin=|(?<=ref=)\[[^\]]*,)"
    return re.search(pattern, equation.design_info.formula) is not None


class _ColumnEffects:
    def __init__(self, model: ResultRecord, equation: Equation) -> None:
        self._equation = equation
        self._has_random_effects = model.errors is not None and model.errors.model == "random"
        self._absorbed = [_parse_absorbed(name) for name in model.effects]
        self.dummies = list(_iter_dummies(equation))
        # Fama-MacBeth estimates every term, the intercept included, in each period.
        time = equation.design_info.time if model.method == "fmb" else []
        self._estimated = {_Effect(frozenset(f + time), frozenset(o)) for _, f, o in self.dummies}
        if time and "Intercept" in equation.coefficients:
            self._absorbed.append(_Effect(frozenset(time)))

    def format_cell(self, effect: _Effect) -> str:
        """An interaction spans the effects of its factors, so `a:b` gives "yes" for `a`."""
        if any(effect.factors <= e.factors and effect.slopes <= e.slopes for e in self._absorbed):
            return "yes"
        required = [frozenset[str](), *(frozenset([slope]) for slope in effect.slopes)]
        if all(
            any(effect.factors <= e.factors and slopes == e.slopes for e in self._estimated)
            or (not slopes and any(effect.factors <= e.factors for e in self._absorbed))
            for slopes in required
        ):
            is_pooled = any(_has_pooled_levels(self._equation, name) for name in effect.factors)
            return "partial" if is_pooled else "yes"
        panel = _Effect(frozenset([self._equation.design_info.panel or ""]))
        return "random" if self._has_random_effects and effect == panel else "no"


def has_fixed_effects(model: ResultRecord, unit: str) -> bool:
    """Whether `model` has an intercept for each level of the variable `unit`."""
    columns = (_ColumnEffects(model, each) for each in model.get_equations().values())
    return all(column.format_cell(_Effect(frozenset([unit]))) == "yes" for column in columns)


def iter_effect_rows(
    columns: Sequence[tuple[ResultRecord, Equation]],
    shown_terms: Collection[str],
    get_label: Callable[[str], str],
) -> Iterator[Row]:
    """One row for each effect that a column absorbs, or has dummies for outside `shown_terms`."""
    names: dict[_Effect, str] = {}
    effects = [_ColumnEffects(model, equation) for model, equation in columns]
    for model, _ in columns:
        for name in model.effects:
            names.setdefault(_parse_absorbed(name), name)
    for column, factors, others in (dummy for each in effects for dummy in each.dummies):
        is_boolean = column.endswith(("True]", "False]"))
        if column not in shown_terms and not others and not is_boolean:
            names.setdefault(_Effect(frozenset(factors)), ":".join(factors))
    for effect, name in names.items():
        yield (f"{get_label(name)} effects", *(each.format_cell(effect) for each in effects))
