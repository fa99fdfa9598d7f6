"""Designs on which the conventional intervals of `gls` and `sur` fail to cover."""

from functools import partial

import numpy as np
from numpy.random import Generator

from benchmarks.scenarios import SLOPE, Columns, Scenario, build_response, simulate_autoregressive

_BURN_IN = 50


def simulate_quadratic_variance(rng: Generator, reps: int, row_count: int) -> Columns:
    x, noise = rng.normal(size=(2, reps, row_count))
    return build_response(x, np.sqrt(0.25 + x**2) * noise)


def simulate_dynamic(rng: Generator, reps: int, persistence: float, rho: float) -> Columns:
    """`x` is the lagged response, rescaled so that its coefficient is SLOPE."""
    z = rng.normal(size=(reps, _BURN_IN + 200))
    y = z + simulate_autoregressive(rng, reps, z.shape[1], rho)
    for period in range(1, y.shape[1]):
        y[:, period] += persistence * y[:, period - 1]
    x = persistence / SLOPE * y[:, _BURN_IN - 1 : -1]
    return {"y": y[:, _BURN_IN:], "x": x, "z": z[:, _BURN_IN:]}


def simulate_wide_system(
    rng: Generator, reps: int, equation_count: int, row_count: int, cluster_size: int = 1
) -> Columns:
    """The errors of a row have correlation 0.5; half of each variance is common to a cluster."""
    unit = np.arange(row_count) // cluster_size
    shape = (2, equation_count + 1, reps, row_count)
    x, noise = (rng.normal(size=shape) + rng.normal(size=shape)[..., unit]) / np.sqrt(2)
    errors = noise[:-1] + noise[-1]
    columns = {**build_response(x[0], errors[0]), "unit": unit}
    for index in range(1, equation_count):
        columns |= {f"y{index}": x[index] + errors[index], f"x{index}": x[index]}
    return columns


def make_system_scenario(
    equation_count: int, row_count: int, options: str = "", cluster_size: int = 1
) -> Scenario:
    formulas = " ".join(f"'y{index or ''} ~ x{index or ''}'" for index in range(equation_count))
    clusters = f" in {row_count // cluster_size} clusters" * (cluster_size > 1)
    return Scenario(
        f"sur-{equation_count}x{row_count}{options.replace('--', '-').replace(' ', '')}",
        f"{equation_count} equations x {row_count} rows{clusters}, correlation 0.5",
        lambda rng, reps: simulate_wide_system(rng, reps, equation_count, row_count, cluster_size),
        f"sur {formulas} {options}".strip(),
        "--cov cr1" if cluster_size > 1 else "--cov classical",
    )


SCENARIOS = [
    *(
        Scenario(
            f"{model}-misspecified-{row_count}",
            f"{row_count} rows, variance 0.25 + x²",
            partial(simulate_quadratic_variance, row_count=row_count),
            f"gls 'y ~ x' --errors {model}",
            "--cov classical",
        )
        for model, row_count in [("hetero", 300), ("hetero", 40), ("binned", 300)]
    ),
    *(
        Scenario(
            f"ar1-lagged-{persistence}-{rho}",
            f"200 rows, x is the lagged response with persistence {persistence}, rho {rho}",
            partial(simulate_dynamic, persistence=persistence, rho=rho),
            "gls 'y ~ x + z' --errors ar1",
            "--cov classical",
        )
        for persistence, rho in [(0.5, 0.5), (0.2, 0.9)]
    ),
    make_system_scenario(4, 15),  # the most equations per row that keep the classical covariance
    make_system_scenario(10, 45),
    make_system_scenario(10, 20),
    make_system_scenario(10, 30, "--iterate"),
    make_system_scenario(25, 30),
    make_system_scenario(25, 60),
    make_system_scenario(3, 120, "--cluster unit", cluster_size=20),
]
