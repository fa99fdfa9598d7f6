"""A simulated panel that suits every estimator, and helpers that compare results."""

import shlex

import numpy as np
import pandas as pd
import pytest
from support import fit_json, get_statistic


def simulate_panel(units=12, periods=10, seed=1):
    """Errors are heteroskedastic and persistent, and shared by units and equations."""
    rng = np.random.default_rng(seed)
    row_count = units * periods
    unit, time = np.divmod(np.arange(row_count), periods)
    x, z, q1, q2, noise, shock = rng.normal(size=(6, row_count))
    x += rng.normal(size=units)[unit]
    errors = (noise + 0.5 * np.roll(noise, 1)) * np.exp(0.3 * x) + rng.normal(size=units)[unit]
    p = q1 + q2 + 0.5 * errors + shock
    return pd.DataFrame(
        {
            "y": 3 + x - 0.5 * z + 0.2 * p + errors,
            "y2": 1 + 0.5 * z + 0.6 * errors + rng.normal(size=row_count),
            "y3": x + q1 - 0.4 * errors + rng.normal(size=row_count),
            **{"x": x, "z": z, "p": p, "q1": q1, "q2": q2, "unit": unit, "time": time},
            "shop": rng.integers(9, size=row_count),
            "kind": rng.choice(["a", "b", "c"], row_count),
            "w": rng.uniform(0.2, 3, row_count),
            "copies": rng.choice([1, 1, 2, 3, 9], row_count),
        }
    )


def fit_command(command, file="data.csv"):
    """The result of a command as typed in a shell."""
    return fit_json(*shlex.split(command), file)


def approx(expected, tolerance=1e-8):
    return pytest.approx(np.asarray(expected, float), rel=tolerance, abs=1e-12)


def get_statistic_and_p_value(test):
    return [test["statistic"], test["p_value"]]


def assert_estimates(result, estimates, covariance, tolerance=1e-8):
    assert get_statistic(result, "estimate") == approx(estimates, tolerance)
    assert np.array(result["covariance"]["matrix"]) == approx(covariance, tolerance)


def flatten_result(value, path=""):
    """Every scalar in a result, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {p: v for key, item in items for p, v in flatten_result(item, f"{path}/{key}").items()}


def assert_same_numbers(result, expected, excluded=(), tolerance=1e-7):
    """Compares every statistic, apart from those with a substring from `excluded` in their path."""

    def extract_numbers(record):
        skipped = ("/recipe", "/iterations", *excluded)
        return {
            path: np.nan if value is None else value
            for path, value in flatten_result(record).items()
            if not isinstance(value, str) and not any(word in path for word in skipped)
        }

    assert extract_numbers(result) == pytest.approx(
        extract_numbers(expected), rel=tolerance, abs=1e-10, nan_ok=True
    )
