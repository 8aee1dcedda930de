"""Fresh random cases against the live frameworks. PARITY_SEED repeats a run; PARITY_CASES sizes it."""

import os
import random

import numpy as np
import pytest

from tests.oracle.cases import FAMILIES, draw, preshape_answer, tolerance
from tests.parity.frameworks import framework_answer

SEED = os.environ.get("PARITY_SEED") or str(random.getrandbits(32))


@pytest.mark.parametrize("family", FAMILIES)
def test_equals_the_framework(family, device):
    if (family, device) == ("nms-soft", "cuda"):
        pytest.skip("soft NMS has no cuda kernel")
    for case in draw(family, random.Random(SEED + family), int(os.environ.get("PARITY_CASES", 200))):
        ours, theirs, where = preshape_answer(case, device), framework_answer(case), f"seed {SEED}: {case}"
        if case["op"] == "soft_nms":
            np.testing.assert_array_equal(ours[0], theirs[0], where, strict=True)
            ours, theirs = ours[1], theirs[1]
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance(case), err_msg=where, strict=True)
