"""The validator's rules for windows. Each function yields error messages."""

from collections.abc import Iterator

from regress_cli.api.request import Request
from regress_cli.declarations import format_flag
from regress_cli.formula.evaluator import has_stateful_transform
from regress_cli.formula.functions import GROUP_FUNCTIONS, SCALINGS
from regress_cli.formula.nodes import Node
from regress_cli.models.spec import BoundSpec


def find_window_conflicts(request: Request) -> Iterator[str]:
    options, window = request.options, request.specs[0].window if request.specs else None
    if window is None:
        for name in (name for name in ("last", "min_rows", "step", "forecast") if name in options):
            yield f"{format_flag(name)} needs --window or --expanding"
        return
    if "window" in options and "expanding" in options:
        yield "choose --window or --expanding"
    if window.length and options.get("min_rows", 0) > window.length:
        yield "--min-rows is more than --window can hold"
    if (window.span or window.step) and "time" not in options:
        yield f"{'--step' if window.step else f'--window {window.span}'} needs --time, the dates"
    for name in sorted(
        options.keys() & {"bootstrap", "diagnostics", "restrict", "estimate", "margins"}
    ):
        yield f"--{name} does not apply to windows, which have a table of their own"
    if "show" in options and not (window.has_forecasts and options["show"] == "fit"):
        yield "--show does not apply to windows, except --show fit with --forecast"
    if options.keys() >= {"show", "test"}:
        yield "--test has no place in the evaluation of forecasts; leave out --show fit"
    if window.only_last and options.keys() & {"plot", "show"}:
        yield "--plot and --show fit cover all the windows, so they do not go with --last"
    if options.get("weight_type") == "frequency" and request.specs[0].covariance.is_serial:
        yield "frequency weights have no order within a window; use --cov hc1"


def find_lookahead_conflicts(request: Request, bound: BoundSpec) -> Iterator[str]:
    """No window may see later rows, except through `lead`; and no forecast may at all."""
    if not request.specs or (window := request.specs[0].window) is None:
        return
    time, namespace = bound.sort_keys.time, bound.namespace
    for call in namespace.list_calls(bound.all_keys, *GROUP_FUNCTIONS):
        keywords = (each for each in call.children if each.kind == "keyword" and each.value == "by")
        by = (each.children[0] for each in keywords)
        grouping = {part.key for n in by for part in (n.children if n.kind == "list" else [n])}
        if not time or not grouping >= set(time):
            yield (
                f"{call.display_name} would show a window later rows; give it by= the --time "
                "column, or use center or standardize, which learn from each window"
            )
    if not window.has_forecasts:
        return
    nodes = [factor for formula in bound.formulas for factor in formula.get_factors()]
    nodes += [each for each in (*bound.arguments.values(), bound.where) if isinstance(each, Node)]
    for node in (node for node in nodes if namespace.measure_lags(node)[0] < 0):
        yield f"{node.display_name} is not known when a forecast is made; only a response may lead"
    for node in filter(has_stateful_transform, bound.list_nodes(bound.formulas)):
        if any(part.is_call(*SCALINGS) for part in node.walk()):
            yield f"--forecast does not take {node.display_name}; a scaling changes no forecast"
