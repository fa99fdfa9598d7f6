"""The entry point."""

import sys

from regress_cli.cli import runtime
lazy from regress_cli.cli.main import run_command_line
lazy from regress_cli.cli.supervisor import supervise_command


def main() -> None:
    runtime.configure_process()
    if runtime.needs_supervisor():
        runtime.run_and_exit(supervise_command)

    def run_command() -> int:
        runtime.redirect_native_stderr()
        return run_command_line(sys.argv[1:])

    runtime.run_and_exit(run_command)


if __name__ == "__main__":
    main()
