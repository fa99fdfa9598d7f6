"""Weighted IV, LIML, GMM, first stages and Anderson-Rubin sets, on simulated data."""

import numpy as np
import pytest
import statsmodels.api as sm
from linearmodels import IV2SLS, IVGMM, IVLIML
from reference.simulated import (
    approx,
    assert_estimates,
    assert_same_numbers,
    fit_command,
    simulate_panel,
)
from support import fit_csv, get_statistic, run_failing, run_successfully, write_input

import regress_cli
from regress_cli.errors import UsageError

DATA = simulate_panel().assign(one=1.0)
FORMULA = "y ~ x + [p ~ q1 + q2 + z]"
VARIANTS = {"2sls": IV2SLS, "liml": IVLIML, "gmm": IVGMM}
COVARIANCES = [
    ("--cov classical", "unadjusted", {}),
    ("--cov hc1", "robust", {}),
    ("--cov cr1 --cluster shop", "clustered", {"clusters": DATA.shop}),
    ("--cov hac --lags 3", "kernel", {"bandwidth": 3}),
]


@pytest.fixture(autouse=True)
def save_data(use_temporary_directory):
    write_input(DATA)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("option", "kind", "settings"), COVARIANCES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_estimators_match_linearmodels(variant, option, kind, settings, is_weighted):
    weighting = {"weight_type": kind, **settings} if variant == "gmm" else {}
    variables = (DATA.y, DATA[["one", "x"]], DATA.p, DATA[["q1", "q2", "z"]])
    model = VARIANTS[variant](*variables, weights=DATA.w if is_weighted else None, **weighting)
    expected = model.fit(cov_type=kind, debiased=True, **settings)
    weights = "--weights w" * is_weighted
    result = fit_command(f"iv '{FORMULA}' --estimator {variant} {option} {weights}")
    assert result["estimator"] == variant
    assert result["fit"]["r2"] == approx(expected.rsquared)
    if (variant, kind) == ("gmm", "unadjusted"):  # linearmodels centers these residuals
        expected = IV2SLS(*variables, weights=DATA.w if is_weighted else None)
        expected = expected.fit(cov_type=kind, debiased=True)
    assert_estimates(result, expected.params, expected.cov)
    statistic = result["diagnostics"]["overidentification"]["statistic"]
    if variant == "gmm" and kind != "unadjusted":
        assert statistic == approx(expected.j_stat.stat)
    elif kind == "unadjusted" and not is_weighted:
        assert statistic == approx(expected.sargan.stat)


@pytest.mark.parametrize("variant", VARIANTS)
def test_frequency_weights_equal_repeated_rows(variant):
    command = f"iv '{FORMULA} | kind' --estimator {variant} --cov hc1"
    expected = fit_command(command, write_input(DATA.loc[DATA.index.repeat(DATA.copies)], "b.csv"))
    result = fit_command(f"{command} --weights copies --weight-type frequency")
    assert_same_numbers(result, expected, excluded=("/rows",))


@pytest.mark.parametrize("variant", VARIANTS)
def test_restriction_equals_substitution(variant):
    options = f"--estimator {variant} --cov hc1"
    result = fit_command(f"iv '{FORMULA}' --restrict 'x = 0.8' {options}")
    expected = fit_command(f"iv 'I(y - 0.8 * x) ~ [p ~ x + q1 + q2 + z]' {options}")
    for name in ("estimate", "std_error"):
        assert get_statistic(result, name)[[0, 2]] == approx(get_statistic(expected, name))


@pytest.mark.parametrize("variant", VARIANTS)
def test_absorbed_effects_equal_dummies(variant):
    absorbed = fit_command(f"iv '{FORMULA} | kind' --estimator {variant}")
    dummies = fit_command(f"iv '{FORMULA} + kind' --estimator {variant}")
    assert absorbed["coefficients"]["p"]["estimate"] == approx(
        dummies["coefficients"]["p"]["estimate"]
    )


def test_liml_jackknife_holds_the_k_class_instruments_fixed():
    regressors, instruments = DATA[["one", "x", "p"]], DATA[["one", "x", "q1", "q2", "z"]]
    fit = IVLIML(DATA.y, DATA[["one", "x"]], DATA.p, DATA[["q1", "q2", "z"]]).fit()
    stage_residuals = regressors - instruments.values @ np.linalg.lstsq(instruments, regressors)[0]
    k_class = regressors - fit.kappa * stage_residuals
    masks = [DATA.shop != shop for shop in range(9)]
    estimates = [
        np.linalg.solve(k_class[mask].T @ regressors[mask], k_class[mask].T @ DATA.y[mask])
        for mask in masks
    ]
    shifts = np.array(estimates) - fit.params.values
    result = fit_command(f"iv '{FORMULA}' --estimator liml --cov cr3 --cluster shop")
    assert_estimates(result, fit.params, 8 / 9 * shifts.T @ shifts)


def test_gmm_refuses_fewer_clusters_than_instruments():
    options = ("--estimator", "gmm", "--cluster", "kind")
    assert "--estimator 2sls" in run_failing(4, "iv", FORMULA, "data.csv", *options)


@pytest.mark.parametrize("methods", ["--methods wls,iv", "'y ~ x'"])
def test_comparison_weights_every_model(methods):
    models = fit_command(f"compare '{FORMULA}' {methods} --weights w --estimator liml")["models"]
    expected = fit_command(f"iv '{FORMULA}' --weights w --estimator liml")
    assert [model["weights"]["expression"] for model in models] == ["w", "w"]
    assert expected["coefficients"] in [model["coefficients"] for model in models]


def test_first_stage_table():
    expected = sm.WLS(DATA.p, DATA[["one", "x", "q1", "q2", "z"]], DATA.w).fit(cov_type="HC1")
    options = ("--weights", "w", "--weight-type", "sampling", "--show", "first-stage")
    result = regress_cli.fit("iv", FORMULA, DATA, weights="w", cov="hc1")
    for table in (fit_csv("iv", FORMULA, "data.csv", *options), result.to_frame("first-stage")):
        assert list(table.term) == ["Intercept", "x", "q1", "q2", "z"]
        assert set(table.instrumented) == {"p"}
        assert table.estimate.values == approx(expected.params)
        assert table.std_error.values == approx(expected.bse)
    with pytest.raises(UsageError, match="fitted by iv"):
        regress_cli.fit("ols", "y ~ x", DATA).to_frame("first-stage")


@pytest.mark.parametrize(
    ("option", "settings"),
    [
        ("", {}),
        ("--cov hc1", {"cov_type": "HC1"}),
        ("--cov cr1 --cluster unit", {"cov_type": "cluster", "cov_kwds": {"groups": DATA.unit}}),
    ],
)
@pytest.mark.parametrize("seed", range(8))
def test_anderson_rubin_set_inverts_the_f_test(seed, option, settings):
    data, count = simulate_panel(seed=seed).assign(one=1.0), 1 + seed % 3
    data["p"] -= (data.q1 + data.q2) * (0, 0.8, 1, 0.9)[seed % 4]
    names = ["q1", "q2", "z"][:count]
    write_input(data)
    result = fit_command(f"iv 'y ~ x + [p ~ {' + '.join(names)}]' --alpha 0.1 {option}")
    intervals = result["diagnostics"]["anderson_rubin"]["intervals"]

    def compute_p_value(value):
        fit = sm.OLS(data.y - value * data.p, data[["one", "x", *names]]).fit(**settings)
        return fit.f_test(np.eye(count + 2)[2:]).pvalue

    for bound in (bound for interval in intervals for bound in interval if bound is not None):
        assert compute_p_value(bound) == approx(0.1, 1e-6)
    for value in np.tan(np.linspace(-1.57, 1.57, 15)):
        is_inside = any(
            (low is None or low <= value) and (high is None or value <= high)
            for low, high in intervals
        )
        assert is_inside == (compute_p_value(value) >= 0.1)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ [p ~ q1 + x]", "is empty"),  # x has an effect of its own
        ("y ~ [copies ~ x]", "and below, or"),
        ("q2 ~ [copies ~ z]", "every value"),
    ],
)
def test_summary_describes_unusual_sets(formula, expected):
    summary = run_successfully("iv", formula, "data.csv", "--estimator", "liml")
    assert "LIML Regression Results" in summary
    assert expected in " ".join(summary.split())
