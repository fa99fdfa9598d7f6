"""Invariance of results under changes to the data or to the method of computation."""

import shlex

import numpy as np
import pytest
from reference.simulated import (
    approx,
    assert_estimates,
    assert_same_numbers,
    fit_command,
    simulate_panel,
)
from support import get_statistic, run_successfully, write_input

from regress_cli.data import sample

DATA = simulate_panel()
FORMULA = "'y ~ x + z + kind'"
PANEL_OPTIONS = "--panel unit --time time"
MODELS = [
    f"ols {FORMULA} --diagnostics --test 'x = 0, z = 0'",
    f"ols {FORMULA} --cov hc3 --restrict 'kind[T.b] = kind[T.c]' --diagnostics",
    f"ols {FORMULA} --cluster unit,shop",
    f"ols {FORMULA} --cluster shop --cov cr3",
    f"ols {FORMULA} --cov hac --lags 5",
    f"ols {FORMULA} --cov dk",
    "ols 'y ~ x + z | unit + shop' --cov hc2 --diagnostics",
    "wls 'y ~ x + z | unit + time' --weights w --cluster unit --cov cr3",
    f"wls {FORMULA} --weights copies --weight-type frequency --cluster shop --diagnostics",
    f"wls {FORMULA} --weights w --decay 0.8",
    f"gls {FORMULA} --cov hc1",
    f"gls {FORMULA} --variance 'x + w'",
    f"gls {FORMULA} --errors ar2",
    f"gls {FORMULA} --errors ar1 --drop-first --cov hac --diagnostics",
    f"gls {FORMULA} --errors random --cluster unit",
    "iv 'y ~ x + [p ~ q1 + q2]' --cov hac",
    "iv 'y ~ x + [p ~ q1 + q2] | unit' --cluster shop",
    "sur 'y ~ x + z' 'y2 ~ z' --iterate --cluster shop",
    "sur 'y ~ x + [p ~ q1 + q2]' 'y2 ~ z' --cov hac",
]
MODELS = [
    f"{model} {'--time row' if model.startswith('sur') else PANEL_OPTIONS}" for model in MODELS
]
parametrize_models = pytest.mark.parametrize("model", MODELS)


def fit_data(data, model):
    return fit_command(model, write_input(data.assign(row=data.index)))


def get_slope(result):
    equation = result["equations"]["y"] if "equations" in result else result
    return np.array([equation["coefficients"]["x"][name] for name in ("estimate", "std_error")])


@parametrize_models
def test_results_are_invariant_to_row_order(model):
    assert_same_numbers(fit_data(DATA.sample(frac=1, random_state=0), model), fit_data(DATA, model))


@parametrize_models
@pytest.mark.parametrize("block_rows", [3, 32])
def test_results_are_invariant_to_block_size(model, block_rows, monkeypatch):
    data = DATA.assign(x=DATA.x.mask(DATA.index % 23 == 3))
    expected = fit_data(data, model)
    monkeypatch.setattr(sample, "BLOCK_ROWS", block_rows)
    assert_same_numbers(fit_data(data, f"{model} --threads 1"), expected)


@parametrize_models
def test_output_is_identical_for_any_thread_count(model, monkeypatch):
    monkeypatch.setattr(sample, "BLOCK_ROWS", 32)
    arguments = [*shlex.split(model), write_input(DATA.assign(row=DATA.index)), "-f", "json"]
    assert run_successfully(*arguments, "--threads", 1) == run_successfully(
        *arguments, "--threads", 3
    )


@parametrize_models
@pytest.mark.parametrize(("y_scale", "x_scale"), [(1e40, 1e-9), (1e-90, 1e15)])
def test_units_scale_the_estimates_and_change_no_test(model, y_scale, x_scale):
    expected = fit_data(DATA, model)
    result = fit_data(DATA.assign(y=DATA.y * y_scale, x=DATA.x * x_scale, w=DATA.w * 1e6), model)
    assert get_slope(result) * x_scale / y_scale == approx(get_slope(expected), 1e-7)
    scale_dependent = [
        "estimate",
        "std_error",
        "conf_",
        "matrix",
        "sigma",
        "rss",
        "loglik",
        "/aic",
        "/bic",
        "response_mean",
    ]
    scale_dependent += ["condition", "log_variance", "residual_covariance", "anderson_rubin"]
    assert_same_numbers(result, expected, excluded=scale_dependent)
    if confidence_set := expected["diagnostics"].get("anderson_rubin"):
        bounds = np.array(result["diagnostics"]["anderson_rubin"]["intervals"])
        assert bounds / y_scale == approx(confidence_set["intervals"], 1e-7)


@parametrize_models
def test_shifting_changes_only_the_intercept(model):
    expected, result = (
        fit_data(DATA, model),
        fit_data(DATA.assign(y=DATA.y + 1e5, x=DATA.x - 1e4), model),
    )
    assert get_slope(result) == approx(get_slope(expected), 1e-7)
    # Whitening makes the constant vary, so powers of the fitted value depend on its level.
    reset = ["reset"] * ("gls" in model)
    shift_dependent = ("Intercept", "matrix", "condition", "log_variance", "response_mean", *reset)
    assert_same_numbers(result, expected, excluded=shift_dependent, tolerance=1e-5)


@pytest.mark.parametrize("effects", ["", "| unit", "| shop + time"])
@pytest.mark.parametrize(
    "covariance",
    [
        "--diagnostics",
        *(f"--cov hc{i}" for i in range(4)),
        "--cov hac",
        "--cov hac --lags 2 --panel unit",
        "--cov dk --time time",
        "--cluster shop",
        "--cluster unit,shop",
        "--cluster unit --cov cr3",
    ],
)
def test_frequency_weights_are_the_expanded_file(effects, covariance):
    model = f"'y ~ x + center(z) {effects}' {covariance} --test 'x = 1'"
    expected = fit_command(f"ols {model}", write_input(DATA.loc[DATA.index.repeat(DATA.copies)]))
    result = fit_command(f"wls {model} --weights copies --weight-type frequency", write_input(DATA))
    assert_same_numbers(result, expected, excluded=["/rows"])


@pytest.mark.parametrize(
    "effects", ["", "| unit", "| time", "| unit + time", "| unit + time + shop"]
)
@pytest.mark.parametrize("command", ["ols", "wls --weights w"])
def test_the_jackknife_is_refitting_without_each_cluster(command, effects):
    data = simulate_panel(units=6).iloc[3:]
    model = f"{command} 'y ~ x + z {effects}'"
    estimates = get_statistic(fit_data(data, model), "estimate")
    shifts = [
        get_statistic(fit_data(data[data.unit != u], model), "estimate") - estimates
        for u in range(6)
    ]
    result = fit_data(data, f"{model} --cluster unit --cov cr3")
    assert_estimates(result, estimates, 5 / 6 * np.transpose(shifts) @ shifts)


@pytest.mark.parametrize(
    "model",
    [
        "ols 'y ~ x + z | unit + shop + time' --cluster unit",
        "wls 'y ~ x + I(unit * 0.3 + time**2) + z | unit + time' --weights w --cov hc1",
        "iv 'y ~ x + [p ~ q1 + q2] | unit + shop'",
        "ols 'I(x / 3 + sqrt(unit) + sqrt(shop)) ~ x | unit + shop'",
    ],
)
def test_direct_and_iterative_absorption_agree(model, monkeypatch):
    direct = fit_data(DATA, model)
    monkeypatch.setattr("regress_cli.solvers.effects.direct.MAX_DIRECT_LEVELS", 0)
    iterated = fit_data(DATA, model)
    assert_same_numbers(iterated, direct)
    assert iterated["warnings"] == direct["warnings"]
