"""Times `regress.fit` on simulated frames in memory, beside statsmodels and pyfixest.

Run it with `python -m benchmarks.python_interface`. All compute standard errors.
"""

import statistics
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import statsmodels.formula.api as smf

import regress_cli as regress

REGRESSORS = [f"x{index}" for index in range(1, 11)]
FORMULA = f"y ~ {' + '.join(REGRESSORS)}"
REPEATS_BY_ROW_COUNT = {1_000: 50, 1_000_000: 3}


def simulate_frame(row_count: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    columns = {name: generator.normal(size=row_count) for name in REGRESSORS}
    return pd.DataFrame(columns | {"y": sum(columns.values()) + generator.normal(size=row_count)})


def fit_statsmodels(frame: pd.DataFrame) -> object:
    return smf.ols(FORMULA, frame).fit().bse


def fit_pyfixest(frame: pd.DataFrame) -> object:
    return pyfixest.feols(FORMULA, frame).se()


def measure_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """The median wall time, after a first call that pays for imports."""
    function()
    return statistics.median(timeit.repeat(function, number=1, repeat=repeat_count))


def main() -> None:
    for row_count, repeat_count in REPEATS_BY_ROW_COUNT.items():
        frame = simulate_frame(row_count)
        fits = {
            "regress, pandas": partial(regress.fit, "ols", FORMULA, frame),
            "regress, polars": partial(regress.fit, "ols", FORMULA, pl.from_pandas(frame)),
            "statsmodels": partial(fit_statsmodels, frame),
            "pyfixest": partial(fit_pyfixest, frame),
        }
        for label, fit in fits.items():
            milliseconds = 1000 * measure_seconds(fit, repeat_count)
            print(f"{row_count:9,} rows  {label:16}{milliseconds:8.1f} ms")


if __name__ == "__main__":
    main()
