"""The term sunab(cohort, period, ref=-1): an indicator for each cohort at each event time.

Its levels are `cohort:period` for each cell of a treated cohort, and `cohort` for a control cohort.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from regress_cli import limits
from regress_cli.arrays import Array
from regress_cli.data.filters import RowFilter
from regress_cli.data.sample import Block, BlockFunction, Sample
from regress_cli.errors import ModelError, UsageError, format_list
from regress_cli.formula.evaluator import Evaluator
from regress_cli.formula.factors import Factor
from regress_cli.formula.indicators import (
    REFERENCE,
    UNKNOWN,
    format_level,
    make_sparse_factor,
    parse_references,
)
from regress_cli.formula.nodes import Node, bind_arguments


class Cell(NamedTuple):
    event_time: int
    cohort: float


class CohortCall(Struct, frozen=True):
    """The arguments of sunab()."""

    cohort: Node
    period: Node
    references: list[int]

    def format_name(self, cell: Cell) -> str:
        cohort = f"{self.cohort.display_name}[{format_level(cell.cohort)}]"
        return f"{format_event_name(cell.event_time)}:{cohort}"

    def list_cells(self, levels: Sequence[str]) -> list[Cell]:
        """Return the cells that have an indicator, in column order."""
        return [cell for cell in _parse_cells(levels) if cell.event_time not in self.references]


def format_event_name(event_time: int) -> str:
    return f"event[{event_time}]"


def parse_cohort_call(node: Node) -> CohortCall:
    arguments = bind_arguments(node, "cohort", "period", "ref")
    if not all(name in arguments and arguments[name].get_keys() for name in ("cohort", "period")):
        raise UsageError(f"{node.display_name} needs two columns, as in sunab(first_treated, year)")
    values = parse_references(arguments["ref"]) if "ref" in arguments else [-1]
    references = [value for value in values if type(value) is int and value < 0]
    if len(references) < len(values):
        raise UsageError(f"{node.display_name}: ref is a negative event time, as in ref=-2")
    return CohortCall(arguments["cohort"], arguments["period"], references)


def _parse_cells(levels: Sequence[str]) -> list[Cell]:
    pairs = (map(float, level.split(":")) for level in levels if ":" in level)
    return sorted(Cell(round(period - cohort), cohort) for cohort, period in pairs)


def _find_periods(node: Node, evaluator: Evaluator, sample: Sample) -> dict[float, list[float]]:
    """Return the sorted periods of each cohort. A blank cohort is infinity, as is a code of 0."""
    call = parse_cohort_call(node)
    read_cohorts, read_periods = map(evaluator.compile_numeric, (call.cohort, call.period))

    def find_distinct_pairs(block: Block) -> list[tuple[float, float]]:
        values = read_cohorts(block)
        cohorts, cohort_codes = np.unique_inverse(np.where(np.isnan(values), np.inf, values))
        periods, period_codes = np.unique_inverse(read_periods(block))
        rows, columns = np.divmod(
            np.unique(cohort_codes * len(periods) + period_codes), len(periods)
        )
        return list(zip(cohorts[rows].tolist(), periods[columns].tolist(), strict=True))

    pairs: set[tuple[float, float]] = set()
    for block_pairs in sample.map_blocks(find_distinct_pairs):
        pairs.update(block_pairs)
        if len(pairs) > 4 * limits.MAX_DESIGN_COLUMNS:
            raise ModelError(
                f"{node.display_name} has over {limits.MAX_DESIGN_COLUMNS:,} cohort-period cells, "
                "the limit for a design; use longer periods"
            )
    periods_by_cohort: dict[float, list[float]] = {}
    for cohort, period in sorted(pairs):
        periods_by_cohort.setdefault(cohort, []).append(period)
    return periods_by_cohort


def _find_controls(periods: dict[float, list[float]]) -> set[float]:
    """Return the cohorts that are treated in none of their rows."""
    is_zero_a_period = any(0 in each for each in periods.values())
    return {
        cohort
        for cohort, each in periods.items()
        if cohort > each[-1] or (cohort == 0 and not is_zero_a_period)
    }


def make_always_treated_filters(
    nodes: Iterable[Node], evaluator: Evaluator, sample: Sample
) -> list[RowFilter]:
    """Drop the cohorts that have no row before treatment, which identify no effect."""

    def make_filter(node: Node) -> RowFilter:
        periods, cohort = _find_periods(node, evaluator, sample), parse_cohort_call(node).cohort
        controls, read_cohorts = _find_controls(periods), evaluator.compile_numeric(cohort)
        excluded = [c for c, each in periods.items() if c <= each[0] and c not in controls]
        return RowFilter("always_treated", "", lambda b: ~np.isin(read_cohorts(b), excluded))

    return [make_filter(node) for node in nodes if node.is_call("sunab")]


def find_cohort_levels(node: Node, evaluator: Evaluator, sample: Sample) -> list[str]:
    """Return the levels in `sample`; raise ModelError if they do not identify the effects."""
    call, periods = parse_cohort_call(node), _find_periods(node, evaluator, sample)
    controls = _find_controls(periods)
    treated = {cohort: each for cohort, each in periods.items() if cohort not in controls}
    cohort_name, period_name = call.cohort.display_name, call.period.display_name
    if not treated:
        raise ModelError(
            f"{node.display_name}: no cohort has rows both before and after treatment; "
            f"{cohort_name} must be the first treated value of {period_name}"
        )
    if any((period - cohort) % 1 for cohort, each in treated.items() for period in each):
        raise ModelError(
            f"{node.display_name}: {period_name} - {cohort_name} must be a whole number; "
            "number the periods consecutively"
        )
    if not controls:
        raise ModelError(
            f"{node.display_name} has no never-treated cohort; make the last cohort the control "
            f"group with --where '{period_name} < {format_level(max(treated))}'"
        )
    if unreferenced := [
        format_level(cohort)
        for cohort, each in treated.items()
        if not any(period - cohort in call.references for period in each)
    ]:
        raise ModelError(
            f"{node.display_name}: cohort {format_list(unreferenced)} has no row at event time "
            f"{format_list(map(str, call.references))}; add a reference, as in ref=[-1, -2], "
            "or exclude the cohort with --where"
        )
    cells = (f"{format_level(c)}:{format_level(p)}" for c, each in treated.items() for p in each)
    return [*cells, *map(format_level, sorted(controls))]


def compile_cell_indices(node: Node, evaluator: Evaluator, levels: list[str]) -> BlockFunction:
    """Return a function from a block to each row's column index, REFERENCE or UNKNOWN."""
    call, cells = parse_cohort_call(node), _parse_cells(levels)
    read_cohorts, read_periods = map(evaluator.compile_numeric, (call.cohort, call.period))
    controls = [np.inf, *(float(level) for level in levels if ":" not in level)]
    cohorts = np.unique([*controls, *(cell.cohort for cell in cells)])
    event_times = np.unique([*(cell.event_time for cell in cells), np.inf])
    indices = {cell: index for index, cell in enumerate(call.list_cells(levels))}
    table = np.full((len(cohorts) + 1, len(event_times) + 1), UNKNOWN)
    table[np.searchsorted(cohorts, controls)] = REFERENCE
    for cell in cells:
        row, column = cohorts.searchsorted(cell.cohort), event_times.searchsorted(cell.event_time)
        table[row, column] = indices.get(cell, REFERENCE)

    def find_columns(block: Block) -> Array:
        values = read_cohorts(block)
        values = np.where(np.isnan(values), np.inf, values)
        rows = _find_indices(cohorts, values)
        return np.asarray(table[rows, _find_indices(event_times, read_periods(block) - values)])

    return find_columns


def _find_indices(sorted_values: Array, values: Array) -> Array:
    """Return the index of each of `values` in `sorted_values`, or -1 if it is absent."""
    indices = np.minimum(np.searchsorted(sorted_values, values), len(sorted_values) - 1)
    return np.where(sorted_values[indices] == values, indices, -1)


def make_cohort_factor(node: Node, evaluator: Evaluator, levels: list[str]) -> Factor:
    call = parse_cohort_call(node)
    names = [call.format_name(cell) for cell in call.list_cells(levels)]
    return make_sparse_factor(node, names, compile_cell_indices(node, evaluator, levels))
