import os
import threading
import time

import dask
import pytest

from daskcorr.runtime.scheduling import run


def test_tasks_run_side_by_side_and_come_back_in_order():
    meeting = threading.Barrier(3, timeout=10)
    with dask.config.set(num_workers=3):
        assert run(lambda i: (meeting.wait(), i)[1], range(9)) == list(range(9))


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_any_thread_is_raised_and_stops_the_rest(failing):
    started = []

    def task(i):
        started.append(i)
        time.sleep(0.01)
        return 1 / (i - failing)

    with dask.config.set(num_workers=2), pytest.raises(ZeroDivisionError):
        run(task, range(500))
    assert len(started) < 100


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_threads_of_its_own():
    meeting = threading.Barrier(2, timeout=10)
    with dask.config.set(num_workers=2):
        run(lambda _: meeting.wait(), range(2))
        if not (child := os.fork()):
            try:
                os._exit(sum(run(lambda _: meeting.wait(), range(2))))
            finally:
                os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
