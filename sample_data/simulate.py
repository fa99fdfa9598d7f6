"""Write the simulated samples beside this file."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Table = Mapping[str, Iterable[object]]

# name: (sector, beta on the market, beta on the sector's own moves)
STOCKS = {
    "oil_a": ("energy", 0.9, 1.1),
    "oil_b": ("energy", 0.7, 0.8),
    "car_a": ("auto", 1.2, 1.0),
    "car_b": ("auto", 1.1, 0.7),
    "chip_a": ("tech", 1.4, 1.2),
    "chip_b": ("tech", 1.3, 0.9),
}
FUND_STOCK_WEIGHTS = (0.6, 0.3, 0.8, 0.5, 0.2, 0.7)  # one for each half year
FACTOR_SEED = 4  # its position in `main`
REGION_PREMIUMS = {"east": 0.0, "north": 0.06, "south": -0.08, "west": 0.12}


def list_business_days(start: str, end: str) -> NDArray[np.datetime64]:
    days = np.arange(start, end, dtype="datetime64[D]")
    return days[np.is_busday(days)]


def format_fixed(values: NDArray[np.float64], decimals: int) -> list[str]:
    return [f"{value:z.{decimals}f}" for value in values]


def simulate_stocks(rng: np.random.Generator) -> Table:
    """Daily returns in percent, with shocks that no index explains, so that SUR gains."""
    dates = list_business_days("2023-01-03", "2023-12-19")
    days = len(dates)
    risk_free = np.linspace(0.016, 0.021, days)
    excess_market = rng.normal(0.04, 0.9, days)
    sectors = ("energy", "auto", "tech")
    sector_moves = {sector: rng.normal(0, 0.9, days) for sector in sectors}
    shock_in_sector = {sector: rng.normal(0, 0.6, days) for sector in sectors}
    shock_to_all = rng.normal(0, 0.8, days)

    returns = {"market": risk_free + excess_market, "rf": risk_free}
    for sector in sectors:
        returns[sector] = risk_free + excess_market + sector_moves[sector]
    for name, (sector, market_beta, sector_beta) in STOCKS.items():
        explained = market_beta * excess_market + sector_beta * sector_moves[sector]
        error = shock_to_all + shock_in_sector[sector] + rng.normal(0, 0.45, days)
        returns[name] = risk_free + explained + error
    return {"date": dates, **{name: format_fixed(values, 4) for name, values in returns.items()}}


def simulate_fund(rng: np.random.Generator) -> Table:
    """Daily returns in percent of a fund that changes its mix each January and July."""
    dates = list_business_days("2021-01-04", "2023-11-18")
    months = dates.astype("datetime64[M]").astype(int)
    stock_weight = np.array(FUND_STOCK_WEIGHTS)[(months - months[0]) // 6]
    stock_return = rng.normal(0.04, 1.0, len(dates))
    bond_return = rng.normal(0.01, 0.6, len(dates)) - 0.1 * stock_return
    mix = stock_weight * stock_return + (1 - stock_weight) * bond_return
    return {
        "date": dates,
        "fund": format_fixed(mix + rng.normal(0, 0.08, len(dates)), 4),
        "stocks": format_fixed(stock_return, 4),
        "bonds": format_fixed(bond_return, 4),
        "true_stocks": format_fixed(stock_weight, 1),
        "true_bonds": format_fixed(1 - stock_weight, 1),
    }


def simulate_wages(rng: np.random.Generator) -> Table:
    """An unbalanced panel in which unobserved ability raises both schooling and pay."""
    workers, firms, years = 120, 24, np.arange(2015, 2023)
    firm_premium = rng.normal(0, 0.1, firms)
    firm_region = [list(REGION_PREMIUMS)[firm % len(REGION_PREMIUMS)] for firm in range(firms)]
    year_premium = 0.02 * (years - years[0]) + rng.normal(0, 0.02, len(years))

    rows: list[dict[str, object]] = []
    for worker in range(1, workers + 1):
        ability = rng.normal()
        near_college = int(rng.random() < 0.5)
        parent_educ = round(rng.normal(12, 2.5))
        educ = round(6 + 1.6 * near_college + 0.5 * parent_educ + ability + rng.normal(0, 0.8))
        exper = rng.uniform(0, 20)
        firm = rng.integers(firms)
        years_seen = 1 if worker % 20 == 0 else rng.integers(3, 8)
        for period in np.sort(rng.choice(len(years), years_seen, replace=False)):
            if rng.random() < 0.3:
                firm = rng.integers(firms)
            hours = int(rng.integers(15, 51))
            # Experience grows with hours, so worker and year effects do not absorb it.
            exper += hours / 40 * rng.uniform(0.5, 2)
            premium = firm_premium[firm] + REGION_PREMIUMS[firm_region[firm]] + year_premium[period]
            noise = rng.normal(0, 0.8 / np.sqrt(hours))
            log_wage = 1.6 + 0.08 * educ + 0.02 * exper + 0.2 * ability + premium + noise
            rows.append(
                {
                    "worker": worker,
                    "year": years[period],
                    "firm": firm + 1,
                    "region": firm_region[firm],
                    "wage": f"{np.exp(log_wage):.2f}",
                    "educ": educ,
                    "exper": f"{exper:.1f}",
                    "near_college": near_college,
                    "parent_educ": parent_educ,
                    "hours": hours,
                    "count": rng.integers(1, 5),
                }
            )
    for column, blanks in {"wage": 5, "exper": 3, "parent_educ": 2}.items():
        for row in rng.choice(len(rows), blanks, replace=False):
            rows[row][column] = ""
    return {column: [row[column] for row in rows] for column in rows[0]}


def simulate_factors(rng: np.random.Generator) -> Table:
    months = np.arange("2015-01", "2025-01", dtype="datetime64[M]")
    market, size = rng.normal([0.6, 0.1], [4.0, 2.5], (len(months), 2)).T
    return {
        "month": np.char.replace(months.astype(str), "-", ""),
        "Mkt-RF": format_fixed(market, 2),
        "SMB": format_fixed(size, 2),
        "RF": format_fixed(np.linspace(0.05, 0.4, len(months)), 2),
    }


def simulate_prices(rng: np.random.Generator) -> Table:
    """Daily prices whose monthly excess returns load 1.2 on the market and 0.4 on size."""
    factors = simulate_factors(np.random.default_rng(FACTOR_SEED))
    market, size, rate = (np.array(factors[name], float) for name in ("Mkt-RF", "SMB", "RF"))
    days = list_business_days("2020-01-01", "2025-01-01")
    months = (days.astype("datetime64[M]") - np.datetime64("2015-01")).astype(int)
    drift = np.log1p((rate + 1.2 * market + 0.4 * size) / 100)[months] / np.bincount(months)[months]
    prices = 50 * np.exp(np.cumsum(drift + rng.normal(0, 0.006, len(days))))
    volumes = rng.lognormal(13, 0.4, len(days))
    return {
        "Date": days,
        "Close": [f"${p:.2f}" for p in prices],
        "Volume": format_fixed(volumes, 0),
    }


def simulate_adoption(rng: np.random.Generator) -> Table:
    """Staggered adoption. The effect grows each year, and faster in the earlier cohorts."""
    store_count, years = 120, np.arange(2011, 2021)
    store, year = np.repeat(np.arange(store_count), len(years)), np.tile(years, store_count)
    cohort = np.resize([2014, 2016, 2018, np.inf], store_count)[store]
    growth = np.resize([1.5, 1.0, 0.5, 0.0], store_count)[store]
    price = rng.normal(10, 1, len(store))
    baseline = rng.normal(50, 5, store_count)[store] + 0.4 * (year - years[0]) - 0.8 * price
    sales = baseline + growth * np.maximum(year - cohort + 1, 0) + rng.normal(0, 1.5, len(store))
    return {
        "store": store + 1,
        "year": year,
        "adopted": [f"{value:.0f}" if np.isfinite(value) else "" for value in cohort],
        "treated": (year >= cohort).astype(int),
        "price": format_fixed(price, 2),
        "sales": format_fixed(sales, 2),
        "staff": rng.integers(2, 12, store_count)[store],
    }


def main() -> None:
    for seed, simulate in enumerate(
        (
            simulate_stocks,
            simulate_fund,
            simulate_wages,
            simulate_factors,
            simulate_prices,
            simulate_adoption,
        ),
        start=1,
    ):
        table = simulate(np.random.default_rng(seed))
        with (
            Path(__file__)
            .with_name(f"{simulate.__name__.removeprefix('simulate_')}.csv")
            .open("w", newline="") as file
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(table)
            writer.writerows(zip(*table.values(), strict=True))


if __name__ == "__main__":
    main()
