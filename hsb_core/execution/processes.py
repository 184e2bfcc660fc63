"""Worker processes on this machine, behind `concurrent.futures.Executor`."""

import pickle
import signal
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

_IDLE_SECONDS = 20  # After this, the workers of a killed run end by themselves.
_function: Callable[..., Any]


class Processes(Executor):
    """For one function. It may carry a whole model, so each worker is sent it only once."""

    def __init__(self, function: Callable[..., Any], count: int) -> None:
        # Unlike multiprocessing's, these workers never run the user's script again.
        from loky import ProcessPoolExecutor

        self._executor = ProcessPoolExecutor(
            count, timeout=_IDLE_SECONDS, initializer=_start, initargs=(pickle.dumps(function),)
        )

    def submit(self, _: Callable[..., Any], /, *arguments: Any, **__: Any) -> Future[Any]:
        return self._executor.submit(_call, *arguments)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(kill_workers=True)


def _start(function: bytes) -> None:
    global _function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches them too, and the run stops them.
    _function = pickle.loads(function)


def _call(*arguments: Any) -> Any:
    return _function(*arguments)
