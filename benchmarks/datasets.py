"""Write one data file: `python -m benchmarks.datasets PATH SCALE`. PATH selects the table."""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
lazy import pandas as pd

from benchmarks import tables

MIN_ROWS = 500
DECIMALS = 6
# file stem: (generator, row count at scale 1)
TABLES: dict[str, tuple[Callable[[np.random.Generator, int], pl.DataFrame], int]] = {
    "small": (tables.simulate_linear, 3_000),
    "large": (tables.simulate_firms, 5_000_000),
    "medium": (tables.simulate_firms, 1_000_000),
    "workers": (tables.simulate_workers, 1_000_000),
    "dummies": (tables.simulate_dummies, 1_000_000),
    "system100": (partial(tables.simulate_system, equation_count=100), tables.TRADING_DAYS),
    "system500": (partial(tables.simulate_system, equation_count=500), tables.TRADING_DAYS),
    "series": (tables.simulate_autocorrelated, 500_000),
    "dated": (tables.simulate_hourly, 500_000),
    "responses": (tables.simulate_responses, 250 * 1_000),
    "outcomes": (tables.simulate_outcomes, 2_000_000),
    "adoption": (tables.simulate_adoption, 1_000_000),
    "groups": (tables.simulate_groups, 5_000 * 400),
    "tickers": (tables.simulate_tickers, 3_000 * tables.TRADING_DAYS),
    "memory2m": (tables.simulate_two_responses, 2_000_000),
    "memory20m": (tables.simulate_two_responses, 20_000_000),
    "messy": (tables.simulate_messy, 3_000_000),
    "survey": (tables.simulate_survey, 3_000_000),
    "kinds200": (tables.simulate_group_levels, 200 * 100),
    "kinds2000": (tables.simulate_group_levels, 2_000 * 100),
    "levels100": (tables.simulate_levels, 100 * 100),
    "levels1000": (tables.simulate_levels, 1_000 * 100),
    "series5k": (tables.simulate_autocorrelated, 5_000),
    "series50k": (tables.simulate_autocorrelated, 50_000),
    "columns": (partial(tables.simulate_linear, regressor_count=19_999), MIN_ROWS),
    "missing": (tables.simulate_missing, 1_000_000),
    "text": (tables.simulate_text_heavy, 1_000_000),
    "ids": (tables.simulate_text_ids, 1_000_000),
    "wide": (tables.simulate_wide, 15_000),
    "returns": (tables.simulate_returns, 5_000 * tables.MONTH_COUNT),
    "factors": (tables.simulate_factors, tables.MONTH_COUNT),
}


def write_formulas(table: pl.DataFrame, path: Path) -> None:
    numbers = [name[1:] for name in table.columns if name.startswith("y")]
    path.write_text("".join(f"y{number} ~ market + x{number}\n" for number in numbers))


def write_stata(table: pl.DataFrame, path: Path) -> None:
    columns = {column.name: column.to_numpy() for column in table}
    pd.DataFrame(columns).to_stata(path, write_index=False, version=118)


write_csv = partial(pl.DataFrame.write_csv, float_precision=DECIMALS, null_value="NA")

# file extension: writer
WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "csv": write_csv,
    "eu.csv": partial(write_csv, separator=";", decimal_comma=True),
    "csv.gz": partial(write_csv, compression="gzip"),
    "csv.zst": partial(write_csv, compression="zstd"),
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "dta": write_stata,
    "formulas": write_formulas,
}


def write_dataset(path: Path, scale: float) -> None:
    stem, extension = path.name.split(".", maxsplit=1)
    simulate, row_count = TABLES[stem]
    # Seeding by the stem and rounding first put the same numbers in every format.
    rng = np.random.default_rng(zlib.crc32(stem.encode()))
    table = simulate(rng, max(round(row_count * scale), MIN_ROWS))
    table = table.with_columns(pl.col(pl.Float64).round(DECIMALS))
    # An interrupted run must not leave a truncated file in the cache.
    partial_path = path.with_name(f"partial-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[extension](table, partial_path)
    partial_path.replace(path)


if __name__ == "__main__":
    write_dataset(Path(sys.argv[1]), float(sys.argv[2]))
