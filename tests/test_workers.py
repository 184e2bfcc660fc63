import threading
import time

import numpy as np
import pytest

from hsb_core.execution.workers import job_count, map_threads, together, workers


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_each_item_runs_once_and_results_keep_their_order(jobs):
    delays, ran = np.random.default_rng(jobs).random(60) / 1000, []

    def work(item):
        ran.append(item)
        time.sleep(delays[item])
        return item, job_count()

    with workers(jobs):
        assert list(map_threads(work, range(60))) == [(item, 1) for item in range(60)]
        assert job_count() == jobs
    assert sorted(ran) == list(range(60))


@pytest.mark.parametrize("jobs", [2, 4])
def test_as_many_threads_work_as_there_are_jobs(jobs):
    meeting = threading.Barrier(jobs, timeout=30)

    def meet():
        meeting.wait()
        return threading.get_ident()

    with workers(jobs):
        assert len(set(together(*[meet] * jobs))) == jobs


def test_a_long_task_does_not_hold_up_the_many_beside_it():
    finished = threading.Event()
    with workers(2):
        assert together(lambda: finished.wait(30), *[int] * 20, finished.set)[0]


@pytest.mark.parametrize("failing", range(6))
def test_a_failure_follows_the_earlier_results_and_leaves_nothing_running(failing):
    running, results = set(), []

    def work(item):
        running.add(item)
        time.sleep(0.002)
        running.remove(item)
        if item >= failing:
            raise KeyError(item)
        return item

    with workers(2), pytest.raises(KeyError, match=str(failing)):
        results.extend(map_threads(work, range(20)))
    assert (results, running) == (list(range(failing)), set())


INTERRUPTED = """
import _thread, signal, sys, threading, numpy as np
from hsb_core.execution.workers import workers
from hsb_core.imaging.pooling import overlaps

signal.signal(signal.SIGINT, signal.default_int_handler)
atoms, stopped = np.zeros((600, 600), np.int32), 0
work = lambda: overlaps(atoms, 1, 9, 9)
work()
for _ in range(10):
    try:
        with workers(1):
            threading.Timer(0.02, _thread.interrupt_main).start()
            for done in range(3000):
                work()
    except KeyboardInterrupt:
        stopped += done < 2999
print(stopped, sys.getprofile(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


def test_ctrl_c_inside_a_kernel_is_a_plain_interrupt(python):
    assert python("-c", INTERRUPTED).stdout == "10 None True\n"


COMPILING = """
import signal, threading, time
from hsb_core.cli.options import working
from hsb_core.execution.interrupts import has_compiled
from hsb_core.execution.workers import together

signal.signal(signal.SIGINT, signal.default_int_handler)
started = threading.Event()

def endless():
    has_compiled.set()
    started.set()
    while True:
        time.sleep(0.01)

def interrupt():
    started.wait()
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

threading.Thread(target=interrupt).start()
with working(None, 2):
    together(endless, endless)
"""


def test_ctrl_c_ends_a_command_without_waiting_for_a_compilation(python):
    assert python("-c", COMPILING).returncode == 130


BATCH = """
import sys, hsb_core
from dataclasses import dataclass
from hsb_core.execution import processes, workers

@dataclass(frozen=True)
class Mine:
    def rows(self, result):
        return [{"seen": 1}]

model, images, out = sys.argv[1:]
workers._MANY_ITEMS, submit, sent = 5, processes.Processes.submit, []
processes.Processes.submit = lambda *given: sent.append(1) or submit(*given)
for name, jobs, outputs in (("one", 1, ["objects"]), ("two", 2, ["objects"]), ("own", 2, [Mine])):
    done = hsb_core.predict(model, images, f"{out}/{name}", outputs=["masks", *outputs], jobs=jobs)
    print(len(done.written), len(done.failed), len(sent))
"""


def test_a_long_batch_in_processes_equals_one_thread(python, thesis_model, own_discs, tmp_path):
    (own_discs / "images/s07.png").write_text("damaged")
    (script := tmp_path / "no_main_guard.py").write_text(BATCH)
    done = python(script, thesis_model, own_discs / "images", tmp_path)
    assert done.stdout.splitlines() == ["11 1 0", "11 1 10", "11 1 10"], done.stderr
    for name in ("objects.csv", "masks/s11.png"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()
