"""The allocator's settings during a task on a worker."""

import ctypes
import platform
from types import SimpleNamespace

import pytest

from regress_cli.distributed.allocator import reuse_freed_memory

M_TRIM_THRESHOLD = -1


@pytest.fixture
def settings(monkeypatch):
    recorded = {}
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(mallopt=recorded.__setitem__))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    return recorded


def test_the_last_task_restores_the_default_of_dask(settings, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    with pytest.raises(ValueError), reuse_freed_memory():
        with reuse_freed_memory():
            pass
        assert settings[M_TRIM_THRESHOLD] > 65536
        raise ValueError
    assert settings[M_TRIM_THRESHOLD] == 65536


def test_other_settings_are_unchanged(settings, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "0")
    with reuse_freed_memory():
        assert not settings
