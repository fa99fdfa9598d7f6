"""The connection to a Dask cluster, with its failures converted to RegressErrors."""

import asyncio
import io
import pickle
from collections import ChainMap
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from importlib.metadata import version
from operator import getitem
from types import LazyImportType
from typing import Any, ClassVar

import numpy as np
lazy import cloudpickle
lazy import distributed

from regress_cli import __version__
from regress_cli.distributed.allocator import reuse_freed_memory
from regress_cli.errors import FileError, UsageError

_CONNECT_TIMEOUT_SECONDS = 3
WORKER_TIMEOUT_SECONDS = 20
_POLL_INTERVAL_SECONDS = 0.25


class RemoteValue[Value]:
    """A value that stays on a worker. If that worker is lost, another computes it again."""

    def __init__(self, future: Any) -> None:
        self.future = future

    def fetch(self) -> Value:
        """Wait for the value, polling the worker count since Dask would wait forever."""
        client = self.future.client

        async def gather_value() -> Value:
            value: Value = await client.gather(self.future, asynchronous=True)
            return value

        # Not `result(timeout)`, which would cancel and restart a slow transfer.
        transfer = asyncio.run_coroutine_threadsafe(gather_value(), client.loop.asyncio_loop)
        while not wait([transfer], _POLL_INTERVAL_SECONDS).done:
            if not client.nthreads():
                _check_workers(client, client.scheduler.address)
        return transfer.result()


def _serialize_function(function: Callable[..., object]) -> bytes:
    """A closure is pickled with its globals, among which may be unresolved lazy imports."""

    def reduce_lazy_import(proxy: Any) -> tuple[Any, ...]:
        return getitem, ([proxy.resolve()], 0)

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        dispatch_table: ClassVar = ChainMap(
            {LazyImportType: reduce_lazy_import}, cloudpickle.Pickler.dispatch_table
        )

    Pickler(buffer := io.BytesIO()).dump(function)
    return buffer.getvalue()


def _run_task(function: bytes, *arguments: object) -> object:
    with np.errstate(all="ignore"), reuse_freed_memory():
        return pickle.loads(function)(*arguments)


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def create_task[Value](
        self, function: Callable[..., Value]
    ) -> Callable[..., RemoteValue[Value]]:
        """Return a function that submits `function` on the values of its RemoteValue arguments."""
        serialized = _serialize_function(function)

        def submit_task(*arguments: RemoteValue[Any]) -> RemoteValue[Value]:
            futures = (argument.future for argument in arguments)
            return RemoteValue(self._client.submit(_run_task, serialized, *futures, pure=False))

        return submit_task


@contextmanager
def connect_cluster(address: str) -> Iterator[Cluster]:
    try:
        client_class = distributed.Client  # resolves the lazy import
    except ImportError:
        raise UsageError("--dask needs the extra: pip install '.[dask]' in a clone") from None
    try:
        client = client_class(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ValueError:
        raise UsageError("--dask needs a scheduler's address, such as tcp://host:8786") from None
    except OSError:
        raise FileError(f"no Dask scheduler answers at {address}; check the address") from None
    try:
        _check_workers(client, address)
        yield Cluster(client)
    except distributed.KilledWorker:
        raise FileError(
            "workers were repeatedly killed during this job; give them more memory"
        ) from None
    except CancelledError, distributed.comm.CommClosedError:
        raise FileError(f"lost the Dask scheduler at {address}; run the command again") from None
    finally:
        client.close(timeout=_CONNECT_TIMEOUT_SECONDS)


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise FileError(
            f"the scheduler has no workers; start some: dask worker {address}"
        ) from None
    for worker, worker_version in client.run(version, "regress-cli", on_error="return").items():
        if worker_version != __version__:
            raise FileError(f"the worker {worker} lacks regress {__version__}; install it there")
