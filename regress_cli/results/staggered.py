"""Detecting a staggered, absorbing treatment in a two-way fixed-effects model."""

from itertools import permutations

import numpy as np

from regress_cli.data.sample import Block, ColumnKey
from regress_cli.formula.design_matrix import Subterm
from regress_cli.models.frame import ModelFrame

_PROBE_ROWS = 2_000  # nearly every other regressor is ruled out on these alone


def _count_cohorts(subterm: Subterm, block: Block, unit: ColumnKey, time: ColumnKey) -> int | None:
    """Count the adoption periods after the first; None unless the column is 0/1 and absorbing."""
    values = np.empty((1, block.row_count))
    subterm.fill_rows({factor: factor.evaluate(block) for factor in subterm.factors}, values)
    is_treated = values[0] == 1
    if not (is_treated | (values[0] == 0)).all():
        return None
    units, times = block[unit], block[time]
    never = times.max() + 1
    first_treated = np.full(units.max() + 1, never)
    np.minimum.at(first_treated, units[is_treated], times[is_treated])
    starts = first_treated[units]
    if (is_treated != (times >= starts)).any():
        return None
    return len(np.unique(starts[~is_treated & (starts < never)]))


def list_staggered_notes(frame: ModelFrame) -> list[str]:
    """Return a note on the bias that Goodman-Bacon (2021) describes, if the model risks it."""
    keys = [term[0].key for term in frame.formula.effects if len(term) == 1]
    head = frame.sample.slice_rows(0, min(_PROBE_ROWS, frame.sample.row_count)).read_all()
    for subterm in (each for each in frame.design.subterms if len(each.names) == 1):
        for unit, time in permutations(keys, 2) if subterm.factors else ():
            if _count_cohorts(subterm, head, unit, time) is None:
                continue
            if (_count_cohorts(subterm, frame.sample.read_all(), unit, time) or 0) > 1:
                return [
                    f"{subterm.term} starts in different periods for different units, so two-way "
                    "effects are biased if its effect varies over time; sunab(cohort, period) "
                    "is not, where cohort is a unit's first treated period."
                ]
    return []
