"""The answers that `make parity` recorded from the real frameworks."""

import json
from pathlib import Path

import numpy as np
import pytest

from preshape.frameworks.rules import RULES, find_rule
from tests.oracle.cases import FAMILIES, digest, preshape_answer, spot_values, tolerance

ANSWERS = [
    json.loads(line) for line in (Path(__file__).parents[1] / "golden/answers.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("family", FAMILIES)
def test_recorded_answers(family, device):
    if (family, device) == ("nms-soft", "cuda"):
        pytest.skip("soft NMS has no cuda kernel")
    answers = [answer for answer in ANSWERS if answer["family"] == family]
    assert answers
    for answer in answers:
        case = answer["case"]
        ours = preshape_answer(case, device)
        if case["op"] == "soft_nms":
            assert digest(ours[0]) == answer["indices"], case
            ours = ours[1]
        if tolerance(case):
            assert list(ours.shape) == answer["shape"], case
            np.testing.assert_allclose(
                spot_values(ours), answer["spots"], 0, tolerance(case), err_msg=str(case)
            )
        else:
            assert digest(ours) == answer["digest"], case


def test_every_resize_rule_has_recorded_answers():
    resizes = [answer["case"] for answer in ANSWERS if answer["case"]["op"] == "resize"]
    names = ("like", "method", "coords", "antialias")
    assert {find_rule(*map(case["options"].get, names), np.dtype(case["dtype"])) for case in resizes} == set(
        RULES
    )
