"""i(), sunab(), the pre-trend test and their plots, against fixest and algebra."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

from regress_cli.plots.fonts import find_fallback_fonts
from tests.support import (
    ROOT,
    SAMPLES,
    fit_csv,
    fit_json,
    run_cli,
    run_failing,
    run_successfully,
    write_input,
)

ADOPTION = SAMPLES / "adoption.csv"
FIXEST = json.loads((ROOT / "tests/reference/event_studies.json").read_text())
SUNAB = "sales ~ price + sunab(adopted, year) | store + year"
CLUSTERED = ("--cluster", "store", "--cov", "cr1")
EVENT = ("--define", "event = where(isna(adopted), -1000, year - adopted)")


def read_adoption():
    return pd.read_csv(ADOPTION)


def assert_table_matches(coefficients, expected):
    actual = [(each["estimate"], each["std_error"]) for each in coefficients.values()]
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "command", "options"),
    [
        ("clustered", "ols", CLUSTERED),
        ("weighted", "wls", ("--weights", "staff", "--cov", "hc1")),
        ("always_treated", "ols", ("--where", "year >= 2014")),
        ("poisson", "poisson", CLUSTERED),
    ],
)
def test_sunab_matches_fixest(name, command, options):
    result = fit_json(command, SUNAB, ADOPTION, *options)
    assert_table_matches(result["coefficients"], FIXEST[name]["coefficients"])
    assert_table_matches(result["estimates"], FIXEST[name]["att"][-1:])
    dropped_count = result["rows"]["dropped"].get("always_treated", 0)
    assert dropped_count == (210 if name == "always_treated" else 0)


@pytest.mark.parametrize(
    ("name", "term", "first"),
    [
        ("binned", "i(event, ref=[-1, -1000], bin=[-4, 3])", "event[-4]"),
        ("interacted", "i(year, staff, ref=2013)", "year[2011]:staff"),
    ],
)
def test_indicators_match_fixest(name, term, first):
    result = fit_json("ols", f"sales ~ {term} | store + year", ADOPTION, *CLUSTERED, *EVENT)
    assert_table_matches(result["coefficients"], FIXEST[name])
    assert next(iter(result["coefficients"])) == first
    assert result["diagnostics"]["pretrend"]["df"] == (3 if name == "binned" else 2)


@pytest.mark.parametrize("code", [0, 2021, np.inf])
def test_never_treated_codes_are_equivalent(code):
    path = write_input(read_adoption().fillna(code))
    result = fit_json("ols", SUNAB, path, *CLUSTERED)
    assert_table_matches(result["coefficients"], FIXEST["clustered"]["coefficients"])


def test_hypotheses_use_event_coefficients():
    leads = ", ".join(f"event[{time}] = 0" for time in range(-7, -1))
    options = ("--test", leads, "--test", "event[0] = 0", "--estimate", "twice = 2 * b[event[0]]")
    result = fit_json("ols", SUNAB, ADOPTION, *CLUSTERED, *options)
    joint, single = (test["statistic"] for test in result["tests"])
    event = result["coefficients"]["event[0]"]
    assert joint == pytest.approx(result["diagnostics"]["pretrend"]["statistic"])
    assert single == pytest.approx(event["statistic"] ** 2)
    assert result["estimates"]["twice"]["std_error"] == pytest.approx(2 * event["std_error"])


def test_single_cluster_cohort_affects_only_its_event_times():
    where = "isna(adopted) or adopted != 2018 or store == 3"
    result = fit_json("ols", SUNAB, ADOPTION, "--cluster", "store", "--where", where)
    assert result["coefficients"]["event[0]"]["std_error"] is None
    assert result["coefficients"]["event[5]"]["std_error"] > 0


@pytest.mark.parametrize("term", ["sunab(adopted, year)", "i(year, ref=2013)"])
def test_saved_results_predict_fitted_values(term, tmp_path):
    saved = tmp_path / "model.json"
    run_successfully("ols", f"sales ~ {term}", ADOPTION, "-o", saved)
    data = read_adoption()
    is_control = data.adopted.isna() | (data.year - data.adopted == -1)
    cells = (data.adopted * 10_000 + data.year).mask(is_control, 0)
    expected = data.sales.groupby(cells if "sunab" in term else data.year).transform("mean")
    np.testing.assert_allclose(fit_csv("predict", saved, ADOPTION)["fitted"], expected)


@pytest.mark.parametrize(
    ("status", "term", "where", "message"),
    [
        (4, "i(year, ref=1999)", "year > 0", "reference '1999'"),
        (2, "i(year, 2013)", "year > 0", "ref=5"),
        (2, "i(year, bin=[4, 1])", "year > 0", "smaller first"),
        (2, "log(i(year))", "year > 0", "term of its own"),
        (2, "sunab(adopted, year):price", "year > 0", "outside interactions"),
        (4, "sunab(adopted, year)", "adopted > 0", "--where 'year < 2018'"),
        (4, "sunab(adopted, year)", "year != 2015", "no row at event time"),
    ],
)
def test_invalid_terms_are_refused(status, term, where, message):
    assert message in run_failing(status, "ols", f"sales ~ {term}", ADOPTION, "--where", where)


@pytest.mark.parametrize(
    ("term", "has_note"),
    [("treated", True), ("price", False), ("I(treated * (year > 2017))", False)],
)
def test_note_needs_a_staggered_absorbing_treatment(term, has_note):
    result = fit_json("ols", f"sales ~ {term} | store + year", ADOPTION)
    assert any("sunab" in note for note in result["notes"]) == has_note


def test_plot_has_an_event_time_axis(tmp_path):
    path = tmp_path / "event.svg"
    assert run_cli("ols", SUNAB, ADOPTION, "--plot", path).status == 0
    assert "Periods since treatment" in path.read_text()


def test_characters_without_a_font_are_reported():
    figure = Figure()
    figure.suptitle("é\U00030edd")
    assert "é" not in find_fallback_fonts(figure)[1]
    assert find_fallback_fonts(figure) != ([], set())


def test_att_can_be_tested_transformed_and_bootstrapped():
    options = ["--test", "att = 0", "--estimate", "double = 2 * b[att]", "--bootstrap", "99"]
    result = fit_json("ols", SUNAB, ADOPTION, *CLUSTERED, *options)
    [test], att = result["tests"], result["estimates"]["att"]
    expected = np.array(FIXEST["clustered"]["att"][-1:])
    assert_table_matches({"test": test}, expected)
    assert_table_matches({"double": result["estimates"]["double"]}, 2 * expected)
    assert att["bootstrap"] == pytest.approx(test["bootstrap"])


def test_nested_comparison_tests_the_reported_coefficient():
    formulas = [SUNAB, SUNAB.replace(" |", " + staff:year |")]
    comparison = fit_json("compare", *formulas, ADOPTION, *CLUSTERED)
    added = comparison["models"][1]["coefficients"]["staff:year"]
    assert comparison["tests"][0]["statistic"] == pytest.approx(added["statistic"] ** 2)


@pytest.mark.parametrize(
    "terms",
    [
        "i(year, ref=2013):staff | store + year",
        "staff * i(year, ref=2013) | store",
        "i(year, ref=2013) + i(year, staff, ref=2013) | store",
    ],
)
def test_pretrend_tests_only_the_interactions(terms):
    data = read_adoption()
    data["staff"] = data.groupby("store").staff.transform("first")
    dummies = {
        f"d{year}": (data.year == year) * data.staff for year in sorted({*data.year} - {2013})
    }
    fit = smf.ols(
        f"sales ~ {' + '.join(dummies)} + C(store) + C(year)", data.assign(**dummies)
    ).fit()
    pretrend = fit_json("ols", f"sales ~ {terms}", write_input(data))["diagnostics"]["pretrend"]
    assert pretrend["statistic"] == pytest.approx(fit.f_test("d2011 = 0, d2012 = 0").fvalue)
