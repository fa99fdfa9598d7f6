"""The default bandwidth and its fixed-b correction, against statsmodels at that bandwidth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.support import fit_json, get_statistic, write_input


def simulate_series(row_count):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 2)), columns=["y", "x"])


@pytest.mark.parametrize(("lead", "bandwidth"), [(0, 13), (5, 13), (24, 24)])
def test_the_default_bandwidth_covers_the_overlap(lead, bandwidth):
    data = simulate_series(100 + lead)
    response = f"lead(y, {lead})" if lead else "y"
    actual = fit_json("ols", f"{response} ~ x", write_input(data), "--cov", "hac")
    options = {"maxlags": bandwidth - 1, "use_correction": True}
    model = smf.ols("y ~ x", data.assign(y=data.y.shift(-lead)))
    ratio = bandwidth / 100
    expected = model.fit(cov_type="HAC", cov_kwds=options).bse / (1 - ratio + ratio**2 / 3) ** 0.5
    assert_allclose(get_statistic(actual, "std_error"), expected)
    assert actual["covariance"]["df"] == pytest.approx(1.5 / ratio)


@pytest.mark.parametrize(("cov", "ratio"), [("hac", 7 / 100), ("dk", 7 / 25)])
def test_a_panel_takes_its_bandwidth_from_the_periods(cov, ratio):
    data = simulate_series(100).assign(unit=np.arange(100) // 25, t=np.arange(100) % 25)
    arguments = ["ols", "y ~ x", write_input(data), "--cov", cov, "--panel", "unit", "--time", "t"]
    actual, named = fit_json(*arguments), fit_json(*arguments, "--lags", "6")
    expected = get_statistic(named, "std_error") / (1 - ratio + ratio**2 / 3) ** 0.5
    assert_allclose(get_statistic(actual, "std_error"), expected)
    assert actual["covariance"]["df"] == pytest.approx(1.5 / ratio)
