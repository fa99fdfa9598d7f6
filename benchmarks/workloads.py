"""A command to time, and what it is compared with."""

from dataclasses import dataclass

from benchmarks.commands import Command


@dataclass(frozen=True)
class Baseline:
    """A peer or another `regress` run. Set at most one of `min_speedup` and `max_time_ratio`."""

    command: Command
    min_speedup: float | None = None
    max_time_ratio: float | None = None
    max_memory_ratio: float | None = None  # of peak resident sizes
    work_ratio: float = 1.0  # work of `regress` over the baseline's; times are compared per unit


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    command: Command
    baselines: tuple[Baseline, ...]
    setup: Command | None = None  # run once and not timed


def make_workload(
    name: str,
    description: str,
    command: Command,
    *baselines: Baseline,
    setup: Command | None = None,
) -> Workload:
    return Workload(name, description, command, baselines, setup)
