"""How often 95% forecast intervals cover the outcome, in simulated series.

Run with `python -m benchmarks.forecast_coverage`.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import regress_cli as regress

SERIES_COUNT = 1000
HISTORY_LENGTH = 200
HORIZONS = [1, 4, 12]
_BURN_IN_LENGTH = 200


def simulate_series(rho: list[float], slope: float, seed: int) -> pd.DataFrame:
    """y = 1 + slope * x + u, where u is autoregressive with the coefficients `rho`."""
    rng, length = np.random.default_rng(seed), HISTORY_LENGTH + max(HORIZONS)
    innovations = rng.normal(size=(SERIES_COUNT, _BURN_IN_LENGTH + length))
    errors = lfilter([1], [1, *-np.array(rho)], innovations)[:, _BURN_IN_LENGTH:].ravel()
    series, time = np.divmod(np.arange(len(errors)), length)
    x = rng.normal(size=len(errors))
    return pd.DataFrame({"series": series, "t": time + 1, "x": x, "y": 1 + slope * x + errors})


def measure_coverage(data: pd.DataFrame, results: regress.ResultSet) -> str:
    """The share of covered outcomes at each of HORIZONS, as table cells."""
    predicted = results.predict(data.assign(y=data.y.where(data.t <= HISTORY_LENGTH)))
    is_covered = data.y.between(predicted.pred_low, predicted.pred_high)
    shares = is_covered.groupby(data.t - HISTORY_LENGTH).mean()
    return " | ".join(f"{shares[horizon]:.1%}" for horizon in HORIZONS)


def main() -> None:
    options = {"time": "t", "by": "series", "where": f"t <= {HISTORY_LENGTH}"}
    data = simulate_series([1.2, -0.4], 0, seed=1)
    results = regress.fit("ols", "y ~ lag(y) + lag(y, 2)", data, **options)
    print(f"| AR(2) response, coefficients 1.2 and -0.4 | {measure_coverage(data, results)} |")
    data = simulate_series([0.8], 2, seed=2)
    results = regress.fit("gls", "y ~ x", data, errors="ar1", **options)
    print(f"| One regressor and AR(1) errors, rho 0.8 | {measure_coverage(data, results)} |")


if __name__ == "__main__":
    main()
