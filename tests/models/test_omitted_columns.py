"""Which collinear column is omitted, and what predict does without it."""

import numpy as np
import pandas as pd
import patsy
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import fit_csv, fit_json, get_statistic, run_successfully, write_input


def simulate_panel():
    rng = np.random.default_rng(0)
    unit, period = np.repeat(range(20), 5), np.tile(range(5), 20)
    y, x = rng.normal(size=(2, 100))
    return pd.DataFrame({"y": y, "x": x, "unit": unit, "period": period, "treat": unit % 2})


def test_the_named_reference_level_is_the_one_omitted():
    data = simulate_panel()
    formula = "y ~ treat:C(period, Treatment(2)) | unit + period"
    actual = fit_json("ols", formula, write_input(data), "--strict")
    terms = [f"I(treat * (period == {period}))" for period in (0, 1, 3, 4)]
    expected = smf.ols(f"y ~ C(unit) + C(period) + {' + '.join(terms)}", data).fit()
    assert actual["omitted"] == ["treat:C(period, Treatment(2))[2]"]
    assert_allclose(get_statistic(actual, "estimate"), expected.params[terms])


def test_predict_is_blank_where_it_would_need_an_omitted_coefficient():
    data = simulate_panel().assign(z=lambda rows: 2 * rows.x + 3)
    run_successfully("ols", "y ~ x + z", write_input(data), "-o", "model.json")
    new_rows = pd.DataFrame({"x": [1.0, 1.0, 0.0], "z": [5.0, 4.0, 3.0]})
    expected = smf.ols("y ~ x", data).fit().predict(new_rows).where([True, False, True])
    assert_allclose(fit_csv("predict", "model.json", write_input(new_rows)).fitted, expected)


def test_predict_uses_the_missing_value_codes_of_the_fit():
    run_successfully(
        "ols", "y ~ x", write_input(simulate_panel()), "--na", "-99", "-o", "model.json"
    )
    actual = fit_csv("predict", "model.json", write_input({"x": [-99, 1]}))
    assert list(actual.fitted.isna()) == [True, False]


def test_natural_spline_knots_ignore_the_bounds():
    data, terms = simulate_panel(), "0 + cr(x, df=4, lower_bound=-9, upper_bound=20)"
    expected = np.linalg.lstsq(patsy.dmatrix(terms, data), data.y)[0]
    assert_allclose(
        get_statistic(fit_json("ols", f"y ~ {terms}", write_input(data)), "estimate"), expected
    )


def test_merged_labels_match_in_where_and_in_predict():
    data = simulate_panel().assign(g=["east", "west", "east", "EAST"] * 25)
    model = ("ols", "y ~ g", write_input(data), "--similar-labels", "merge")
    assert fit_json(*model[:1], "y ~ x", *model[2:], "--where", "g == 'EAST'")["nobs"] == 75
    run_successfully(*model, "-o", "model.json")
    actual = fit_csv("predict", "model.json", write_input({"g": ["West"]}))
    assert_allclose(actual.fitted, data.y[data.g == "west"].mean())
