"""Simulated binary and count panels, whose unit effects are correlated with x."""

from functools import partial

import numpy as np
from numpy.random import Generator

from benchmarks.scenarios import SLOPE, Columns, Scenario, build_panel_index, draw_group_effects


def simulate_outcomes(rng: Generator, reps: int, family: str, period_count: int) -> Columns:
    unit, _ = build_panel_index(100, period_count)
    effects = 0.5 * draw_group_effects(rng, reps, unit)
    x = 0.5 * effects + 0.7 * rng.normal(size=effects.shape)
    index = SLOPE * x + effects
    if family == "poisson":  # overdispersed
        return {"y": rng.poisson(np.exp(index) * rng.gamma(2, 0.5, x.shape)), "x": x, "unit": unit}
    noise = rng.logistic(size=x.shape) if family == "logit" else rng.normal(size=x.shape)
    return {"y": 1 * (index > noise), "x": x, "unit": unit}


SCENARIOS = [
    Scenario(
        f"{family}-{count}",
        f"100 units x {count} periods" + ", overdispersed" * (family == "poisson"),
        partial(simulate_outcomes, family=family, period_count=count),
        f"{family} 'y ~ x | unit'",
        "--cov classical" if family == "poisson" else "--uncorrected",
    )
    for family, count in (("logit", 5), ("logit", 20), ("probit", 8), ("poisson", 20))
]
