import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slopewise.model import counts


def test_pending():
    waiting = counts.still_pending(np.array([[10.0, 4, 0.01], [2, 0, 0]]), np.array([[0, 3.0, 0], [3, 0, 0]]), 100.0)
    assert waiting == pytest.approx(np.array([[10, 1, 0], [0, 0, 0]]) * math.exp(-0.03))


@given(st.lists(st.lists(st.floats(-9, 9), min_size=1, max_size=5), min_size=1, max_size=5))
def test_pooled_counts_are_those_of_the_whole_sample(samples):
    pooled, whole = np.zeros((3, 1)), np.concatenate(samples)
    for sample in samples:
        counts.add_outcomes(pooled, 0, float(len(sample)), float(sum(sample)), len(sample) * np.var(sample))
    assert pooled[:, 0] == pytest.approx([len(whole), whole.sum(), len(whole) * whole.var()], abs=1e-9)
