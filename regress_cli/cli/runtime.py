"""All process-wide state: the garbage collector, the environment, signals, imports and exit."""

import atexit
import faulthandler
import fcntl
import gc
import mmap
import os
import resource
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn
lazy import logging

from regress_cli.cli.messages import print_message

# Set in a supervised process, to the descriptor of its pipe to the supervisor.
SUPERVISOR_VARIABLE = "_REGRESS_SUPERVISOR_FD"
CLEANUP_TIMEOUT_SECONDS = 5

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_INTERNAL_ERROR_STATUS = 70  # EX_SOFTWARE
_FIRST_PRIVATE_DESCRIPTOR = 10  # shells reserve 0 to 9 for redirections
_LIBRARY_BYTES = 2**29  # more than any one library needs to load
# These import far more than a run uses, and work when their imports are deferred.
_LAZY_PACKAGES = {"regress_cli", "numpy", "scipy", "polars", "patsy", *sys.stdlib_module_names}

_received_signal: int | None = None
_is_exiting = False


class SignalInterrupt(BaseException):
    """Raised by a signal handler, so that the stack unwinds and removes temporary files."""


def configure_process() -> None:
    """Must run before numpy is imported."""
    # A run makes few cycles, and by default the collector takes a tenth of a small one.
    gc.set_threshold(200_000)
    # One thread inside each library keeps results the same to the bit; our own pool is parallel.
    for library in ("OPENBLAS", "OMP", "MKL", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    sys.set_lazy_imports_filter(_is_lazy_importer)
    sys.set_lazy_imports("all")
    if sys.stderr is None:
        sys.stderr = open(os.open(os.devnull, os.O_WRONLY), "w", closefd=False)  # noqa: SIM115


def _is_lazy_importer(importer: str | None, *_: object) -> bool:
    return (importer or "").partition(".")[0] in _LAZY_PACKAGES


def import_engine(options: Mapping[str, Any]) -> None:
    """Configures the libraries for a command with these unparsed `options`, and imports them."""
    if (thread_count := options.get("threads") or "").isdecimal() and 0 < int(thread_count) < 2**11:
        os.environ["POLARS_MAX_THREADS"] = str(int(thread_count))
    if options.get("dask"):
        logging.disable()  # the client logs each failure that we also report
    if options.get("plot"):
        # With no home directory matplotlib caches fonts in a temporary one, and logs a warning.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        warnings.simplefilter("ignore")
        os.environ.pop("MPLBACKEND", None)
    # patsy imports pandas if it can, which takes longer than a small fit.
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            import_module("patsy.util")
        finally:
            del sys.modules["pandas"]
    import_module("polars._plr")
    # Importing polars installs a native SIGINT handler, even where SIGINT is ignored.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))


def get_memory_limit() -> int | None:
    """The lower of `ulimit -v` and `ulimit -d`, in bytes."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def is_supervised() -> bool:
    return SUPERVISOR_VARIABLE in os.environ


def needs_supervisor() -> bool:
    return get_memory_limit() is not None and not is_supervised()


def notify_supervisor(record: str) -> None:
    """`record` is a temporary file's path, or empty once the exit status is regress's own."""
    if is_supervised():
        os.write(int(os.environ[SUPERVISOR_VARIABLE]), b"\0%b\0" % os.fsencode(record))


def duplicate_descriptor(descriptor: int) -> int:
    """Unlike `os.dup`, never takes the number of a standard stream that is closed."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD, _FIRST_PRIVATE_DESCRIPTOR)


def redirect_native_stderr() -> None:
    """Rust prints a panic to descriptor 2 even if we handle it, so `sys.stderr` moves off it."""
    if sys.flags.dev_mode:
        return
    descriptor = duplicate_descriptor(sys.stderr.fileno())
    sys.stderr = open(descriptor, "w", 1, sys.stderr.encoding, "backslashreplace")  # noqa: SIM115
    if is_supervised():
        os.dup2(int(os.environ[SUPERVISOR_VARIABLE]), 2)
        _intercept_allocation_failures()
    else:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        faulthandler.enable(all_threads=False)  # a crash must not be silent


def _intercept_allocation_failures() -> None:
    """Libraries log an import that failed, and wait forever for a thread that died."""
    logging.disable()
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda _: exit_if_memory_is_exhausted()
    threading.excepthook = lambda _: exit_if_memory_is_exhausted()


def exit_if_memory_is_exhausted(headroom_bytes: int = _LIBRARY_BYTES) -> None:
    """Leaves the report to the supervisor if `headroom_bytes` cannot be allocated.

    A failed allocation can surface as any exception, so the type of the error is no evidence.
    """
    if is_supervised():
        try:
            mmap.mmap(-1, headroom_bytes, mmap.MAP_PRIVATE).close()
        except OSError, MemoryError:
            os._exit(1)


def _handle_signal(number: int, frame: FrameType | None) -> None:
    global _received_signal
    if _received_signal is None:  # a second signal must not interrupt the cleanup
        _received_signal = number
        signal.signal(signal.SIGALRM, lambda *_: _terminate(128 + number))
        signal.alarm(CLEANUP_TIMEOUT_SECONDS)
        if not _is_exiting:
            raise SignalInterrupt(number)


def _terminate(status: int) -> NoReturn:
    """Skips the interpreter's teardown, which would only free memory object by object."""
    if _received_signal is not None:
        # A shell stops its loop only if the command died of the signal.
        signal.signal(_received_signal, signal.SIG_DFL)
        signal.raise_signal(_received_signal)
    os._exit(status)


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    """Exits with the status that `command` returns, or by the signal that interrupted it."""
    global _is_exiting
    status = _INTERNAL_ERROR_STATUS
    # Registered first, so it runs last: after libraries have removed their temporary files.
    atexit.register(lambda: _terminate(status))
    try:
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _handle_signal)
        status = command()
    except SignalInterrupt as interrupt:
        status = 128 + interrupt.args[0]
    except SystemExit as request:  # click, after shell completion
        status = int(request.code or 0)
    except BaseException as error:  # a Rust panic is not an Exception
        exit_if_memory_is_exhausted()
        if sys.flags.dev_mode:
            sys.excepthook(type(error), error, error.__traceback__)
        elif _received_signal is None:  # an extension module may wrap SignalInterrupt
            print_message("error", f"a bug in regress: {error!r:.200}; PYTHONDEVMODE=1 shows where")
    _is_exiting = True
    with suppress(OSError):
        notify_supervisor("")
    sys.exit(status)
