"""Simulated designs in which the conventional cluster formula is known to fail."""

from functools import partial

import numpy as np
from numpy.random import Generator

from benchmarks.scenarios import (
    Columns,
    Scenario,
    build_panel_index,
    build_response,
    draw_group_effects,
    simulate_autoregressive,
    simulate_clustered,
)


def simulate_treated_clusters(rng: Generator, reps: int, treated_count: int) -> Columns:
    unit, time = build_panel_index(40, 8)
    errors = simulate_autoregressive(rng, reps * 40, 8, 0.5).reshape(reps, -1)
    x = 1.0 * ((unit < treated_count) & (time >= 4))
    return {**build_response(x, errors), "unit": unit, "time": time}


def simulate_skewed_regressor(rng: Generator, reps: int) -> Columns:
    columns = simulate_clustered(rng, reps, np.full(40, 8))
    x = np.exp(1.5 * draw_group_effects(rng, reps, columns["unit"]))
    return columns | build_response(x, columns["y"] - columns["x"])


def simulate_concentrated_weights(rng: Generator, reps: int) -> Columns:
    columns = simulate_clustered(rng, reps, np.full(40, 8))
    return columns | {"w": np.exp(1.2 * draw_group_effects(rng, reps, columns["unit"]))}


def simulate_clustered_instrument(rng: Generator, reps: int) -> Columns:
    columns = simulate_clustered(rng, reps, np.full(8, 30))
    errors, z = columns["y"] - columns["x"], columns["x"]
    return columns | build_response(2 * z + errors + rng.normal(size=z.shape), errors) | {"z": z}


OLS, CR1 = "ols 'y ~ x' --cluster unit", "--cov cr1"
DIFFERENCE_IN_DIFFERENCES = "ols 'y ~ x | unit + time' --cluster unit"
DOMINANT_DESIGN = "one cluster of 200 rows and 39 of 5"
DOMINANT = partial(simulate_clustered, sizes=np.array([200] + [5] * 39))
SIX_CLUSTERS = partial(simulate_clustered, sizes=np.full(6, 20))

SCENARIOS = [
    *(
        Scenario(
            f"treated-{count}",
            f"40 units x 8 periods, {count} treated",
            partial(simulate_treated_clusters, treated_count=count),
            DIFFERENCE_IN_DIFFERENCES,
            CR1,
        )
        for count in (1, 3, 10)
    ),
    Scenario("six", "6 clusters of 20 rows", SIX_CLUSTERS, OLS, CR1),
    Scenario("six-bootstrap", "6 clusters of 20 rows", SIX_CLUSTERS, f"{OLS} --bootstrap 999"),
    Scenario("dominant", DOMINANT_DESIGN, DOMINANT, OLS, CR1),
    Scenario("dominant-cr3", DOMINANT_DESIGN, DOMINANT, f"{OLS} --cov cr3"),
    Scenario("skewed", "40 clusters, x lognormal by cluster", simulate_skewed_regressor, OLS, CR1),
    Scenario(
        "cluster-weights",
        "40 clusters, weights lognormal by cluster",
        simulate_concentrated_weights,
        "wls 'y ~ x' --weights w --cluster unit",
        CR1,
    ),
    Scenario(
        "cluster-iv",
        "8 clusters of 30 rows",
        simulate_clustered_instrument,
        "iv 'y ~ [x ~ z]' --cluster unit",
        CR1,
    ),
]
