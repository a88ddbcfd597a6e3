import signal
import time

import numpy as np
import pytest
from helpers import python

import slopewise as sw
from slopewise.policies import simulator


def test_using_the_library_leaves_numbas_threads_and_the_start_method_alone():
    code = """import multiprocessing, numba, numpy as np, slopewise as sw
from slopewise.compiled.threads import thread_count
sw.simulate(sw.Arms([1, 2]), [0.4, 0.6], 100, runs=4), sw.Fleet(sw.Arms([1, 2]), 10_000).choose(np.arange(10_000))
print(multiprocessing.get_start_method(allow_none=True))
try: numba.threading_layer()
except ValueError: print("not started")
numba.set_num_threads(1); print(thread_count())"""
    assert python(code).communicate()[0].splitlines() == ["None", "not started", "1"]


@pytest.mark.parametrize(
    "call",
    [
        "sw.simulate(arms, [0.4, 0.6], 10**12 if long else 9)",
        "sw.simulate(arms, [0.5, 0.5], 10**11 if long else 9, policy='thompson', runs=4, threads=2)",
        "sw.replay(arms, [[0.4, 0.6]] * (10**5 if long else 9), 10**7 if long else 9, runs=2, threads=2)",
    ],
)
def test_ctrl_c_ends_a_run_of_hours(call):
    code = f"""import signal, slopewise as sw
signal.signal(signal.SIGINT, signal.default_int_handler); arms = sw.Arms([1, 2])
try:
    for long in (False, True): print(flush=True); {call}
except KeyboardInterrupt: print("stopped")"""
    with python(code) as child:
        try:
            child.stdout.readline(), child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "stopped\n"
        finally:
            child.kill()


def test_where_a_run_is_interrupted_does_not_change_it():
    arms, horizon = sw.Arms([1, 2]), simulator.WORK_PER_CALL // 50
    alone, spread = (
        sw.simulate(arms, [0.5, 0.5], horizon, policy="thompson", runs=3, seed=0, threads=n) for n in (1, 3)
    )
    assert np.array_equal(alone.totals, spread.totals)
    assert alone.trials.sum(axis=1).tolist() == [horizon] * 3
