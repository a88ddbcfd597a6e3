import numpy as np
import pytest
from helpers import Sampler

import slopewise as sw

ARMS = sw.Arms([0, 1, 2, 3])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy": "tompson"}, "Did you mean 'thompson'"),
        ({"transfer": "priors"}, "Did you mean 'prior'"),
        ({"policy": "thompson", "transfer": sw.Lipschitz(1)}, "cannot use"),
        ({"policy": "del", "transfer": "prior"}, "cannot use"),
        ({"transfer": 2.0}, "Lipschitz"),
        ({"transfer": sw.Transfer("mine", rise=np.zeros((2, 2)))}, "must be 4 × 4"),
        ({"policy": Sampler(), "transfer": "online"}, "built-in policies only"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings(options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.Bandit(ARMS, **options)
