"""Simulated benchmark tables, each a function of a random generator and a row count."""

import numpy as np
import polars as pl
from numpy.random import Generator

TRADING_DAYS = 2520
MONTH_COUNT = 600
YEAR_COUNT = 20


def simulate_linear(rng: Generator, row_count: int, regressor_count: int = 3) -> pl.DataFrame:
    """`y` and `x1`, `x2`, ..., with independent errors."""
    regressors = {
        f"x{number}": rng.normal(size=row_count) for number in range(1, regressor_count + 1)
    }
    y = 1 + rng.normal(size=row_count)
    for slope, x in zip(np.linspace(1, -0.5, regressor_count), regressors.values(), strict=True):
        y += slope * x
    return pl.DataFrame({"y": y, **regressors})


def format_labels(template: str, codes: np.ndarray) -> pl.Series:
    return pl.Series([template.format(code) for code in range(codes.max() + 1)]).gather(codes)


def add_effects(rng: Generator, table: pl.DataFrame, **codes: np.ndarray) -> pl.DataFrame:
    """Add the coded columns, each with an effect on `y` that is correlated with `x1`."""
    effects = [rng.normal(size=code.max() + 1)[code] for code in codes.values()]
    effect = pl.Series(np.sum(effects, axis=0))
    return table.with_columns(y=pl.col("y") + 1.5 * effect, x1=pl.col("x1") + 0.5 * effect, **codes)


def simulate_firms(rng: Generator, row_count: int) -> pl.DataFrame:
    """15 columns: ten regressors, firms of about 50 rows, 30 years, a weight and a region."""
    firm = rng.integers(max(row_count // 50, 2), size=row_count)
    table = add_effects(
        rng, simulate_linear(rng, row_count, 10), firm=firm, year=rng.integers(30, size=row_count)
    )
    return table.with_columns(
        x1=pl.col("x1") + 0.3 * (pl.col("x2") + pl.col("x3")),  # so that they can instrument it
        year=pl.col("year") + 1995,
        w=rng.uniform(0.5, 2, row_count),
        region=format_labels("R{}", rng.integers(9, size=row_count)),
    )


def simulate_workers(rng: Generator, row_count: int) -> pl.DataFrame:
    """Workers who pass through ten neighbours in a ring of firms: the worst case for demeaning."""
    row = np.arange(row_count)
    firm = row % max(round(row_count / 230), 2)
    return add_effects(
        rng, simulate_linear(rng, row_count), worker=row // 10, firm=firm, year=row % 10
    )


def simulate_dummies(rng: Generator, row_count: int) -> pl.DataFrame:
    """50 states and 30 industries, which make 78 dummies."""
    state, industry = rng.integers(50, size=row_count), rng.integers(30, size=row_count)
    table = add_effects(rng, simulate_linear(rng, row_count, 2), state=state, industry=industry)
    return table.with_columns(
        state=format_labels("S{:02}", state), industry=format_labels("I{:02}", industry)
    )


def simulate_system(rng: Generator, row_count: int, equation_count: int) -> pl.DataFrame:
    """Each `yN` depends on `market` and its own `xN`; the errors share a shock."""
    row_count = max(
        row_count, 2 * equation_count
    )  # fewer rows than equations would make the system singular
    market, shock = rng.normal(size=(2, row_count))
    columns = {"market": market}
    for number in range(1, equation_count + 1):
        x, noise = rng.normal(size=(2, row_count))
        columns[f"y{number}"] = rng.uniform(0.5, 1.5) * market + 0.5 * x + 0.7 * shock + noise
        columns[f"x{number}"] = x
    return pl.DataFrame(columns)


def simulate_autocorrelated(rng: Generator, row_count: int) -> pl.DataFrame:
    """One series with AR(1) errors, rho 0.6."""
    errors = np.convolve(rng.normal(size=row_count), 0.6 ** np.arange(80))[:row_count]
    x1, x2, x3 = rng.normal(size=(3, row_count))
    return pl.DataFrame({"y": 1 + x1 + 0.5 * x2 - x3 + errors, "x1": x1, "x2": x2, "x3": x3})


def simulate_hourly(rng: Generator, row_count: int) -> pl.DataFrame:
    """A tenth of the hours are absent."""
    hours = np.cumsum(rng.geometric(0.9, row_count)).astype("timedelta64[h]")
    dates = np.datetime64("1960-01-01", "ms") + hours
    return simulate_linear(rng, row_count).with_columns(date=pl.Series(dates).dt.strftime("%F %R"))


def simulate_responses(rng: Generator, cell_count: int) -> pl.DataFrame:
    market, *noise = rng.normal(size=(cell_count // 250 + 1, 250))
    return pl.DataFrame({"market": market} | {f"y{i}": market + e for i, e in enumerate(noise)})


def simulate_outcomes(rng: Generator, row_count: int) -> pl.DataFrame:
    """A count with effects of 5,000 and 500 levels, and a binary outcome with none."""
    table = simulate_linear(rng, row_count)
    a, b = (rng.integers(max(row_count // size, 2), size=row_count) for size in (400, 4_000))
    effects = sum(0.3 * rng.normal(size=codes.max() + 1)[codes] for codes in (a, b))
    index = (0.3 * table["x1"] - 0.2 * table["x2"] + 0.1 * table["x3"]).to_numpy()
    binary = 1 * (3 * index > rng.logistic(size=row_count))
    return table.with_columns(y=rng.poisson(np.exp(index + effects)), binary=binary, a=a, b=b)


def simulate_groups(rng: Generator, row_count: int) -> pl.DataFrame:
    """Interleaved groups of 400 rows."""
    return simulate_linear(rng, row_count).with_columns(
        group=np.arange(row_count) % max(row_count // 400, 1)
    )


def simulate_tickers(rng: Generator, row_count: int) -> pl.DataFrame:
    """Ten years of daily rows for each ticker, in order of date."""
    count = max(row_count // TRADING_DAYS, 1)
    dates = np.busday_offset(np.datetime64("2015-01-02"), np.arange(TRADING_DAYS))
    return simulate_linear(rng, count * TRADING_DAYS).with_columns(
        date=pl.Series(np.repeat(dates, count)),
        ticker=format_labels("T{:04}", np.tile(np.arange(count), TRADING_DAYS)),
    )


def simulate_two_responses(rng: Generator, row_count: int) -> pl.DataFrame:
    table = simulate_linear(rng, row_count, 8)
    return table.with_columns(
        y2=0.5 * pl.col("y") + pl.Series(rng.normal(size=row_count)),
        w=rng.uniform(0.5, 2, row_count),
    )


def add_missing_values(rng: Generator, table: pl.DataFrame, fraction: float) -> pl.DataFrame:
    return table.with_columns(
        pl.when(pl.Series(rng.random(table.height) >= fraction)).then(column).alias(column.name)
        for column in table
        if column.dtype.is_float()
    )


def simulate_missing(rng: Generator, row_count: int) -> pl.DataFrame:
    """A tenth of the numbers are missing, and so most rows are incomplete."""
    return add_missing_values(rng, simulate_firms(rng, row_count), 0.1)


def simulate_messy(rng: Generator, row_count: int) -> pl.DataFrame:
    """Some missing numbers, and names that hold the delimiter, quotes and accents."""
    name = format_labels('Société "{}"; Zürich', rng.integers(5000, size=row_count))
    return add_missing_values(rng, simulate_linear(rng, row_count, 10), 0.005).insert_column(
        0, name.alias("name")
    )


def simulate_survey(rng: Generator, row_count: int) -> pl.DataFrame:
    """Quoted text, some missing numbers, weights, and clusters with text labels."""
    table = simulate_linear(rng, row_count, 5).with_columns(w=rng.uniform(0.5, 2, row_count))
    return add_missing_values(rng, table, 0.01).with_columns(
        name=format_labels("Smith, {}", rng.integers(50_000, size=row_count)),
        site=format_labels("site-{:05}", rng.integers(5_000, size=row_count)),
    )


def simulate_group_levels(rng: Generator, row_count: int) -> pl.DataFrame:
    """Groups of 100 rows, each with three levels of `kind` out of fifty."""
    group = np.arange(row_count) // 100
    kind = (7 * group + rng.integers(3, size=row_count)) % 50
    return simulate_linear(rng, row_count).with_columns(
        group=group, kind=format_labels("K{}", kind)
    )


def simulate_levels(rng: Generator, row_count: int) -> pl.DataFrame:
    """A category with a level for each 100 rows."""
    kind = format_labels("K{}", np.arange(row_count) % (row_count // 100))
    return simulate_linear(rng, row_count).with_columns(kind=kind)


def simulate_text_heavy(rng: Generator, row_count: int) -> pl.DataFrame:
    """Three quarters of each line is text that no model uses."""
    comment = "Order {}, delivered late, was returned in its box and refunded in full within a week"
    return simulate_firms(rng, row_count).with_columns(
        **{
            f"note{n}": format_labels(comment, rng.integers(10_000, size=row_count))
            for n in range(1, 5)
        }
    )


def simulate_text_ids(rng: Generator, row_count: int) -> pl.DataFrame:
    table = simulate_firms(rng, row_count)
    return table.with_columns(firm=format_labels("company-{:08x}-ltd", table["firm"].to_numpy()))


def simulate_wide(rng: Generator, row_count: int) -> pl.DataFrame:
    return simulate_linear(rng, row_count, 999)


def simulate_factors(rng: Generator, row_count: int) -> pl.DataFrame:
    months = np.datetime64("1970-01") + np.arange(MONTH_COUNT).astype("timedelta64[M]")
    factors = {f"f{number}": rng.normal(size=MONTH_COUNT) for number in (1, 2, 3)}
    return pl.DataFrame({"month": np.char.replace(months.astype(str), "-", ""), **factors})


def simulate_returns(rng: Generator, row_count: int) -> pl.DataFrame:
    """Each firm's 600 months, with five characteristics."""
    count = max(row_count // MONTH_COUNT, 10)
    firm, index = np.divmod(np.arange(count * MONTH_COUNT), MONTH_COUNT)
    months = simulate_factors(rng, MONTH_COUNT)["month"]
    return simulate_linear(rng, len(firm), 5).with_columns(firm=firm, month=months.gather(index))


def simulate_adoption(rng: Generator, row_count: int) -> pl.DataFrame:
    """A balanced panel with four treated cohorts, and cohort 10,000 never treated."""
    unit_count = row_count // YEAR_COUNT
    unit, year = np.divmod(np.arange(unit_count * YEAR_COUNT), YEAR_COUNT)
    cohort = np.resize([5, 8, 11, 14, 10_000], unit_count)[unit]
    x, errors = rng.normal(size=(2, len(unit)))
    y = x + rng.normal(size=unit_count)[unit] + 0.2 * np.maximum(year - cohort + 1, 0) + errors
    return pl.DataFrame({"unit": unit, "year": year, "cohort": cohort, "x": x, "y": y})
