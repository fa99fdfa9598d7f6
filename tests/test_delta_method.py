"""--estimate, nonlinear --test and --margins, on simulated data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from regress_cli.formula.derivatives import STEP_FUNCTIONS, apply_chain_rule
from regress_cli.formula.functions import NUMERIC
from tests.support import (
    ROOT,
    fit_csv,
    fit_json,
    fit_json_lines,
    run_failing,
    run_successfully,
    write_input,
)


def simulate_data():
    rng, row_count = np.random.default_rng(15), 300
    x, z, noise = rng.uniform(1, 4, row_count), *rng.normal(size=(2, row_count))
    g, unit = rng.choice(list("abc"), row_count), np.arange(row_count) % 10
    y = x - 0.2 * x**2 + 0.5 * z + (g == "b") * 0.3 * x + noise
    columns = {"y": y, "x": x, "z": z, "g": g, "unit": unit, "w": rng.integers(1, 4, row_count)}
    return pd.DataFrame(columns | {"d": (y > 1.3) * 1, "n": rng.poisson(np.exp(y / 3))})


DATA = simulate_data()


@pytest.fixture
def path():
    return write_input(DATA)


def get_pair(record):
    return [record["estimate"], record["std_error"]]


@pytest.mark.parametrize("name", [name for name in NUMERIC if name not in STEP_FUNCTIONS])
def test_derivatives_match_finite_differences(name):
    function, (arity,) = NUMERIC[name]
    point = np.array([[0.7], [0.3], [0.9]])[:arity] + (name == "arccosh")
    for direction in np.eye(arity)[:, :, None]:
        change = function(*point + 1e-6 * direction) - function(*point - 1e-6 * direction)
        assert apply_chain_rule(name, point, direction) == pytest.approx(change / 2e-6, abs=1e-8)


def test_turning_point_and_its_test_match_algebra(path):
    fit = smf.ols("y ~ x + I(x**2)", DATA).fit()
    _, linear, square = fit.params
    gradient = np.array([0, -0.5 / square, 0.5 * linear / square**2])
    peak, error = -0.5 * linear / square, np.sqrt(gradient @ fit.cov_params() @ gradient)
    text = "-b[x] / (2 * b[x^2])"
    result = fit_json(
        "ols", "y ~ x + x^2", path, "--estimate", f"peak = {text}", "--test", f"{text} = 2"
    )
    assert get_pair(result["estimates"]["peak"]) == pytest.approx([peak, error])
    assert get_pair(result["tests"][0]) == pytest.approx([peak, error])
    assert result["tests"][0]["statistic"] == pytest.approx(((peak - 2) / error) ** 2)


@pytest.mark.parametrize(
    "options", [["ols", "--cluster", "unit", "--cov", "cr2"], ["fmb", "--time", "unit"]]
)
def test_identity_reproduces_the_coefficient(path, options):
    result = fit_json(
        *options, "y ~ x + z", path, "--estimate", "same = exp(log(b[z]))", "--margins", "z"
    )
    assert result["estimates"]["same"] == pytest.approx(result["coefficients"]["z"])
    assert result["margins"]["z"] == pytest.approx(result["coefficients"]["z"])


def test_system_quantities_use_the_joint_covariance(path):
    options = ["--estimate", "gap = b[[y]z] - b[[n]z]", "--test", "[y]z = [n]z", "--margins", "z"]
    result = fit_json("sur", "y ~ x + z", "n ~ z + w", path, *options)
    assert get_pair(result["estimates"]["gap"]) == pytest.approx(get_pair(result["tests"][0]))
    assert result["margins"]["[n]z"] == pytest.approx(result["equations"]["n"]["coefficients"]["z"])


def test_weighted_margins_at_a_value_match_algebra(path):
    fit = smf.wls("y ~ g + np.log(x) + x:z", DATA, weights=DATA.w).fit()
    options = ["--weights", "w", "--define", "lx = log(x)", "--margins", "x,g", "--at", "z=2"]
    margins = fit_json("wls", "y ~ C(g, Treatment('b')) + lx + x:z", path, *options)["margins"]
    slope = [0, 0, 0, np.average(1 / DATA.x, weights=DATA.w), 2]
    for name, contrast in {"x": slope, "g[T.c]": [0, -1, 1, 0, 0]}.items():
        expected = fit.t_test(contrast)
        assert get_pair(margins[name]) == pytest.approx(
            [expected.effect.item(), expected.sd.item()]
        )


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_cubic_spline_margin_equals_the_polynomial_in_any_units(path, scale):
    expected = fit_json("ols", "y ~ x + x^2 + x^3", path, "--margins", "x")["margins"]["x"]
    scaled = write_input(DATA.assign(x=DATA.x * scale), "scaled.csv")
    margin = fit_json("ols", "y ~ bs(x, df=3)", scaled, "--margins", "x")["margins"]["x"]
    assert np.multiply(get_pair(margin), scale) == pytest.approx(get_pair(expected))


def test_defined_category_has_a_difference(path):
    result = fit_json("ols", "y ~ high + z", path, "--define", "high = x > 2", "--margins", "high")
    assert result["margins"]["high[T.True]"] == pytest.approx(
        result["coefficients"]["high[T.True]"]
    )


def test_every_output_has_the_quantities(path):
    options = [path, "--estimate", "ratio = b[x] / b[z]", "--margins", "x"]
    kinds = fit_csv("ols", "y ~ x + z", *options).kind.tolist()
    assert kinds == [*["coefficient"] * 3, "estimate", "margin"]
    assert "\nratio " in run_successfully("ols", "y ~ x + z", *options)
    assert "Margin, x" in run_successfully("compare", "y ~ x", "y ~ x + z", *options)
    groups = fit_json_lines("ols", "y ~ x + z", *options, "--by", "g")
    assert [[*each["estimates"], *each["margins"]] for each in groups] == [["ratio", "x"]] * 3
    table = fit_csv("ols", "y ~ x + g", path, "--margins", "g", "--show", "margins")
    assert table.term.tolist() == ["g[T.b]", "g[T.c]"]


@pytest.mark.parametrize(
    ("status", "options", "message"),
    [
        (4, ["--estimate", "a = log(-b[z])"], "undefined"),
        (2, ["--estimate", "a = floor(b[z])"], "differentiable"),
        (2, ["--estimate", "a = b[z"], "incomplete"),
        (2, ["--test", "log(z) = 0"], "names no coefficient"),
        (2, ["--restrict", "x * z = 1"], "not linear"),
        (2, ["--test", "x * z = 1", "--bootstrap", "99"], "not linear"),
        (2, ["--margins", "x", "--window", "50"], "windows"),
        (2, ["--margins", "x", "--show", "fit"], "--show margins"),
        (2, ["--margins", "w"], "no regressor"),
        (2, ["--margins", "x", "--at", "z=high"], "needs a number"),
        (2, ["--at", "z=1"], "only to --margins"),
    ],
)
def test_invalid_requests_are_refused(path, status, options, message):
    assert message in run_failing(status, "ols", "y ~ x + z", path, *options)


def test_margin_outside_the_domain_is_refused(path):
    options = ["--margins", "x", "--at", "x=-1"]
    assert "undefined" in run_failing(4, "ols", "y ~ log(x)", path, *options)


def test_margin_through_an_omitted_coefficient_is_refused():
    path = write_input(DATA.assign(size=DATA.unit**2))
    assert "omitted" in run_failing(4, "ols", "y ~ size * z | unit", path, "--margins", "size")


@pytest.mark.parametrize(
    ("method", "response"), [("logit", "d"), ("probit", "d"), ("poisson", "n")]
)
def test_nonlinear_slopes_match_statsmodels(path, method, response):
    formula = f"{response} ~ x + z"
    expected = getattr(smf, method)(formula, DATA).fit(disp=0, tol=1e-12).get_margeff()
    margins = fit_json(method, formula, path, "--margins", "x,z", "--cov", "classical")["margins"]
    estimates, errors = np.transpose([get_pair(each) for each in margins.values()])
    assert estimates == pytest.approx(expected.margeff)
    if method != "probit":  # statsmodels inverts the observed information, not the expected
        assert errors == pytest.approx(expected.margeff_se, rel=1e-5)


@pytest.mark.parametrize("method", ["logit", "probit", "poisson"])
def test_nonlinear_margins_match_marginaleffects(path, method):
    expected = pd.read_csv(ROOT / "tests/reference/margins.csv").query("method == @method")
    formula = f"{'n' if method == 'poisson' else 'd'} ~ x * g + x^2 + z"
    options = ["--margins", "g,x", "--at", "z=1", "--cov", "classical"]
    margins = fit_json(method, formula, path, *options)["margins"]
    actual = np.array([get_pair(each) for each in margins.values()])
    assert actual == pytest.approx(expected[["estimate", "std.error"]].to_numpy(), rel=1e-4)


def test_absorbed_effects_move_with_the_coefficients(path):
    """The effects keep the mean prediction at the mean response, whatever the coefficient."""
    result = fit_json("poisson", "n ~ z | unit", path, "--margins", "z")
    expected = np.multiply(get_pair(result["coefficients"]["z"]), DATA.n.mean())
    assert get_pair(result["margins"]["z"]) == pytest.approx(expected, rel=1e-5)


def test_margins_follow_variables_through_indicator_terms(path):
    fit = smf.ols("y ~ 0 + g + g:I(x**2)", DATA).fit()
    shares = pd.get_dummies(DATA.g).mul(2 * DATA.x, axis=0).mean()
    square = (DATA.x**2).mean()
    expected = fit.t_test([[0, 0, 0, *shares], [0, -1, 1, 0, -square, square]])
    formula = 'y ~ i(g, ref="b") + i(g, x^2)'
    margins = fit_json("ols", formula, path, "--margins", "x,g")["margins"]
    actual = np.transpose([get_pair(margins["x"]), get_pair(margins["g[T.c]"])])
    np.testing.assert_allclose(actual, [expected.effect, expected.sd])


def test_only_margins_that_vary_between_rows_are_limited(path, monkeypatch):
    monkeypatch.setattr("regress_cli.limits.MAX_MARGIN_CELLS", 100)
    expected = smf.ols("y ~ x + g", DATA).fit()
    actual = fit_json("ols", "y ~ x + g", path, "--margins", "g")["margins"]["g[T.c]"]
    assert get_pair(actual) == pytest.approx([expected.params["g[T.c]"], expected.bse["g[T.c]"]])
    assert "over the limit" in run_failing(4, "ols", "y ~ x * g", path, "--margins", "g")


def test_category_margin_averages_over_a_trend(path):
    expected = smf.ols("y ~ g * t", DATA.assign(t=DATA.index - DATA.index.to_numpy().mean())).fit()
    actual = fit_json("ols", "y ~ g * trend()", path, "--margins", "g")["margins"]["g[T.c]"]
    assert get_pair(actual) == pytest.approx([expected.params["g[T.c]"], expected.bse["g[T.c]"]])
