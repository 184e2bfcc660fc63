"""A Dask cluster behind `concurrent.futures.Executor`."""

import pickle
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from hsb_core.errors import HsbError, PluginError


class Cluster(Executor):
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise HsbError(
                '--scheduler needs hsb[cluster]. In the hsb folder: pip install ".[cluster]"'
            ) from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as problem:
            raise HsbError(f"no Dask scheduler answers at {address}: {problem}") from None
        try:
            self._client.wait_for_workers(1, timeout=60)
        except OSError:
            self._client.close()
            raise HsbError(f"the Dask scheduler at {address} has no workers") from None
        self.slots = sum(self._client.nthreads().values())
        self._executor = self._client.get_executor(pure=False)
        self._function: object = None
        self._shared: object = None

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        # A function may carry a whole model. It is sent once, as a task that Dask can run again.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            if function is not self._function:
                self._function = function
                self._shared = self._client.submit(pickle.loads, pickle.dumps(function), pure=False)
            return self._executor.submit(_on_worker, self._shared, pickle.dumps(arguments))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._client.close()


def _on_worker(function: Callable[..., Any], arguments: bytes) -> Any:
    try:
        return function(*pickle.loads(arguments))
    except PluginError as problem:
        raise PluginError(
            f"on a worker, {problem}\nEvery worker needs the recipe's plugins installed."
        ) from None
