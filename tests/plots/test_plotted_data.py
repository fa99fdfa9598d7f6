"""The coordinates in each figure match statsmodels or algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.regression.rolling import RollingOLS
from support import SAMPLES, fit_json, read_sample, run_successfully, write_input

ENGEL = ("foodexp ~ income", SAMPLES / "engel.csv")


@pytest.fixture
def draw_panels(monkeypatch):
    """Runs a command with --plot, and returns the axes of its figure by title."""
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def draw(*arguments):
        run_successfully(*arguments, "--plot", "figure.png")
        return {axes.get_title("left"): axes for axes in reversed(figures.pop().axes)}

    return draw


def get_band(collection):
    """Returns x, and the lower and upper limits, of a `fill_between` polygon."""
    [path] = collection.get_paths()
    limits = pd.DataFrame(path.vertices).groupby(0)[1].agg(["min", "max"])
    return limits.index.to_numpy(), limits.to_numpy()


def get_points(collection):
    return np.asarray(collection.get_offsets())


def assert_intervals(axes, estimates, limits):
    lines, points = axes.collections
    rows = np.arange(len(estimates))
    segments = np.array(lines.get_segments())
    assert_allclose(get_points(points), np.column_stack([estimates, rows]))
    assert_allclose(segments[:, :, 0], limits)
    assert_allclose(segments[:, :, 1], np.column_stack([rows, rows]))


def get_row_labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_fitted_curve_and_band(draw_panels):
    data, formula = read_sample("engel"), "foodexp ~ income + I(income**2)"
    axes = draw_panels("ols", formula, ENGEL[1], "--alpha", 0.1)["Data and fit, with its 90% band"]
    points, band = axes.collections
    x, y = axes.lines[0].get_data()
    expected = smf.ols(formula, data).fit().get_prediction(pd.DataFrame({"income": x}))
    assert_allclose(get_points(points), data[["income", "foodexp"]])
    assert_allclose(x[[0, -1]], [data.income.min(), data.income.max()])
    assert_allclose(y, expected.predicted_mean, rtol=1e-6)
    assert_allclose(get_band(band)[0], x)
    assert_allclose(get_band(band)[1], expected.conf_int(alpha=0.1), rtol=1e-6)


def test_weighted_residuals_and_their_binned_means(draw_panels):
    data = read_sample("engel")
    expected = smf.wls(ENGEL[0], data, weights=1 / data.income).fit()
    axes = draw_panels("wls", *ENGEL, "--weights", "1/income")["Residuals against fitted values"]
    points = pd.DataFrame({"fitted": expected.fittedvalues, "residual": expected.wresid})
    assert_allclose(get_points(axes.collections[0]), points)
    trend = axes.lines[-1].get_xydata()
    assert_allclose(trend, points.groupby(pd.qcut(points.fitted, len(trend))).mean())


def test_normal_quantiles(draw_panels):
    residuals = np.sort(smf.ols(ENGEL[0], read_sample("engel")).fit().resid)
    normal = stats.norm.ppf((np.arange(len(residuals)) + 0.5) / len(residuals))
    axes = draw_panels("ols", *ENGEL)["Normal quantile plot"]
    assert_allclose(get_points(axes.collections[0]).T, [normal, stats.zscore(residuals)])
    assert_allclose(axes.lines[0].get_data(), [normal[[0, -1]]] * 2)


def test_coefficient_intervals(draw_panels):
    formula = "invest ~ value + capital"
    expected = smf.ols(formula, read_sample("grunfeld")).fit()
    axes = draw_panels("ols", formula, SAMPLES / "grunfeld.csv")["Coefficients, 95% intervals"]
    assert get_row_labels(axes) == ["value", "capital"]
    assert_intervals(axes, expected.params[1:], expected.conf_int()[1:])


def test_forest_plot_intervals(draw_panels):
    groups = read_sample("grunfeld").groupby("firm")
    panels = draw_panels("ols", "invest ~ value", SAMPLES / "grunfeld.csv", "--by", "firm")
    firms = get_row_labels(panels["Intercept"])
    assert sorted(firms) == sorted(groups.groups)
    models = [smf.ols("invest ~ value", groups.get_group(firm)).fit() for firm in firms]
    for term in ("Intercept", "value"):
        limits = [model.conf_int().loc[term] for model in models]
        assert_intervals(panels[term], [model.params[term] for model in models], limits)


def test_variance_function(draw_panels):
    """The log variance is linear in the OLS fitted value, scaled by the weighted fit's MSE."""
    data = read_sample("engel")
    ols = smf.ols(ENGEL[0], data).fit()
    auxiliary = sm.OLS(np.log(ols.resid**2), sm.add_constant(ols.fittedvalues)).fit()
    scale = smf.wls(ENGEL[0], data, weights=np.exp(-auxiliary.fittedvalues)).fit().scale
    x, y = draw_panels("gls", *ENGEL)["Error variance"].lines[0].get_data()
    assert_allclose(x[[0, -1]], [ols.fittedvalues.min(), ols.fittedvalues.max()])
    assert_allclose(y, scale * np.exp(auxiliary.predict(sm.add_constant(x))))


def test_autocorrelations_before_and_after_whitening(draw_panels):
    data = read_sample("macro")
    arguments = ("gls", "infl ~ unemp", SAMPLES / "macro.csv", "--errors", "ar1")
    result = fit_json(*arguments)
    [rho] = result["errors"]["rho"]
    intercept, slope = (value["estimate"] for value in result["coefficients"].values())
    errors = (data.infl - intercept - slope * data.unemp).to_numpy()
    whitened = np.append(np.sqrt(1 - rho**2) * errors[0], errors[1:] - rho * errors[:-1])
    ols_residuals = smf.ols(arguments[1], data).fit().resid.to_numpy()
    containers = draw_panels(*arguments)["Residual autocorrelations"].containers
    for bars, residuals in zip(containers, (ols_residuals, whitened), strict=True):
        products = np.array([residuals[lag:] @ residuals[:-lag] for lag in range(1, 21)])
        assert_allclose([bar.get_height() for bar in bars], products / (residuals @ residuals))


def test_heat_map_values(draw_panels):
    formulas = ("oil_a ~ energy", "oil_b ~ energy", "car_a ~ auto")
    expected = np.corrcoef(
        [smf.ols(formula, read_sample("stocks")).fit().resid for formula in formulas]
    )
    axes = draw_panels("sur", *formulas, SAMPLES / "stocks.csv")[""]
    assert_allclose(axes.images[0].get_array(), expected)
    assert axes.images[0].get_clim() == (-1, 1)
    assert get_row_labels(axes) == ["oil_a", "oil_b", "car_a"]
    assert [text.get_text() for text in axes.texts] == [f"{r:.2f}" for r in expected.flat]


def test_rolling_estimates_and_bands(draw_panels):
    data = read_sample("fund")[["fund", "stocks"]].assign(day=lambda frame: frame.index + 100)
    expected = RollingOLS.from_formula("fund ~ stocks", data, window=60).fit(use_t=True)
    panels = draw_panels("ols", "fund ~ stocks", write_input(data), "--time", "day", "--window", 60)
    for term in ("Intercept", "stocks"):
        points = np.unique(panels[term].lines[0].get_xydata(), axis=0)
        assert_allclose(points.T, [data.day[59:], expected.params[term][59:]], atol=1e-10)
        days, limits = get_band(panels[term].collections[0])
        assert_allclose(days, data.day[59:])
        assert_allclose(limits, expected.conf_int()[term][59:], atol=1e-10)


def test_a_density_plot_counts_every_row(draw_panels):
    x, noise = np.random.default_rng(0).normal(size=(2, 30_000))
    panels = draw_panels("ols", "y ~ x", write_input({"x": x + 5, "y": 2 * x + noise}))
    hexagons = panels["Data and fit, with its 95% band"].collections[0]
    counts = hexagons.get_array()
    assert counts.sum() == len(x)
    assert_allclose(np.average(get_points(hexagons), 0, counts), [5, 0], atol=0.05)
