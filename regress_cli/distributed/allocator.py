"""The allocator's settings on a worker, for as long as one of our tasks runs.

Dask starts workers with a glibc setting under which every array over 128 KiB gets fresh pages from
the kernel. That doubles the CPU time of parsing.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_DASK_SETTINGS = {_M_TRIM_THRESHOLD: 2**16, _M_MMAP_THRESHOLD: 2**17}
_TASK_SETTINGS = {_M_TRIM_THRESHOLD: 2**26, _M_MMAP_THRESHOLD: 2**25}  # glibc's own upper limits
_running_tasks: set[object] = set()


def _has_dask_settings() -> bool:
    return (
        os.environ.get("MALLOC_TRIM_THRESHOLD_") == str(_DASK_SETTINGS[_M_TRIM_THRESHOLD])
        and "MALLOC_MMAP_THRESHOLD_" not in os.environ
        and platform.libc_ver()[0] == "glibc"
    )


def _apply_settings(settings: dict[int, int]) -> None:
    if _has_dask_settings():  # an operator's own settings are left alone
        for parameter, value in settings.items():
            ctypes.CDLL(None).mallopt(parameter, value)


@contextmanager
def reuse_freed_memory() -> Iterator[None]:
    _running_tasks.add(task := object())
    _apply_settings(_TASK_SETTINGS)
    try:
        yield
    finally:
        _running_tasks.remove(task)
        if not _running_tasks:
            _apply_settings(_DASK_SETTINGS)
