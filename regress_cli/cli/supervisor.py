"""Under a memory limit, the command runs in a child process.

Where an allocation fails, polars aborts or deadlocks, and OpenBLAS exits or retries forever. None
of that can be caught inside the process, so the parent reports it and removes the partial files.
"""

import os
import re
import resource
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from regress_cli.cli import runtime
from regress_cli.cli.messages import print_message
from regress_cli.errors import ModelError

_ALLOCATION_FAILURE = re.compile(
    rb"alloc\w* .*fail|fail.* alloc|cannot allocate|out of memory|MemoryError"
    rb"|spawn.* thread|temporarily unavailable",
    re.IGNORECASE,
)
# Each allocator would reserve address space per thread, and the limit counts what is reserved.
_ALLOCATOR_SETTINGS = {
    "MALLOC_ARENA_MAX": "1",
    "_RJEM_MALLOC_CONF": "narenas:1,retain:false,background_thread:false",
    "RUST_BACKTRACE": "0",  # printing one allocates, and deadlocks if that fails
}
_STALL_TIMEOUT_SECONDS = 2
_STALL_HEADROOM_BYTES = 2**25


def supervise_command() -> int:
    """Runs the command line in a child process, and returns the exit status to report."""
    read_descriptor, original_descriptor = os.pipe()
    write_descriptor = runtime.duplicate_descriptor(original_descriptor)
    os.close(original_descriptor)
    environment = os.environ | _ALLOCATOR_SETTINGS
    environment[runtime.SUPERVISOR_VARIABLE] = str(write_descriptor)
    # Inherited descriptors stay open: an input may be /dev/fd/63.
    child = subprocess.Popen([sys.executable, *sys.orig_argv[1:]], env=environment, close_fds=False)
    os.close(write_descriptor)
    received = bytearray()
    with open(read_descriptor, "rb", buffering=0) as pipe:
        try:
            _monitor_child(child, pipe, received)
        except runtime.SignalInterrupt as interrupt:
            child.send_signal(interrupt.args[0])
            with suppress(subprocess.TimeoutExpired):
                child.wait(runtime.CLEANUP_TIMEOUT_SECONDS / 2)
            raise
        finally:
            child.kill()
            child.wait()
            received += pipe.readall()
            records = bytes(received).split(b"\0")[1::2]
            for path in filter(None, records):
                with suppress(OSError):
                    os.unlink(path)
    if b"" in records and child.returncode >= 0 and not _has_allocation_failure(received):
        return child.returncode
    if -child.returncode in (*runtime.STOP_SIGNALS, signal.SIGXCPU):
        return 128 - child.returncode
    megabytes = (runtime.get_memory_limit() or 0) // 2**20
    print_message(
        "error",
        f"out of memory under a limit of {megabytes:,} MiB; "
        "raise ulimit -v or -d, or lower --memory or --threads",
    )
    return ModelError.status


def _monitor_child(child: subprocess.Popen[bytes], pipe: IO[bytes], received: bytearray) -> None:
    """Returns when `child` has exited, has stalled at its limit, or reports a failed allocation.

    The pipe carries the libraries' standard error, and the child's own records between NULs.
    """
    previous_ticks = None
    while not _has_allocation_failure(received):
        if not select.select([pipe], [], [], _STALL_TIMEOUT_SECONDS)[0]:
            ticks = _read_ticks_at_limit(child.pid)
            if ticks is not None and ticks == previous_ticks:
                return
            previous_ticks = ticks
        elif data := pipe.read(65536):
            received += data
        else:
            child.wait()
            return


def _read_ticks_at_limit(pid: int) -> int | None:
    """The CPU time of a process that is close to a memory limit; None for any other."""
    with suppress(OSError):  # /proc exists only on Linux
        pages = Path(f"/proc/{pid}/statm").read_text().split()
        for kind, page_count in ((resource.RLIMIT_AS, pages[0]), (resource.RLIMIT_DATA, pages[5])):
            limit = resource.getrlimit(kind)[0]
            headroom = limit - int(page_count) * resource.getpagesize()
            if limit != resource.RLIM_INFINITY and headroom < _STALL_HEADROOM_BYTES:
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                return int(fields[11]) + int(fields[12])  # utime and stime
    return None


def _has_allocation_failure(received: bytearray) -> bool:
    return bool(_ALLOCATION_FAILURE.search(b"".join(received.split(b"\0")[::2])))
