"""The iterative solver, for several effects with many levels."""

import numpy as np
lazy import within

from regress_cli.arrays import Array
from regress_cli.errors import ModelError
from regress_cli.parallel import map_in_order
from regress_cli.solvers.effects.design import EffectDesign, list_columns

MAX_ITERATIONS = 10_000


def demean_iteratively(
    rows: Array, designs: list[EffectDesign], weights: Array | None
) -> list[Array]:
    """Demean `rows` (width, n) in place by preconditioned LSMR (Fong and Saunders, 2011).

    Returns the values (width, levels) of each `LevelColumns` of `designs`.
    """
    terms = [
        within.Effect(
            design.columns[0].codes.astype(np.uint32),
            True,
            [each.multiplier for each in design.columns if each.multiplier is not None],
        )
        for design in designs
    ]
    scaled_weights = None if weights is None else np.array(weights / weights.max())
    solver = within.Solver(terms, scaled_weights, within.PreconditionerConfig.Additive())
    options = within.LsmrOptions(tol=1e-12, maxiter=MAX_ITERATIONS)

    def demean_variable(variable: Array) -> tuple[Array, Array]:
        scale = 2.0 ** np.frexp(np.abs(variable).max())[1]  # so that no tolerance depends on units
        solution = solver.solve(variable / scale, options)
        if not solution.converged:
            raise ModelError(
                f"absorbing the effects did not converge in {MAX_ITERATIONS:,} iterations; "
                "they may be weakly connected, or the weights extreme"
            )
        return solution.demeaned * scale, solution.x * scale

    offsets = np.cumsum([each.level_count for each in list_columns(designs)])
    values = np.empty((len(rows), offsets[-1]))
    for index, solution in enumerate(map_in_order(demean_variable, rows)):
        rows[index], values[index] = solution
    return np.split(values, offsets[:-1], axis=1)
