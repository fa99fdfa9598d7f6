"""Print, as a Markdown table, how often each 95% interval of `regress` covers the true slope."""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import binary_scenarios, cluster_scenarios, model_scenarios, scenarios
from benchmarks.commands import REGRESS
from benchmarks.report import format_row
from benchmarks.scenarios import SLOPE, Scenario

PARTIAL_FAILURE_STATUS = 5
SCENARIOS = [
    *scenarios.SCENARIOS,
    *cluster_scenarios.SCENARIOS,
    *model_scenarios.SCENARIOS,
    *binary_scenarios.SCENARIOS,
]


def simulate_replications(scenario: Scenario, reps: int) -> pl.DataFrame:
    rng = np.random.default_rng(zlib.crc32(scenario.name.encode()))
    columns = {"rep": np.arange(reps)[:, np.newaxis], **scenario.simulate(rng, reps)}
    shape = columns["y"].shape
    return pl.DataFrame(
        {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    )


def compute_slope_intervals(command: str, file: Path) -> pl.DataFrame:
    """`low` and `high`, for each replication that gave an interval."""
    arguments = [*shlex.split(command), str(file), "--by", "rep", "-f", "csv"]
    run = subprocess.run([REGRESS, *arguments], capture_output=True, check=False)
    if run.returncode not in (0, PARTIAL_FAILURE_STATUS):
        sys.exit(f"{command}: status {run.returncode}: {run.stderr.decode().strip()}")
    table = pl.read_csv(run.stdout, infer_schema=False).filter(pl.col("term") == "x")
    prefix = "bootstrap_" * ("--bootstrap" in command)
    bounds = table.select(low=f"{prefix}conf_low", high=f"{prefix}conf_high")
    return bounds.cast(pl.Float64).drop_nulls()


def format_coverage(intervals: pl.DataFrame) -> str:
    covering = intervals.filter(pl.col("low") <= SLOPE, pl.col("high") >= SLOPE)
    return f"{covering.height / intervals.height:.1%}" if intervals.height else "null"


def format_coverage_row(scenario: Scenario, reps: int) -> str:
    with tempfile.TemporaryDirectory(prefix="regress-coverage-") as directory:
        file = Path(directory, "replications.csv")
        simulate_replications(scenario, reps).write_csv(file)
        intervals, cells = compute_slope_intervals(scenario.command, file), ["", ""]
        if scenario.conventional:
            baseline = compute_slope_intervals(f"{scenario.command} {scenario.conventional}", file)
            width, baseline_width = (
                np.median(each["high"] - each["low"]) if each.height else 0
                for each in (intervals, baseline)
            )
            cells = [format_coverage(baseline), f"{width / baseline_width:.2f}" * bool(width)]
    coverage = format_coverage(intervals)
    if 0 < intervals.height < reps:
        coverage += f" ({reps - intervals.height} null)"
    command = re.sub(r"( 'y\d+ ~ x\d+'){2,}", " ...", scenario.command).replace("|", r"\|")
    return format_row(f"`{command}`", scenario.design, coverage, *cells)


def main() -> None:
    scenarios = {scenario.name: scenario for scenario in SCENARIOS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(scenarios)}")
    parser.add_argument("--reps", type=int, default=1000, metavar="N", help="default: 1000")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in scenarios]:
        parser.error(f"no scenario is called {unknown[0]!r}; see --help")
    if options.reps < 1:
        parser.error("--reps must be positive")
    if not REGRESS.exists():
        parser.error(f"{REGRESS} does not exist; install the project in this environment")

    margin = 100 * 1.96 * np.sqrt(0.95 * 0.05 / options.reps)
    print(f"{options.reps:,} replications each, so chance alone gives 95 ± {margin:.1f}%.\n")
    print("| Command | Data | Coverage | Conventional | Width |\n|---|---|--:|--:|--:|")
    for name in options.names or scenarios:
        print(format_coverage_row(scenarios[name], options.reps), flush=True)


if __name__ == "__main__":
    main()
