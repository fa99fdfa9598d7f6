"""Every option combination fits or is rejected; an undefined statistic is null with a warning."""

import json
import re
import shlex
from itertools import product

import numpy as np
import pytest
from reference.simulated import approx, fit_command, flatten_result, simulate_panel
from support import get_statistic, run_cli, run_failing, write_input

DATA = simulate_panel()
ROW = np.arange(len(DATA))
DATA = DATA.assign(
    row=ROW,
    constant=3.3,
    line=1 + 2 * DATA.x - DATA.z,
    spike=1 * (ROW == 4),
    parity=ROW % 2,
    double_x=2 * DATA.x,
    unit_constant=np.sqrt(DATA.unit),
    explosive=1.05**ROW,
    sparse_time=ROW**2 * 7 + ROW % 3,
)


@pytest.fixture(autouse=True)
def save_data(use_temporary_directory):
    write_input(DATA)


ESTIMATORS = [
    "ols",
    *(
        f"wls --weights copies --weight-type {kind}"
        for kind in ("precision", "frequency", "sampling")
    ),
    "wls --decay 0.97",
    *(f"gls --errors {model}" for model in ("hetero", "binned", "ar1", "random")),
    "gls --sigma variances.npy",
    "gls --sigma matrix.npy",
    "iv",
    "sur",
]
COVARIANCES = {
    "classical": "--cov classical",
    **{kind: f"--cov {kind}" for kind in ("hc0", "hc1", "hc2", "hc3", "hac")},
    "dk": "--cov dk --time time",
    "cluster": "--cluster shop",
    "two-way": "--cluster unit,time",
    **{kind: f"--cluster unit --cov {kind}" for kind in ("cr2", "cr3")},
}


def is_unsupported(estimator, covariance, effects):
    return (
        (effects and estimator.startswith(("gls", "sur")))
        or (estimator in ("iv", "sur") and covariance in ("hc2", "hc3", "cr2"))
        or (estimator == "sur" and covariance == "dk")
        or ("matrix" in estimator and covariance in ("dk", "cluster", "two-way", "cr2", "cr3"))
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_combination_fits_or_is_rejected_naming_the_cause(estimator):
    np.save("variances.npy", DATA.w)
    np.save("matrix.npy", 0.5 ** np.abs(ROW - ROW[:, None]))
    formula = {"iv": "y ~ x + [p ~ q1 + q2]", "sur": "y, y2 ~ x"}.get(estimator, "y ~ x")
    for covariance, effects in product(COVARIANCES, ["", " | unit + time"]):
        has_units = covariance in ("hac", "dk") or estimator.endswith(("0.97", "ar1", "random"))
        options = COVARIANCES[covariance] + " --panel unit" * (has_units and estimator != "sur")
        arguments = [*shlex.split(f"{estimator} {options}"), formula + effects, "data.csv"]
        if is_unsupported(estimator, covariance, effects):
            message = run_failing(2, *arguments)
            causes = ["absorb", "effects"] if effects else []
            causes += ["--sigma"] if "matrix" in estimator else []
            causes += COVARIANCES[covariance].split()
            assert any(cause in message for cause in causes), (arguments, message)
            continue
        process = run_cli(*arguments, "-f", "json")
        assert process.status == 0, (arguments, process.err)
        result = json.loads(process.out)
        equation = result["equations"]["y"] if estimator == "sur" else result
        assert equation["coefficients"]["x"]["std_error"] > 0, arguments
        assert 0 < equation["coefficients"]["x"]["p_value"] < 1, arguments


# Command, path of the null, and patterns that one warning must match: the statistic and the cause.
UNDEFINED_STATISTICS = [
    ("ols 'constant ~ x'", "fit/r2", ["R-squared", "constant"]),
    ("ols 'constant ~ x' --restrict 'x = 1'", "fit/r2", ["R-squared", "constant"]),
    ("ols 'constant ~ x | unit' --cluster unit", "fit/r2", ["R-squared", "constant"]),
    ("ols 'line ~ x + z' --cov hc3", "coefficients/x/std_error", ["standard error", "exact"]),
    ("ols 'line ~ x + z'", "fit/loglik", ["likelihood", "exact"]),
    ("ols 'unit_constant ~ x | unit'", "fit/r2_within", ["exact"]),
    (
        "ols 'y ~ x + spike' --cov hc2",
        "coefficients/spike/std_error",
        ["no standard error", "'spike'", "leverage"],
    ),
    (
        "ols 'y ~ parity' --cluster parity",
        "coefficients/parity/std_error",
        ["no standard error", "'parity'", "cluster"],
    ),
    (
        "ols 'y ~ x + spike' --cluster unit --cov cr3",
        "coefficients/spike/p_value",
        ["no standard error", "'spike'", "cluster"],
    ),
    ("ols 'y ~ x + z' --cluster parity", "fit/f", ["no F test", "2 clusters"]),
    ("ols 'y ~ x' --panel row --time time", "diagnostics/durbin_watson", ["Durbin-Watson"]),
    ("ols 'I(center(x) + 5) ~ 0 + center(x)'", "diagnostics/skew", ["skew", "equal|constant"]),
    ("ols 'y ~ x' --where 'row < 7'", "diagnostics/omnibus/statistic", ["omnibus", "8"]),
    ("ols 'y ~ parity' --diagnostics", "diagnostics/reset/statistic", ["no RESET", "regressors"]),
    ("ols 'y ~ 1' --diagnostics", "diagnostics/reset/statistic", ["no RESET", "regressors"]),
    ("ols 'y ~ x | unit' --diagnostics", "diagnostics/reset/statistic", ["no RESET", "absorbing"]),
    (
        "ols 'y ~ x + z' --restrict 'x = 1' --test 'x = 1'",
        "tests/0/statistic",
        ["'x = 1'", "imposed|restrict"],
    ),
    ("wls 'y ~ x + z' --decay 0.000001", "fit/sigma", ["standard (deviation|error)", "decay"]),
    ("iv 'y ~ [x ~ double_x]'", "diagnostics/wu_hausman/statistic", ["instruments", "exact"]),
    (
        "iv 'y ~ [p ~ q1 + q2]' --cluster parity",
        "diagnostics/first_stage/p/statistic",
        ["instruments", "clusters"],
    ),
    ("sur 'y ~ x + z' 'y2 ~ z' --cluster parity", "equations/y/fit/f", ["no F test", "2 clusters"]),
]


@pytest.mark.parametrize(("command", "path", "patterns"), UNDEFINED_STATISTICS)
def test_an_undefined_statistic_is_null_with_its_own_warning(command, path, patterns):
    result = fit_command(command)
    assert flatten_result(result)[f"/{path}"] is None
    warnings = result["warnings"]
    assert any(all(re.search(pattern, text) for pattern in patterns) for text in warnings), warnings


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("ols 'y ~ x + double_x'", "'double_x' as collinear"),
        ("ols 'y ~ x + unit_constant | unit'", "'unit_constant' as absorbed"),
        ("iv 'y ~ x + [p ~ q1 + double_x]'", "'double_x' as adding nothing"),
        ("iv 'y ~ [w ~ q1]'", "weak instruments"),
        ("ols 'y ~ x + z' --cluster parity,kind", "negative eigenvalues"),
        ("ols 'y ~ x' --cov hac --lags 3 --time sparse_time", "no autocorrelation"),
    ],
)
def test_warnings(command, warning):
    assert warning in " ".join(fit_command(command)["warnings"])


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("ols 'y ~ x + z' --where 'row < 3'", "too few rows"),
        ("ols 'y ~ x' --cluster constant", "one cluster"),
        ("ols 'y ~ unit_constant | unit'", "absorbed"),
        ("ols 'y ~ I(x * 1e200)'", "rescale"),
        ("ols 'I(y * 1e-100) ~ I(x * 1e100)'", "rescale"),
        ("gls 'line ~ x + z'", "fits exactly"),
        ("gls 'line ~ x + z' --errors ar1", "rho is unknown"),
        ("gls 'explosive ~ x' --errors ar1", "not stationary"),
        ("gls 'row ~ 1' --errors ar1 --drop-first", "did not converge"),
        ("gls 'y ~ x' --errors ar1 --time sparse_time", "without a gap"),
        ("gls 'y ~ x' --errors binned --bin-width 1e-9", "--bin-width"),
        ("gls 'y ~ x' --errors random --panel row", "several rows"),
        ("gls 'y ~ x' --sigma ones.npy", "singular"),
        ("iv 'y ~ x + [p ~ double_x]'", "not identified"),
        ("iv 'y ~ [x + p ~ q1]'", "not identified"),
        ("sur 'y ~ x' 'line ~ x + z'", "fits exactly"),
        ("sur 'y ~ x' 'rest: I(1 - y) ~ x'", "add up to a constant"),
        ("sur 'y ~ x' --panel unit --time time", "too few for 12 equations"),
    ],
)
def test_an_inestimable_model_is_an_error(command, reason):
    np.save("ones.npy", np.ones((len(DATA), len(DATA))))
    assert reason in run_failing(4, *shlex.split(command), "data.csv")


def test_absorbing_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr("regress_cli.solvers.effects.direct.MAX_DIRECT_LEVELS", 0)
    monkeypatch.setattr("regress_cli.solvers.effects.iterative.MAX_ITERATIONS", 1)
    assert "converge" in run_failing(4, "ols", "y ~ x | unit + shop + time + kind", "data.csv")


def test_a_row_of_leverage_one_does_not_affect_other_standard_errors():
    with_spike = fit_command("ols 'y ~ x + spike' --cov hc3")
    without = fit_command("ols 'y ~ x' --cov hc3 --where 'spike == 0'")
    assert get_statistic(with_spike, "std_error")[:2] == approx(get_statistic(without, "std_error"))


def test_a_coefficient_fixed_by_joint_restrictions_has_zero_standard_error():
    result = fit_command("ols 'y ~ x + z + p' --restrict 'x + 0.1*z + 0.3*p = 3, z + 3*p = 10'")
    assert result["coefficients"]["x"]["estimate"] == approx(2, 1e-15)
    assert result["coefficients"]["x"]["std_error"] == 0


def test_an_intercept_only_model_has_zero_r_squared():
    assert fit_command("ols 'y ~ 1'")["fit"]["r2"] == 0
