"""Ordered parallel maps. Work is cut the same way for any number of workers, so results agree."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from operator import call
from threading import Lock
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hsb_core.errors import HsbError
from hsb_core.execution.cluster import Cluster
from hsb_core.execution.interrupts import clean_interrupts
from hsb_core.execution.processes import Processes
from hsb_core.execution.progress import track

_MANY_ITEMS = 500


@dataclass(frozen=True)
class _Workers:
    jobs: int
    cluster: Cluster | None = None


_current: ContextVar[_Workers | None] = ContextVar("workers", default=None)
_blas = cache(ThreadpoolController)
_blas_lock, _blas_limits = Lock(), list[Any]()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS's own threads would fight ours, and their number changes rounding.

    The setting is the process's, so overlapping calls end in the opposite order to their start.
    """
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


@cache
def _pool(jobs: int, process: int) -> Executor:
    # Keyed by process, because threads do not survive a fork. Maps within a worker run serially.
    # The thread that calls a map is its last worker.
    return ThreadPoolExecutor(jobs - 1, "hsb", _current.set, (_Workers(1),))


def _every_core() -> int:
    return os.process_cpu_count() or 1


@cache
def _reuse_freed_memory() -> None:
    # Once glibc has freed a block this large, it reuses smaller ones. Otherwise it hands each
    # image's scratch arrays back to the system, and page faults take a third of the time.
    np.empty(31 * 2**20, np.uint8)


def _alone[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """How a cluster's worker runs a task: it has threads of its own."""
    with workers(1):
        return function(*arguments)


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Run the maps inside on `jobs` threads, and per-image work on a Dask cluster if given.

    Without arguments it keeps the enclosing choice, or takes every core.
    """
    if jobs is not None and jobs < 1:
        raise HsbError(f"jobs must be at least 1, not {jobs}")
    if _current.get() and jobs is None and scheduler is None:
        yield
        return
    _reuse_freed_memory()
    with ExitStack() as stack:
        stack.enter_context(clean_interrupts())
        stack.enter_context(_one_blas_thread())
        cluster = stack.enter_context(Cluster(scheduler)) if scheduler else None
        chosen = _Workers(jobs or _every_core(), cluster)
        stack.callback(_current.reset, _current.set(chosen))
        yield


def on_cluster() -> bool:
    current = _current.get()
    return bool(current and current.cluster)


def job_count() -> int:
    current = _current.get()
    return current.jobs if current else _every_core()


def _run_here[Item, Result](function: Callable[[Item], Result], item: Item) -> Future[Result]:
    outcome: Future[Result] = Future()
    before = _current.set(_Workers(1))
    try:
        outcome.set_result(function(item))
    except Exception as problem:  # It is raised in its turn, after the earlier results.
        outcome.set_exception(problem)
    finally:
        _current.reset(before)
    return outcome


def _in_order[Item, Result](
    executor: Executor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    in_flight: int,
    helping: bool = False,
) -> Iterator[Result]:
    """If `helping`, this thread takes back tasks that have not started, instead of waiting."""
    pending: deque[tuple[Future[Result], Item]] = deque()

    def oldest() -> Result:
        for at, (future, item) in enumerate([*pending]):
            if helping and not pending[0][0].done() and future.cancel():
                pending[at] = _run_here(function, item), item
        result = pending[0][0].result()
        pending.popleft()
        return result

    try:
        for item in items:
            pending.append((executor.submit(function, item), item))
            if len(pending) >= in_flight:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        # A task that is under way finishes first, so that nothing is written after we return.
        wait([future for future, _ in pending if not future.cancel()])


def _on_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], in_flight: int
) -> Iterator[Result]:
    jobs = job_count()
    if jobs == 1 or len(items) == 1:
        return map(function, items)
    return _in_order(_pool(jobs, os.getpid()), function, items, in_flight, helping=True)


@dataclass(frozen=True)
class Fetched[Item](Sequence[Item]):
    """Items for a map that are too large to hold at once: each is fetched as its turn comes."""

    fetch: Callable[[int], Item]
    keys: Sequence[int]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, at: Any) -> Any:
        return self.fetch(self.keys[at])


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> Iterator[Result]:
    """Results in order, computed on this machine's threads, with few held at once."""
    return track(_on_threads(function, items, 3 * job_count()), label, len(items))


def together(*tasks: Callable[[], Any]) -> list[Any]:
    """Each task's result. All are offered at once, so that a long one holds up no other."""
    return list(_on_threads(call, tasks, len(tasks)))


def map_images[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> Iterator[Result]:
    """Like `map_threads`, but on the cluster where there is one: all must be picklable."""
    current = _current.get()
    if not (current and current.cluster):
        return map_threads(function, items, label)
    results = _in_order(
        current.cluster, partial(_alone, function), items, 3 * current.cluster.slots
    )
    return track(results, label, len(items))


def map_batch[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> Iterator[Result]:
    """Like `map_images`, but in worker processes if there are enough items to pay for their start.

    Threads take turns at the Python between kernels, and processes do not.
    """
    jobs = job_count()
    if on_cluster() or jobs == 1 or len(items) < _MANY_ITEMS:
        return map_images(function, items, label)

    def results() -> Iterator[Result]:
        # If anything needs compiling, that is done once here, and not in every worker.
        yield from _on_threads(function, items[:jobs], jobs)
        with Processes(partial(_alone, function), jobs) as executor:
            try:
                yield from _in_order(executor, function, items[jobs:], 4 * jobs)
            except BrokenExecutor:
                raise HsbError(
                    "a worker process ended early, perhaps for lack of memory; try a lower --jobs, "
                    "and add --resume to keep what is done"
                ) from None

    return track(results(), label, len(items))
