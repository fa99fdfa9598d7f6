"""Instruments and systems, against linearmodels and statsmodels on the same simulated data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linearmodels import IV2SLS, IV3SLS, IVGMM, SUR
from reference.simulated import (
    approx,
    assert_estimates,
    fit_command,
    get_statistic_and_p_value,
    simulate_panel,
)
from scipy.linalg import block_diag
from statsmodels.multivariate.manova import MANOVA
from support import get_statistic, write_input

DATA = simulate_panel().assign(one=1.0)
ROW_COUNT = len(DATA)
IV_COMMAND = "iv 'y ~ x + [p ~ q1 + q2 + z]'"
EQUATIONS = {"y": ["one", "x", "z"], "y2": ["one", "z"], "y3": ["one", "x", "q1", "q2"]}
SUR_COMMAND = "sur 'y ~ x + z' 'y2 ~ z' 'y3 ~ x + q1 + q2'"
COEFFICIENT_COUNT = 9


@pytest.fixture(autouse=True)
def save_data(use_temporary_directory):
    write_input(DATA)


def build_iv_model(estimator, **options):
    return estimator(DATA.y, DATA[["one", "x"]], DATA.p, DATA[["q1", "q2", "z"]], **options)


@pytest.mark.parametrize(
    ("option", "kind", "settings"),
    [
        ("--cov hc1", "robust", {}),
        ("--cov cr1 --cluster shop", "clustered", {"clusters": DATA.shop}),
        ("--cov hac --lags 3", "kernel", {"bandwidth": 3}),
    ],
)
def test_two_stage_least_squares_and_hansen_j(option, kind, settings):
    result = fit_command(f"{IV_COMMAND} {option}")
    expected = build_iv_model(IV2SLS).fit(cov_type=kind, debiased=True, **settings)
    assert_estimates(result, expected.params, expected.cov)
    statistics = [result["fit"][name] for name in ("r2", "adj_r2", "f")]
    assert statistics == approx(
        [expected.rsquared, expected.rsquared_adj, expected.f_statistic.stat]
    )
    j = build_iv_model(IVGMM, weight_type=kind, **settings).fit().j_stat
    assert get_statistic_and_p_value(result["diagnostics"]["overidentification"]) == approx(
        [j.stat, j.pval]
    )


def test_two_endogenous_regressors():
    result = fit_command("iv 'y ~ [p + y3 ~ q1 + q2 + x]'")
    model = IV2SLS(DATA.y, DATA.one, DATA[["p", "y3"]], DATA[["q1", "q2", "x"]])
    expected, actual = model.fit(cov_type="unadjusted", debiased=True), result["diagnostics"]
    assert_estimates(result, expected.params, expected.cov)
    assert actual["overidentification"]["statistic"] == approx(expected.sargan.stat)
    stages = [sm.OLS(DATA[name], DATA[["one", "q1", "q2", "x"]]).fit() for name in ("p", "y3")]
    assert [t["statistic"] for t in actual["first_stage"].values()] == approx(
        [s.fvalue for s in stages]
    )
    controls = np.column_stack([DATA[["one", "p", "y3"]], *(stage.resid for stage in stages)])
    test = sm.OLS(DATA.y, controls).fit().f_test(np.eye(5)[3:])
    assert get_statistic_and_p_value(actual["wu_hausman"]) == approx([test.fvalue, test.pvalue])


def build_sur_model():
    return SUR({name: (DATA[name], DATA[terms]) for name, terms in EQUATIONS.items()})


def stack_statistic(result, name):
    return np.concatenate(
        [get_statistic(equation, name) for equation in result["equations"].values()]
    )


def assert_system(result, estimates, covariance, tolerance=1e-8):
    assert stack_statistic(result, "estimate") == approx(estimates, tolerance)
    assert np.array(result["covariance"]["matrix"]) == approx(covariance, tolerance)


def test_two_step_summary():
    result, expected = (
        fit_command(SUR_COMMAND),
        build_sur_model().fit(method="gls", cov_type="unadjusted"),
    )
    assert_system(result, expected.params, expected.cov)
    assert stack_statistic(result, "p_value") == approx(expected.pvalues, 1e-6)
    assert np.array(result["residual_covariance"]) == approx(expected.sigma)
    assert result["fit"]["mcelroy_r2"] == approx(expected.system_rsquared["mcelroy"])
    for name, equation in result["equations"].items():
        expected_equation = expected.equations[name]
        statistics = [equation["fit"][key] for key in ("r2", "adj_r2", "rss", "chi2")]
        assert statistics == approx(
            [
                expected_equation.rsquared,
                expected_equation.rsquared_adj,
                expected_equation.resid_ss,
                expected_equation.f_statistic.stat,
            ]
        )
    ols = build_sur_model().fit(method="ols")
    assert np.array(result["residual_correlation"]) == approx(ols.resids.corr())
    test = ols.breusch_pagan()
    assert get_statistic_and_p_value(result["diagnostics"]["breusch_pagan"]) == approx(
        [test.stat, test.pval]
    )


def test_iterated_sur():
    expected = build_sur_model().fit(method="gls", cov_type="unadjusted", iterate=True, tol=1e-12)
    assert_system(fit_command(f"{SUR_COMMAND} --iterate"), expected.params, expected.cov, 1e-6)


@pytest.mark.parametrize(
    ("option", "settings", "factor"),
    [
        ("--cov hc0", {"cov_type": "robust"}, 1),
        ("--cov hc1", {"cov_type": "robust"}, ROW_COUNT / (ROW_COUNT - 3)),
        ("--cov hac --lags 2", {"cov_type": "kernel", "bandwidth": 2}, ROW_COUNT / (ROW_COUNT - 3)),
        (
            "--cluster shop --cov cr1",
            {"cov_type": "clustered", "clusters": DATA[["shop"]].to_numpy()},
            9 / 8 * (ROW_COUNT - 1) / (ROW_COUNT - 3),
        ),
    ],
)
def test_robust_systems_take_k_as_the_mean_per_equation(option, settings, factor):
    expected = build_sur_model().fit(method="gls", **settings)
    assert_system(fit_command(f"{SUR_COMMAND} {option}"), expected.params, factor * expected.cov)


@pytest.mark.parametrize(("option", "kind"), [("", "unadjusted"), ("--cov hc0", "robust")])
def test_restrictions_across_equations(option, kind):
    model, matrix = build_sur_model(), np.zeros((2, COEFFICIENT_COUNT))
    matrix[0, [1, 6]], matrix[1, [2, 4]] = (1, -1), (1, 1)
    model.add_constraints(pd.DataFrame(matrix), pd.Series([0, 0.25]))
    expected = model.fit(method="gls", cov_type=kind)
    result = fit_command(f"{SUR_COMMAND} {option} --restrict '[y]x = [y3]x, [y]z + [y2]z = 0.25'")
    assert_system(result, expected.params, expected.cov)


def test_equation_chi2_tests_only_unrestricted_slopes():
    equation = fit_command(f"{SUR_COMMAND} --restrict '[y]z = 0'")["equations"]["y"]
    assert equation["fit"]["chi2"] == approx(equation["coefficients"]["x"]["statistic"] ** 2)


@pytest.mark.parametrize(("option", "kind"), [("", "unadjusted"), ("--cov hc0", "robust")])
def test_three_stage_least_squares(option, kind):
    model = IV3SLS(
        {
            "y": (DATA.y, DATA[["one", "x"]], DATA.p, DATA[["q1", "q2", "z"]]),
            "y2": (DATA.y2, DATA[["one", "z"]], None, None),
        }
    )
    expected = model.fit(method="gls", cov_type=kind)
    result = fit_command(f"sur 'y ~ x + [p ~ q1 + q2]' 'y2 ~ z' {option}")
    assert_system(result, expected.params, expected.cov)
    assert result["equations"]["y"]["fit"]["rss"] == approx(expected.equations["y"].resid_ss)


def test_stacked_is_one_gls_regression():
    sigma = np.kron(build_sur_model().fit(method="ols").sigma, np.eye(ROW_COUNT))
    x = block_diag(*(DATA[terms] for terms in EQUATIONS.values()))
    expected = sm.GLS(DATA[list(EQUATIONS)].to_numpy().T.ravel(), x, sigma).fit()
    result = fit_command(f"{SUR_COMMAND} --stacked")
    assert_system(result, expected.params, expected.cov_params())
    assert stack_statistic(result, "p_value") == approx(expected.pvalues, 1e-6)
    statistics = [result["fit"][name] for name in ("r2", "adj_r2", "f", "loglik", "aic", "bic")]
    names = ("rsquared", "rsquared_adj", "fvalue", "llf", "aic", "bic")
    assert statistics == approx([getattr(expected, name) for name in names])


def test_a_panel_is_the_system_of_its_units():
    long = simulate_panel(units=3, periods=30)
    wide = long.pivot(index="time", columns="unit", values=["y", "x"])
    model = SUR({str(u): (wide.y[u], sm.add_constant(wide.x[u].rename("x"))) for u in range(3)})
    expected = model.fit(method="gls", cov_type="robust")
    write_input(long.sample(frac=1, random_state=0))
    result = fit_command("sur 'y ~ x' --panel unit --time time --cov hc0")
    assert_system(result, expected.params, expected.cov)


@pytest.mark.parametrize("terms", [["Intercept"], ["w", "z"], ["w", "z", "q2"]])
def test_the_same_hypothesis_in_every_equation_gets_wilks_test(terms):
    names = ["Intercept", "x", "w", "z", "q2"]
    model = MANOVA.from_formula("y + y2 + y3 ~ x + w + z + q2", DATA)
    matrix = np.eye(5)[[names.index(term) for term in terms]]
    expected = model.mv_test([("", matrix)]).results[""]["stat"].loc["Wilks' lambda"]
    hypothesis = ", ".join(f"[*]{term} = 0" for term in terms)
    test = fit_command(f"sur 'y, y2, y3 ~ x + w + z + q2' --test '{hypothesis}'")["tests"][0]
    assert [*get_statistic_and_p_value(test), test["df_denominator"]] == approx(
        expected[["F Value", "Pr > F", "Den DF"]]
    )
