"""Time `regress` beside its peers, and print a Markdown table.

Peers that are not installed are skipped. R is `Rscript` on PATH, or the program that RSCRIPT names.
POLARS_REG_PYTHON names an interpreter that has polars-reg.
Data is generated on first use and kept in benchmarks/data/; delete it after changing a generator.
The exit status is 1 if a command failed; a missed target only shows in the table.
"""

import argparse
import sys

from benchmarks import (
    event_workloads,
    fit_workloads,
    scaling_workloads,
    study_workloads,
    window_workloads,
)
from benchmarks.commands import REGRESS
from benchmarks.report import HEADER, format_result_rows
from benchmarks.runner import Failure, is_available, measure_commands
from benchmarks.workloads import Baseline, Workload

WORKLOADS = [
    *fit_workloads.WORKLOADS,
    *study_workloads.WORKLOADS,
    *window_workloads.WORKLOADS,
    *event_workloads.WORKLOADS,
    *scaling_workloads.WORKLOADS,
]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a workload, or a family such as `large`"
    )
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument(
        "--scale", type=float, default=1.0, metavar="F", help="multiply the number of rows"
    )
    parser.add_argument("--no-peers", action="store_true", help="run only regress")
    parser.add_argument("--list", action="store_true", help="list the workloads")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be positive")
    for name in options.names:
        if not any(is_selected(workload, name) for workload in WORKLOADS):
            parser.error(f"no workload is called {name!r}; see --list")
    if not options.list and not REGRESS.exists():
        parser.error(f"{REGRESS} does not exist; install the project in this environment")
    return options


def is_selected(workload: Workload, name: str) -> bool:
    return workload.name == name or workload.name.startswith(f"{name}-")


def select_baselines(workload: Workload, no_peers: bool) -> list[Baseline]:
    baselines = []
    for baseline in workload.baselines:
        if no_peers and baseline.command.is_peer:
            continue
        if is_available(baseline.command):
            baselines.append(baseline)
        else:
            print(f"{workload.name}: {baseline.command.label} is not installed", file=sys.stderr)
    return baselines


def main() -> int:
    options = parse_options()
    workloads = [
        workload
        for workload in WORKLOADS
        if not options.names or any(is_selected(workload, name) for name in options.names)
    ]
    if options.list:
        for workload in workloads:
            print(f"{workload.name:18}{workload.description}")
        return 0

    if options.scale != 1:
        print(f"Every file has {options.scale:g} times the rows stated.\n")
    print(HEADER, flush=True)
    status = 0
    for workload in workloads:
        baselines = select_baselines(workload, options.no_peers)
        commands = [workload.command, *(baseline.command for baseline in baselines)]
        results = measure_commands(commands, workload.setup, options.runs, options.scale)
        compared = list(zip(baselines, results[1:], strict=True))
        print(*format_result_rows(workload, results[0], compared), sep="\n", flush=True)
        for command, result in zip(commands, results, strict=True):
            if isinstance(result, Failure):
                print(f"{workload.name}: {command.label}: {result.reason}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
