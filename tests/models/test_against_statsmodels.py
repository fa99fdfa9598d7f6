"""Single equations, against statsmodels run on the same simulated data."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from reference.simulated import (
    approx,
    assert_estimates,
    fit_command,
    get_statistic_and_p_value,
    simulate_panel,
)
from statsmodels.stats import diagnostic, stattools
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.tsa.arima_process import arma_acovf
from support import fit_csv, get_statistic, write_input

DATA = simulate_panel()
Y, X = DATA.y.to_numpy(), sm.add_constant(DATA[["x", "z"]].to_numpy())
OLS = sm.OLS(Y, X).fit()
FORMULA = "'y ~ x + z'"

# Our options, and statsmodels' arguments to `fit`.
COVARIANCES = {
    "": {},
    **{f"--cov hc{i}": {"cov_type": f"HC{i}"} for i in range(4)},
    "--cluster shop --cov cr1": {"cov_type": "cluster", "cov_kwds": {"groups": DATA.shop}},
    "--cov hac --lags 3": {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}},
}


@pytest.fixture(autouse=True)
def save_data(use_temporary_directory):
    write_input(DATA)


def assert_summary(result, expected):
    assert_estimates(result, expected.params, expected.cov_params())
    assert get_statistic(result, "statistic") == approx(expected.tvalues)
    assert get_statistic(result, "p_value") == approx(expected.pvalues, 1e-6)
    limits = np.column_stack(
        [get_statistic(result, "conf_low"), get_statistic(result, "conf_high")]
    )
    assert limits == approx(expected.conf_int())
    counts = [result[name] for name in ("nobs", "df_model", "df_resid")]
    assert counts == [expected.nobs, expected.df_model, expected.df_resid]
    names = {"r2": "rsquared", "adj_r2": "rsquared_adj", "rss": "ssr", "f": "fvalue"}
    names |= {"f_p_value": "f_pvalue", "loglik": "llf", "aic": "aic", "bic": "bic"}
    for key, attribute in names.items():
        assert result["fit"][key] == approx(getattr(expected, attribute), 1e-7), key
    assert result["fit"]["sigma"] ** 2 == approx(expected.scale)

    actual, residuals = result["diagnostics"], np.asarray(expected.wresid)
    jarque_bera = [
        *get_statistic_and_p_value(actual["jarque_bera"]),
        actual["skew"],
        actual["kurtosis"],
    ]
    assert jarque_bera == approx(stattools.jarque_bera(residuals))
    assert get_statistic_and_p_value(actual["omnibus"]) == approx(
        stattools.omni_normtest(residuals)
    )
    assert actual["durbin_watson"] == approx(stattools.durbin_watson(residuals))
    assert actual["condition_number"] == approx(expected.condition_number)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("formula", ["y ~ kind + x * z", "y ~ 0 + x + z", "y ~ x"])
@pytest.mark.parametrize("command", ["ols", "wls --weights w"])
def test_summary(command, formula, covariance):
    model = smf.wls(formula, DATA, weights=1 if command == "ols" else DATA.w)
    expected = model.fit(use_t=True, **COVARIANCES[covariance])
    assert_summary(fit_command(f"{command} '{formula}' {covariance}"), expected)


def test_a_full_set_of_dummies_counts_as_a_constant():
    assert_summary(fit_command("ols 'y ~ 0 + kind + x'"), smf.ols("y ~ 0 + kind + x", DATA).fit())


def test_decay_has_the_estimates_of_wls_and_its_own_covariance():
    weights = 0.9 ** np.arange(len(Y))[::-1]
    wls, result = sm.WLS(Y, X, weights).fit(), fit_command(f"wls {FORMULA} --decay 0.9")
    bread, meat = wls.normalized_cov_params, (X.T * weights**2) @ X
    variance = wls.ssr / (weights.sum() - np.trace(bread @ meat))
    assert_estimates(result, wls.params, variance * bread @ meat @ bread)
    assert result["covariance"]["df"] == approx(weights.sum() ** 2 / (weights @ weights) - 1)
    assert [result["fit"]["r2"], result["fit"]["loglik"]] == approx([wls.rsquared, wls.llf])


@pytest.mark.parametrize("covariance", ["", "--cov hc3", "--cluster shop --cov cr1"])
@pytest.mark.parametrize(
    ("option", "variables"), [("", OLS.fittedvalues), ("--variance 'x + w'", DATA[["x", "w"]])]
)
def test_modeled_heteroskedasticity(option, variables, covariance):
    log_variance = sm.OLS(np.log(OLS.resid**2), sm.add_constant(variables)).fit().fittedvalues
    expected = sm.WLS(Y, X, np.exp(-log_variance)).fit(use_t=True, **COVARIANCES[covariance])
    covariance = covariance or "--cov classical"
    assert_summary(fit_command(f"gls {FORMULA} {option} {covariance}"), expected)


def test_binned_variances():
    bins = DATA.assign(e=OLS.resid).groupby(np.ceil(OLS.fittedvalues / 0.5)).e.var().dropna()
    line = np.polyfit((bins.index - 0.5) * 0.5, np.log(bins), 1)
    expected = sm.WLS(Y, X, np.exp(-np.polyval(line, OLS.fittedvalues)))
    expected = expected.fit(use_t=True, cov_type="HC3")
    assert_summary(fit_command(f"gls {FORMULA} --errors binned --bin-width 0.5"), expected)


@pytest.mark.parametrize("file", ["sigma.csv", "sigma.npy"])
@pytest.mark.parametrize("is_full", [True, False])
def test_known_covariance_excludes_dropped_rows(is_full, file):
    rows = np.arange(len(Y))
    sigma = 0.6 ** np.abs(rows - rows[:, None]) * np.outer(DATA.w, DATA.w)
    sigma = sigma if is_full else np.diagonal(sigma)
    np.save("sigma.npy", sigma)
    np.savetxt("sigma.csv", sigma, delimiter=",")
    write_input(DATA.assign(x=DATA.x.mask(rows % 7 == 0)))
    used = (rows % 7 != 0) & (DATA.shop != 2).to_numpy()
    expected = sm.GLS(Y[used], X[used], sigma[used][:, used] if is_full else sigma[used]).fit()
    assert_summary(fit_command(f"gls {FORMULA} --sigma {file} --where 'shop != 2'"), expected)


def test_known_variances_follow_their_rows_when_time_sorts_them():
    shuffled = DATA.sample(frac=1, random_state=0)
    write_input(shuffled)
    np.save("sigma.npy", shuffled.w)
    expected = sm.GLS(Y, X, DATA.w).fit()
    result = fit_command(f"gls {FORMULA} --sigma sigma.npy --panel unit --time time")
    assert_estimates(result, expected.params, expected.cov_params())


def stack_lags(values, runs, order):
    """The values beside their lags, for the rows that have all of them in their own run."""
    rows = order + np.flatnonzero(runs[order:] == runs[:-order])
    return [values[rows - lag] for lag in range(order + 1)]


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("drop_first", [False, True])
def test_autoregressive_errors_restart_at_gaps_and_units(order, drop_first):
    used = np.arange(len(Y)) % 17 != 5
    data, y, x = DATA[used], Y[used], X[used]
    runs = np.cumsum(data.time.diff() != 1).to_numpy()
    write_input(data.sample(frac=1, random_state=0))
    option = "--cov classical" + " --drop-first" * drop_first
    result = fit_command(f"gls {FORMULA} --errors ar{order} {option} --panel unit --time time")

    # Converged: rho is what the residuals give, and the estimates are GLS at that rho.
    residuals, *lagged = stack_lags(y - x @ get_statistic(result, "estimate"), runs, order)
    rho = sm.OLS(residuals, np.column_stack(lagged)).fit().params
    assert result["errors"]["rho"] == approx(rho, 1e-7)
    polynomial = np.append(1, -rho)
    if drop_first:
        y, x = (np.tensordot(polynomial, stack_lags(v, runs, order), 1) for v in (y, x))
        expected = sm.OLS(y, x).fit()
    else:
        distances = np.abs(np.subtract.outer(*[data.time.to_numpy()] * 2))
        sigma = arma_acovf(polynomial, [1], 10)[distances] * (runs == runs[:, None])
        expected = sm.GLS(y, x, sigma).fit()
    assert_estimates(result, expected.params, expected.cov_params(), 1e-6)
    statistics = [result["nobs"], *(result["fit"][name] for name in ("r2", "f", "loglik"))]
    assert statistics == approx([len(y), expected.rsquared, expected.fvalue, expected.llf], 1e-6)


def test_random_effects_are_gls_at_the_estimated_variances():
    data = DATA.iloc[7:]
    write_input(data)
    result = fit_command(f"gls {FORMULA} --errors random --panel unit")
    ratio = (result["errors"]["sigma_u"] / result["errors"]["sigma_e"]) ** 2
    sigma = np.eye(len(data)) + ratio * np.equal.outer(*[data.unit.to_numpy()] * 2)
    expected = sm.GLS(Y[7:], X[7:], sigma).fit()
    assert_estimates(result, expected.params, expected.cov_params())
    assert [result["fit"]["r2"], result["fit"]["loglik"]] == approx(
        [expected.rsquared, expected.llf]
    )


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_wald_tests(covariance):
    expected = sm.OLS(Y, X).fit(use_t=True, **COVARIANCES[covariance])
    tests = "--test 'x + 2*z = 0.5' --test 'x = 1, z = -x/2'"
    single, joint = fit_command(f"ols {FORMULA} {covariance} {tests}")["tests"]
    t = expected.t_test(([0, 1, 2], 0.5))
    assert [single["estimate"], single["std_error"]] == approx([t.effect.item(), t.sd.item()])
    assert get_statistic_and_p_value(single) == approx([t.tvalue.item() ** 2, t.pvalue])
    f = expected.f_test(([[0, 1, 0], [0, 0.5, 1]], [1, 0]))
    assert get_statistic_and_p_value(joint) == approx([f.fvalue, f.pvalue])


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_restriction_is_a_substitution(covariance):
    substituted = smf.wls("I(y - z) ~ I(x - z)", DATA, weights=DATA.w)
    expected = substituted.fit(use_t=True, **COVARIANCES[covariance])
    result = fit_command(f"wls {FORMULA} --weights w --restrict 'x + z = 1' {covariance}")
    expansion = np.array([[1, 0], [0, 1], [0, -1]])
    estimates = expansion @ expected.params + [0, 0, 1]
    assert_estimates(result, estimates, expansion @ expected.cov_params().to_numpy() @ expansion.T)
    assert [result["df_resid"], result["fit"]["aic"]] == approx([expected.df_resid, expected.aic])


def test_restricting_a_slope_to_zero_equals_omitting_it():
    result = fit_command("ols 'y ~ x + z + p' --restrict 'p = 0' --diagnostics")
    assert [result["df_model"], result["fit"]["f"]] == approx([2, OLS.fvalue])
    actual = result["diagnostics"]
    breusch_godfrey = diagnostic.acorr_breusch_godfrey(OLS, 1, result_object=False)
    assert get_statistic_and_p_value(actual["breusch_godfrey"]) == approx(breusch_godfrey[:2])
    assert actual["reset"]["statistic"] == approx(diagnostic.linear_reset(OLS, use_f=True).fvalue)


@pytest.mark.parametrize("command", ["ols", "wls --weights w"])
def test_diagnostics_are_of_the_whitened_model(command):
    scale = np.ones(len(Y)) if command == "ols" else np.sqrt(DATA.w.to_numpy())
    whitened = sm.OLS(Y * scale, X * scale[:, None]).fit()
    x, residuals = whitened.model.exog, whitened.resid
    actual = fit_command(f"{command} {FORMULA} --diagnostics")["diagnostics"]
    breusch_pagan = diagnostic.het_breuschpagan(residuals, sm.add_constant(x))
    assert get_statistic_and_p_value(actual["breusch_pagan"]) == approx(breusch_pagan[:2])
    assert get_statistic_and_p_value(actual["white"]) == approx(
        diagnostic.het_white(residuals, sm.add_constant(x))[:2]
    )
    reset = diagnostic.linear_reset(whitened, use_f=True)
    assert get_statistic_and_p_value(actual["reset"]) == approx([reset.fvalue, reset.pvalue])
    lagged = sm.OLS(residuals, np.column_stack([x, np.append(0, residuals[:-1])])).fit()
    assert actual["breusch_godfrey"]["statistic"] == approx(
        len(Y) * (1 - lagged.ssr / whitened.ssr)
    )
    inflation = 1 / (1 - sm.WLS(X[:, 1], X[:, [0, 2]], scale**2).fit().rsquared)
    assert actual["vif"] == pytest.approx({"x": inflation, "z": inflation})


def test_diagnostics_with_dummies_count_only_distinct_terms():
    expected = smf.ols("y ~ kind + x", DATA).fit()
    actual = fit_command("ols 'y ~ kind + x' --diagnostics")["diagnostics"]
    white = smf.ols("e2 ~ kind * x + I(x**2)", DATA.assign(e2=expected.resid**2)).fit()
    assert [actual["white"]["statistic"], actual["white"]["df"]] == approx(
        [len(Y) * white.rsquared, 6]
    )
    assert actual["vif"]["x"] == approx(variance_inflation_factor(expected.model.exog, 3))


def test_row_statistics():
    rows = fit_csv("ols", "y ~ x + z", "data.csv", "--show", "rows")
    influence = OLS.get_influence()
    expected = [OLS.fittedvalues, OLS.resid, influence.hat_matrix_diag, influence.cooks_distance[0]]
    assert approx(expected) == rows[["fitted", "residual", "leverage", "cooks_d"]].to_numpy().T


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("effects", ["unit", "unit + time", "unit + time + kind"])
@pytest.mark.parametrize("command", ["ols", "wls --weights w"])
def test_absorbed_effects_equal_dummies(command, effects, covariance):
    dummies = " + ".join(f"C({name})" for name in effects.split(" + "))
    model = smf.wls(f"y ~ {dummies} + x + z", DATA, weights=1 if command == "ols" else DATA.w)
    expected = model.fit(use_t=True, **COVARIANCES[covariance])
    result = fit_command(f"{command} 'y ~ x + z | {effects}' {covariance}")
    assert_estimates(result, expected.params[-2:], expected.cov_params().iloc[-2:, -2:])
    statistics = [result["fit"][name] for name in ("r2", "adj_r2", "aic", "f")]
    f = expected.f_test("x = 0, z = 0").fvalue
    assert statistics == approx([expected.rsquared, expected.rsquared_adj, expected.aic, f])


def test_sample_rows_are_consecutive_without_time():
    used = (DATA.time % 2 == 0).to_numpy()
    expected = sm.OLS(Y[used], X[used]).fit(use_t=True, **COVARIANCES["--cov hac --lags 3"])
    assert_summary(
        fit_command(f"ols {FORMULA} --cov hac --lags 3 --where 'time % 2 == 0'"), expected
    )
