"""The equations of saved results, and their designs on new rows."""

from collections.abc import Sequence

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from regress_cli.data.dataset import normalize_numeric_labels
from regress_cli.data.indexing import IndexedDataset
from regress_cli.data.sorting import SortKeys
from regress_cli.errors import DataError, ModelError, UsageError, format_list
from regress_cli.formula.design_matrix import Design, build_design
from regress_cli.formula.evaluator import Evaluator, has_stateful_transform
from regress_cli.formula.expression_parser import parse_expression
from regress_cli.formula.namespace import Namespace
from regress_cli.formula.nodes import Node
from regress_cli.formula.parser import Formula, parse_regressors
from regress_cli.formula.term_parser import TermParser, Wildcards
from regress_cli.models.spec import BoundSpec, bind_columns
from regress_cli.schema import DesignInfo, Equation, ResultRecord


class SavedEquation(Struct, frozen=True):
    """`group` holds the values of the --by columns in the rows that it applies to."""

    name: str
    group: tuple[str, ...]
    equation: Equation
    record: ResultRecord

    @property
    def rho(self) -> list[float]:
        return self.record.errors.rho if self.record.errors else []

    @property
    def supports_recursion(self) -> bool:
        """Whether the mean is linear in the regressors alone, as multi-step forecasts assume."""
        info = self.equation.design_info
        return not (info.family or info.effects)

    @property
    def response_source(self) -> str:
        """Older results have only the response's display name, which usually parses."""
        return self.equation.design_info.response or self.equation.response

    @property
    def innovation_variance(self) -> float | None:
        info, sigma = self.equation.design_info, self.equation.fit.get("sigma")
        if not self.rho:
            return info.error_variance
        if info.response or self.record.weights or sigma is None:
            return info.innovation_variance
        return sigma**2

    def parse_response(self, headers: Namespace) -> Node | None:
        """None if the new rows lack its columns, or if it needs a state that is not saved."""
        try:
            node = parse_expression(self.response_source, headers)
        except UsageError:
            return None
        return None if has_stateful_transform(node) or not node.get_keys() else node


def normalize_group(labels: dict[str, str]) -> tuple[str, ...]:
    return tuple(normalize_numeric_labels(pl.Series(list(labels.values()), dtype=pl.String)))


def list_equations(
    source_name: str, records: Sequence[ResultRecord]
) -> tuple[list[str], list[SavedEquation]]:
    """The --by columns and the equations. One of `sur --panel` applies to its own unit's rows."""
    by, saved = [], []
    for record in records:
        if record.effects and not (record.design_info and record.design_info.effects):
            raise ModelError(
                f"{source_name} absorbed {format_list(record.effects)}, whose effects are not "
                "saved; to predict, fit the model again with --save-effects"
            )
        for name, equation in record.get_equations().items():
            if cells := equation.design_info.cell_coefficients:
                equation = replace(equation, coefficients=cells)
            panel = equation.design_info.panel if record.equations else None
            labels = record.group | ({panel: name} if panel else {})
            by.append(list(labels))
            group = normalize_group(labels)
            saved.append(SavedEquation("" if panel else name, group, equation, record))
    if len({(each.name, each.group) for each in saved}) < len(saved) or by.count(by[0]) < len(by):
        raise UsageError(
            f"{source_name} holds several models of one response; save one to predict with"
        )
    return by[0], saved


def build_saved_design(
    source_name: str,
    data: IndexedDataset,
    formula: Formula,
    evaluator: Evaluator,
    equation: Equation,
) -> Design:
    info = equation.design_info
    try:
        design = build_design(formula, evaluator, info.levels)
        design.build_rows(data.dataset.get_sample(0, 1).read_all())
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DataError(
            f"{source_name} is damaged ({error!r}); fit the model and save it again"
        ) from None
    if (
        not {*equation.coefficients, *info.aliases} <= set(info.columns)
        or len(info.columns) != design.regressor_count
        or [(len(effect.levels), len(effect.names) - 1) for effect in info.effects]
        != [(len(t), len(s)) for t, s in zip(formula.effects, formula.effect_slopes, strict=True)]
        or any(len(weights) != len(equation.coefficients) for weights in info.aliases.values())
    ):
        raise DataError(f"{source_name} is damaged: its terms and coefficients do not match")
    return design


def bind_saved(
    by: list[str],
    saved: Sequence[SavedEquation],
    needs_time: bool,
    has_plot: bool,
    headers: Namespace,
) -> BoundSpec:
    """The saved regressors, and the responses in use, resolved against the new rows.

    Its `arguments` are the offsets, by source.
    """
    infos = {each.equation.design_info.formula: each.equation.design_info for each in saved}
    formulas = []
    for text, info in infos.items():
        formula = (
            TermParser(text, headers, 0, Wildcards()).parse_right_side(text)
            if info.effects
            else parse_regressors(text, headers)
        )
        # Categories of the fit are read as labels, even if the new values are all numbers.
        regressors = tuple(
            tuple(node.convert_to_labels() if node.source in info.levels else node for node in term)
            for term in formula.regressors
        )
        formulas.append(replace(formula, regressors=regressors, name=text))
    sources = filter(None, (each.equation.design_info.offset for each in saved))
    offsets = {source: parse_expression(source, headers) for source in dict.fromkeys(sources)}
    for source in (source for source, node in offsets.items() if has_stateful_transform(node)):
        raise ModelError(
            f"the offset {source} depends on the rows of the fit; store it as a column, and refit"
        )
    bound = BoundSpec(headers, tuple(formulas), SortKeys(bind_columns(by, headers)), None, offsets)
    responses = bind_responses(saved, bound, has_plot).values()
    bound = replace(bound, other_keys=tuple(key for node in responses for key in node.get_keys()))
    if not (bound.uses_lags or needs_time or responses):
        return bound
    panel = next(iter(bind_columns(info.panel, headers)), None)
    return replace(
        bound, sort_keys=SortKeys(bound.sort_keys.by, panel, bind_columns(info.time, headers))
    )


def _has_index(info: DesignInfo, headers: Namespace) -> bool:
    return all(map(headers.match_name, [*info.time, *filter(None, [info.panel])]))


def bind_responses(
    saved: Sequence[SavedEquation], bound: BoundSpec, has_plot: bool
) -> dict[str, Node]:
    """By source, the responses that a forecast or a plot needs. Others are not read."""
    headers, responses = bound.namespace, {}
    keys = [key for formula in bound.formulas for key in formula.get_keys()]
    names = {key.name for key in headers.expand_keys(keys)}
    for source, each in {each.response_source: each for each in saved}.items():
        if (node := each.parse_response(headers)) is None:
            continue
        is_used = any(key.name in names for key in node.get_keys())
        is_lagged = is_used and any(key.lag for key in headers.expand_keys(keys + node.get_keys()))
        is_ordered = _has_index(each.equation.design_info, headers)
        if is_ordered and (is_lagged or each.rho or has_plot):
            responses[source] = node
    return responses
