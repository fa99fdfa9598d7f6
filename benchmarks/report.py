"""Markdown rows that compare a measurement with its baseline and target."""

from benchmarks.runner import Measurement, RunResult
from benchmarks.workloads import Baseline, Workload

COLUMNS = ("Workload", "regress s", "MB", "Against", "s", "MB", "Ratio", "Target", "Met")


def format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


HEADER = format_row(*COLUMNS) + "\n|---|--:|--:|---|--:|--:|---|---|---|"


def format_measurement(result: RunResult) -> tuple[str, str]:
    if not isinstance(result, Measurement):
        return "failed", ""
    decimals = 3 if result.seconds < 1 else 2
    return f"{result.seconds:.{decimals}f}", f"{result.megabytes:,.0f}"


def format_ratio_cells(
    result: Measurement, baseline_result: Measurement, baseline: Baseline
) -> tuple[str, str, str]:
    time_ratio = result.seconds / baseline.work_ratio / baseline_result.seconds
    memory_ratio = result.megabytes / baseline_result.megabytes
    # The ratio has the same direction as its target.
    is_speedup = baseline.command.is_peer and baseline.max_time_ratio is None
    ratio = f"{1 / time_ratio:.2f}x as fast" if is_speedup else f"{time_ratio:.2f}x the time"

    targets: dict[str, bool] = {}
    if baseline.min_speedup is not None:
        targets[f"{baseline.min_speedup:g}x as fast"] = 1 / time_ratio >= baseline.min_speedup
    if baseline.max_time_ratio is not None:
        targets[f"within {baseline.max_time_ratio:g}x the time"] = (
            time_ratio <= baseline.max_time_ratio
        )
    if baseline.max_memory_ratio is not None:
        ratio += f", {memory_ratio:.2f}x the memory"
        targets[f"within {baseline.max_memory_ratio:g}x the memory"] = (
            memory_ratio <= baseline.max_memory_ratio
        )
    met = "yes" if all(targets.values()) else "**no**"
    return ratio, ", ".join(targets), met if targets else ""


def format_result_rows(
    workload: Workload, result: RunResult, compared: list[tuple[Baseline, RunResult]]
) -> list[str]:
    workload_cells = (f"`{workload.name}`: {workload.description}", *format_measurement(result))
    if not compared:
        return [format_row(*workload_cells, *[""] * (len(COLUMNS) - len(workload_cells)))]
    rows = []
    for baseline, baseline_result in compared:
        ratio_cells = ("", "", "")
        if isinstance(result, Measurement) and isinstance(baseline_result, Measurement):
            ratio_cells = format_ratio_cells(result, baseline_result, baseline)
        rows.append(
            format_row(
                *workload_cells,
                baseline.command.label,
                *format_measurement(baseline_result),
                *ratio_cells,
            )
        )
        workload_cells = ("", "", "")
    return rows
