"""The Python interface against statsmodels, and against the command line that wraps it."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import regress_cli as regress
from tests.support import ROOT, SAMPLES, fit_json, read_sample, run_successfully

WAGES, FORMULA = SAMPLES / "wages.csv", "wage ~ educ + exper + region"


@pytest.mark.parametrize("load", [str, lambda path: path, pd.read_csv, pl.read_csv, pl.scan_csv])
def test_each_kind_of_data_gives_the_estimates_of_statsmodels(load):
    actual = regress.fit("ols", FORMULA, load(WAGES), cov="hc1").to_frame().set_index("term")
    expected = smf.ols(FORMULA, read_sample("wages")).fit(cov_type="HC1")
    assert_allclose(actual.estimate[expected.params.index], expected.params, rtol=1e-9)
    assert_allclose(actual.std_error[expected.params.index], expected.bse, rtol=1e-9)


def test_text_and_json_are_those_of_the_command():
    result = regress.fit("ols", FORMULA, WAGES, cluster="worker")
    arguments = ("ols", FORMULA, WAGES, "--cluster", "worker")
    assert str(result) == run_successfully(*arguments)
    assert json.loads(result.to_text("json")) == fit_json(*arguments)
    assert "<table" in result._repr_html_()


def test_saved_result_predicts_as_statsmodels():
    data = read_sample("wages").dropna()
    regress.fit("ols", FORMULA, data).save("model.json")
    new_rows = data.iloc[::40]
    actual = regress.load_result("model.json").predict(new_rows)
    expected = smf.ols(FORMULA, data).fit().get_prediction(new_rows).summary_frame()
    assert actual.index.equals(new_rows.index)
    assert_allclose(actual.fitted, expected["mean"], rtol=1e-9)
    assert_allclose(actual.pred_low, expected.obs_ci_lower, rtol=1e-9)


@pytest.mark.parametrize("cov", ["classical", "hc1", "hc3"])
def test_groups_fitted_together_match_separate_fits(cov):
    data = read_sample("grunfeld")
    results = regress.fit("ols", "invest ~ value + capital", data, by="firm", cov=cov)
    assert len(results) == data.firm.nunique()
    for actual in results:
        rows = data[data.firm.astype(str) == actual.group["firm"]]
        expected = smf.ols("invest ~ value + capital", rows).fit(
            cov_type="nonrobust" if cov == "classical" else cov.upper()
        )
        assert actual.coefficients["value"].std_error == pytest.approx(expected.bse["value"])
        assert actual.fit["f"] == pytest.approx(expected.fvalue)
        assert actual.fit["aic"] == pytest.approx(expected.aic)


@pytest.mark.parametrize("options", [["--strict"], ["--show", "coefficients"], ["--threads", "1"]])
def test_output_and_runtime_options_change_no_digit(options):
    arguments = ("ols", "invest ~ value", SAMPLES / "grunfeld.csv", "--by", "firm", "-f", "csv")
    assert run_successfully(*arguments, *options) == run_successfully(*arguments)


def test_windows_are_a_result_set():
    data = read_sample("fund")
    windows = regress.fit("ols", "fund ~ stocks", data, window=60)
    expected = smf.ols("fund ~ stocks", data.tail(60)).fit()
    assert len(windows) == len(windows.to_frame()) == len(data) - 59
    assert windows[-1]["stocks"] == pytest.approx(expected.params["stocks"])


def test_compare_takes_results_and_paths():
    first = regress.fit("ols", "wage ~ educ", WAGES)
    regress.fit("ols", "wage ~ educ + exper", WAGES).save("second.json")
    comparison = regress.compare([first, "second.json"])
    assert [model.formula for model in comparison.models] == ["wage ~ educ", "wage ~ educ + exper"]
    assert "\\begin{tabular}" in comparison.to_text("latex", stars=True)


@pytest.mark.parametrize(
    ("method", "formula", "options", "error", "expected"),
    [
        ("olss", FORMULA, {}, regress.UsageError, "no method"),
        ("ols", FORMULA, {"clustr": "worker"}, regress.UsageError, "--cluster"),
        ("ols", FORMULA, {"alpha": 5}, regress.UsageError, "between 0 and 1"),
        ("ols", "wage ~ edu", {}, regress.UsageError, "educ"),
        ("ols", FORMULA, {"where": "educ > 99"}, regress.RegressError, "--where"),
    ],
)
def test_errors_are_exceptions(method, formula, options, error, expected):
    with pytest.raises(error, match=expected):
        regress.fit(method, formula, WAGES, **options)


def test_warnings_are_values(capsys):
    result = regress.fit("ols", "wage ~ educ + I(2 * educ)", WAGES)
    assert any("collinear" in warning for warning in result.warnings)
    assert capsys.readouterr() == ("", "")


def test_changing_the_frame_after_the_fit_changes_no_result():
    data = read_sample("grunfeld")
    expected = smf.ols("invest ~ value", data).fit().resid
    result = regress.fit("ols", "invest ~ value", data)
    data.loc[:, "value"] = 0.0
    assert_allclose(result.to_frame("rows").residual, expected, atol=1e-8)


def test_concurrent_calls_match_least_squares():
    def measure_error(seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, 20_000))
        result = regress.fit("ols", "y ~ x", pd.DataFrame({"x": x, "y": seed * x + noise}))
        return result.coefficients["x"].estimate - np.polyfit(x, seed * x + noise, 1)[0]

    with ThreadPoolExecutor(8) as pool:
        assert_allclose(list(pool.map(measure_error, range(16))), 0, atol=1e-10)


PROCESS_STATE_SCRIPT = """
import gc, logging, os, signal, sys, threading
import matplotlib, numpy, pandas, polars, scipy.special
import regress_cli as regress

def get_state():
    return (
        gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), numpy.geterr(), dict(os.environ),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
        logging.root.manager.disable, matplotlib.rcParams["font.size"],
        sys.modules["pandas"], [name for name, module in sys.modules.items() if module is None],
        threading.active_count(), sys.get_lazy_imports(),
    )

before = get_state()
regress.fit("ols", "wage ~ educ + region | year", sys.argv[1], cluster="worker").plot("a.png")
assert get_state() == before
"""


def test_the_process_is_left_unchanged():
    command = [sys.executable, "-c", PROCESS_STATE_SCRIPT, WAGES]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_save_stores_effects_on_request():
    data = read_sample("grunfeld")
    regress.fit("ols", "invest ~ value | firm", data).save("model.json", save_effects=True)
    expected = smf.ols("invest ~ value + C(firm)", data).fit().fittedvalues
    assert_allclose(regress.predict("model.json", data).fitted, expected, atol=1e-8)


def test_saved_groups_keep_their_failures():
    data = read_sample("wages").dropna()
    data = data[(data.region != "west") | (data.index == data.index[data.region == "west"][0])]
    results = regress.fit("ols", "wage ~ exper | year", data, by="region")
    results.save("groups.json", save_effects=True)
    loaded = regress.load_result("groups.json")
    assert len(loaded) == data.region.nunique() - 1
    assert [failure.partition(":")[0] for failure in loaded.failures] == ["region = west"]


def test_saved_comparison_opens_whole():
    path = ROOT / "tests/saved/comparison.json"
    assert json.loads(regress.load_result(path).to_text("json")) == json.loads(path.read_text())


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda result: result.to_text(cluster="firm"), "no keyword 'cluster'"),
        (lambda result: result.to_text(output="a.txt"), "no keyword 'output'"),
        (lambda result: result.to_text(stars=True), "only to the result of compare"),
        (lambda result: result.to_text("json", digits=2), "--digits does not apply"),
        (lambda result: result.to_text("csv", title="A"), "--title applies only"),
        (lambda result: result.to_text(label="edcu=A"), "matches no variable"),
        (lambda result: result.save("a.json", save_effects=True), "needs absorbed effects"),
        (lambda result: result.save("a.tex", save_effects=True), "only to a JSON result"),
        (lambda result: result.plot("a.png", digits=2), "no keyword 'digits'"),
        (lambda result: result.predict(WAGES, format="latex"), "only to a file"),
        (lambda result: regress.compare([result] * 2).save("a.csv", stars=True), "for reading"),
        (lambda result: regress.describe(WAGES, title="A"), "only to a file"),
        (lambda result: regress.predict(5, WAGES), "expected the path"),
    ],
)
def test_keyword_without_effect_is_refused(call, expected):
    with pytest.raises(regress.UsageError, match=expected):
        call(regress.fit("ols", "wage ~ educ", WAGES))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"diagnostics": "no"}, "True or False"),
        ({"cluster": pd.Series([1, 2])}, "not a Series"),
        ({"label": {"educ": "Schooling"}}, "not a dict"),
        ({"delimiter": 5}, "punctuation"),
        ({"encoding": 5}, "known encoding"),
    ],
)
def test_value_of_the_wrong_type_is_refused(options, expected):
    with pytest.raises(regress.UsageError, match=expected):
        regress.fit("ols", FORMULA, WAGES, **options)


@pytest.mark.parametrize("value", [0, np.False_])
def test_false_flag_of_another_type_is_off(value):
    assert isinstance(regress.fit("ols", FORMULA, WAGES, expanding=value), regress.Result)


def test_unmatched_label_is_among_the_warnings():
    result = regress.fit("ols", FORMULA, WAGES, label="edcu=Schooling")
    assert any("matches no variable" in warning for warning in result.warnings)


def make_series(index):
    return pd.DataFrame({"y": np.random.default_rng(0).normal(size=len(index))}, index)


def test_unnamed_date_index_is_a_time_column():
    data = make_series(pd.date_range("2020-01-01", periods=30))
    with pytest.raises(regress.DataError, match="--time column_1"):
        regress.fit("ols", "y ~ lag(y)", data[::-1])
    result = regress.fit("ols", "y ~ lag(y)", data[::-1], time="column_1")
    expected = smf.ols("y ~ y.shift()", data).fit().params
    assert_allclose(result.to_frame().estimate, expected)
    pd.testing.assert_index_equal(
        result.predict(data, horizon=2).index,
        pd.date_range("2020-01-01", periods=32),
        check_freq=False,
    )


@pytest.mark.parametrize("zone", ["America/New_York", "UTC"])
@pytest.mark.parametrize(("start", "frequency"), [("2020-10-01", "D"), ("2020-10-30 18:00", "h")])
def test_horizon_crosses_the_end_of_daylight_time(start, frequency, zone):
    expected = pd.date_range(start, periods=40, freq=frequency, tz=zone, name="t")
    data = make_series(expected[:30])
    actual = regress.fit("ols", "y ~ lag(y)", data, time="t").predict(data, horizon=10)
    pd.testing.assert_index_equal(actual.index, expected, check_freq=False)


def test_result_set_can_be_pickled():
    results = regress.fit("ols", "wage ~ educ", WAGES, by="year")
    assert pickle.loads(pickle.dumps(results)).to_text("json") == results.to_text("json")


def test_table_of_nested_effects_has_a_warning():
    data = read_sample("grunfeld").assign(decade=lambda frame: frame.year // 10)
    table = regress.fit("ols", "invest ~ value | year + decade", data).to_frame("effects")
    assert any("one solution of many" in warning for warning in table.attrs["warnings"])
