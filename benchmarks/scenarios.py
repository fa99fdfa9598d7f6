"""For each kind of interval, simulated errors that it is meant for.

Every array has one row for each replication. The true coefficient of `x` is SLOPE throughout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

SLOPE = 1.0
type Columns = dict[str, np.ndarray]


def build_response(x: np.ndarray, errors: np.ndarray) -> Columns:
    return {"y": 1 + SLOPE * x + errors, "x": x}


def simulate_autoregressive(rng: Generator, reps: int, period_count: int, rho: float) -> np.ndarray:
    series = rng.normal(size=(reps, period_count))
    series[:, 0] /= np.sqrt(1 - rho**2)  # stationary from the start
    for period in range(1, period_count):
        series[:, period] += rho * series[:, period - 1]
    return series


def draw_group_effects(rng: Generator, reps: int, codes: np.ndarray) -> np.ndarray:
    """A draw for each code, repeated on the rows that have it."""
    return rng.normal(size=(reps, codes.max() + 1))[:, codes]


def build_panel_index(unit_count: int, period_count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.divmod(np.arange(unit_count * period_count), period_count)


def simulate_independent(rng: Generator, reps: int, row_count: int) -> Columns:
    x, errors = rng.normal(size=(2, reps, row_count))
    return build_response(x, errors)


def simulate_heteroskedastic(rng: Generator, reps: int, row_count: int) -> Columns:
    """The log variance is linear in x, and so in the fitted value."""
    x, noise = rng.normal(size=(2, reps, row_count))
    variance = np.exp(0.8 * x)
    return {**build_response(x, np.sqrt(variance) * noise), "w": 1 / variance}


def simulate_unequally_sampled(rng: Generator, reps: int, row_count: int) -> Columns:
    """Rows with a high x are oversampled; the weights say nothing of precision."""
    x, errors = rng.normal(size=(2, reps, row_count))
    return {**build_response(x, errors), "w": np.where(x > 0, 1.0, 4.0)}


def simulate_autocorrelated(rng: Generator, reps: int, row_count: int, rho: float = 0.5) -> Columns:
    return build_response(
        simulate_autoregressive(rng, reps, row_count, rho),
        simulate_autoregressive(rng, reps, row_count, rho),
    )


def simulate_clustered(rng: Generator, reps: int, sizes: np.ndarray) -> Columns:
    unit = np.repeat(np.arange(len(sizes)), sizes)
    x, errors = (
        draw_group_effects(rng, reps, unit) + rng.normal(size=(reps, len(unit))) for _ in range(2)
    )
    return {**build_response(x, errors), "unit": unit}


def simulate_crossed(rng: Generator, reps: int) -> Columns:
    unit, time = build_panel_index(30, 30)
    x, errors = (
        draw_group_effects(rng, reps, unit)
        + draw_group_effects(rng, reps, time)
        + rng.normal(size=(reps, len(unit)))
        for _ in range(2)
    )
    return {**build_response(x, errors), "unit": unit, "time": time}


def simulate_common_shocks(rng: Generator, reps: int) -> Columns:
    unit, time = build_panel_index(10, 100)
    x, errors = (
        simulate_autoregressive(rng, reps, 100, 0.3)[:, time] + rng.normal(size=(reps, len(unit)))
        for _ in range(2)
    )
    return {**build_response(x, errors), "unit": unit, "time": time}


def simulate_fixed_effects(rng: Generator, reps: int) -> Columns:
    """Unit and period effects that are correlated with x, and errors that persist in a unit."""
    unit, time = build_panel_index(50, 8)
    effects = draw_group_effects(rng, reps, unit) + draw_group_effects(rng, reps, time)
    x, errors = (
        effects + simulate_autoregressive(rng, reps * 50, 8, 0.5).reshape(reps, -1)
        for _ in range(2)
    )
    return {**build_response(x, errors), "unit": unit, "time": time}


def simulate_endogenous(rng: Generator, reps: int) -> Columns:
    z1, z2, confounder, x_noise, y_noise = rng.normal(size=(5, reps, 300))
    x = 0.6 * (z1 + z2) + confounder + x_noise
    return {**build_response(x, confounder + y_noise), "z1": z1, "z2": z2}


def simulate_system(rng: Generator, reps: int, row_count: int) -> Columns:
    x, x2, x3 = rng.normal(size=(3, reps, row_count))
    e, e2, e3 = rng.normal(size=(3, reps, row_count)) + rng.normal(size=(reps, row_count))
    return {**build_response(x, e), "y2": x2 + e2, "x2": x2, "y3": x3 + e3, "x3": x3}


@dataclass(frozen=True)
class Scenario:
    name: str
    design: str
    simulate: Callable[[Generator, int], Columns]
    command: str  # arguments of `regress`, as typed in a shell
    conventional: str = ""  # further arguments that name the formula which the default replaces


FIFTY_CLUSTERS = partial(simulate_clustered, sizes=np.full(50, 8))
SYSTEM = "sur 'y ~ x' 'y2 ~ x2' 'y3 ~ x3'"

SCENARIOS = [
    Scenario(
        "classical",
        "50 rows, equal variances",
        partial(simulate_independent, row_count=50),
        "ols 'y ~ x'",
    ),
    Scenario(
        "hc1",
        "500 rows, variance exp(0.8x)",
        partial(simulate_heteroskedastic, row_count=500),
        "ols 'y ~ x' --cov hc1",
    ),
    Scenario(
        "hc3",
        "50 rows, variance exp(0.8x)",
        partial(simulate_heteroskedastic, row_count=50),
        "ols 'y ~ x' --cov hc3",
    ),
    Scenario(
        "hac",
        "500 rows, x and errors AR(1) with rho 0.5",
        partial(simulate_autocorrelated, row_count=500),
        "ols 'y ~ x' --cov hac",
        "--lags 5",
    ),
    *(
        Scenario(
            f"hac-{rho}",
            f"200 rows, x and errors AR(1) with rho {rho}",
            partial(simulate_autocorrelated, row_count=200, rho=rho),
            "ols 'y ~ x' --cov hac",
            "--lags 4",
        )
        for rho in (0, 0.8, 0.9)
    ),
    Scenario(
        "cluster",
        "50 clusters of 8 rows",
        FIFTY_CLUSTERS,
        "ols 'y ~ x' --cluster unit",
        "--cov cr1",
    ),
    Scenario(
        "cr3",
        "15 clusters of 2 to 30 rows",
        partial(simulate_clustered, sizes=np.arange(2, 31, 2)),
        "ols 'y ~ x' --cluster unit --cov cr3",
    ),
    Scenario(
        "two-way",
        "30 units x 30 periods, shocks to both",
        simulate_crossed,
        "ols 'y ~ x' --cluster unit,time",
    ),
    Scenario(
        "dk",
        "10 units x 100 periods, common AR(1) shocks with rho 0.3",
        simulate_common_shocks,
        "ols 'y ~ x' --cov dk --panel unit --time time",
        "--lags 3",
    ),
    Scenario(
        "absorbed",
        "50 units x 8 periods, both effects, AR(1) errors",
        simulate_fixed_effects,
        "ols 'y ~ x | unit + time' --cluster unit",
    ),
    Scenario(
        "precision-weights",
        "50 rows, known variances",
        partial(simulate_heteroskedastic, row_count=50),
        "wls 'y ~ x' --weights w",
    ),
    Scenario(
        "sampling-weights",
        "500 rows, weights of 1 and 4, equal variances",
        partial(simulate_unequally_sampled, row_count=500),
        "wls 'y ~ x' --weights w --weight-type sampling",
    ),
    Scenario(
        "decay",
        "250 rows, equal variances",
        partial(simulate_independent, row_count=250),
        "wls 'y ~ x' --decay 0.95",
    ),
    Scenario(
        "hetero",
        "300 rows, variance exp(0.8x)",
        partial(simulate_heteroskedastic, row_count=300),
        "gls 'y ~ x' --errors hetero",
    ),
    Scenario(
        "binned",
        "500 rows, variance exp(0.8x)",
        partial(simulate_heteroskedastic, row_count=500),
        "gls 'y ~ x' --errors binned",
    ),
    Scenario(
        "ar1",
        "200 rows, x and errors AR(1) with rho 0.5",
        partial(simulate_autocorrelated, row_count=200),
        "gls 'y ~ x' --errors ar1",
    ),
    Scenario(
        "random", "50 units of 8 rows", FIFTY_CLUSTERS, "gls 'y ~ x' --errors random --panel unit"
    ),
    Scenario(
        "2sls", "300 rows, two strong instruments", simulate_endogenous, "iv 'y ~ [x ~ z1 + z2]'"
    ),
    Scenario(
        "sur",
        "3 equations x 250 rows, correlation 0.5",
        partial(simulate_system, row_count=250),
        SYSTEM,
    ),
    Scenario(
        "sur-small",
        "3 equations x 40 rows, correlation 0.5",
        partial(simulate_system, row_count=40),
        f"{SYSTEM} --small",
    ),
]
