"""A Dask cluster behind `concurrent.futures.Executor`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from hsb_core.errors import HsbError


@contextmanager
def connect(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the scheduler at `address`, and the number of tasks that it runs at once."""
    try:
        from distributed import Client
    except ImportError:
        raise HsbError('--scheduler needs Dask. In the hsb folder: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as problem:
        raise HsbError(f"no Dask scheduler answers at {address}: {problem}") from None
    with client:
        yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 1)
