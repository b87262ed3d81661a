import threading
import time

import pytest
import threadpoolctl

from fastrec_kernels.runtime import threads


def test_results_come_in_order_from_several_threads():
    meeting = threading.Barrier(3, timeout=30)

    def work(start, stop):
        if start < 9:
            meeting.wait()
        return start, stop

    with threads.limit(3):
        assert threads.spread(work, 10, 3) == [(0, 3), (3, 6), (6, 9), (9, 10)]


def test_a_failure_stops_the_rest_and_what_is_nested():
    steps = []

    def work(start, _):
        if start == 0:
            time.sleep(0.05)
            raise KeyError("the cause")
        threads.spread(lambda *_: steps.append(time.sleep(0.01)), 2000)

    with threads.limit(2), pytest.raises(KeyError, match="the cause"):
        threads.spread(work, 5)
    assert len(steps) < 2000


def test_a_worker_process_keeps_to_its_share(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.available() == 1
    with threads.limit(5):
        assert threads.available() == 5


def test_a_limit_on_blas_ends_with_its_block():
    def counts():
        return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2, "blas"):
        with pytest.raises(KeyError), threads.blas_limit(1):
            assert counts() == {1}
            raise KeyError
        assert counts() == {2}
