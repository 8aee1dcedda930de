"""Record the live frameworks' answers to a fixed set of cases, for the tests that run without them."""

import json
import random
from pathlib import Path

from tests.oracle.cases import FAMILIES, digest, draw, spot_values, tolerance
from tests.parity.frameworks import VERSIONS, framework_answer

GOLDEN = Path(__file__).parents[1] / "golden"


def record(case):
    answer, expected = framework_answer(case), {}
    if case["op"] == "soft_nms":
        expected["indices"], answer = digest(answer[0]), answer[1]
    if tolerance(case):
        return expected | {"shape": answer.shape, "spots": spot_values(answer).round(9).tolist()}
    return {"digest": digest(answer)}


if __name__ == "__main__":
    lines = [
        json.dumps({"family": family, "case": case, **record(case)}, separators=(",", ":"))
        for family in FAMILIES
        for case in draw(family, random.Random(family), 16 if family.startswith("resize") else 30)
    ]
    (GOLDEN / "answers.jsonl").write_text("\n".join(lines) + "\n")
    (GOLDEN / "versions.json").write_text(json.dumps(VERSIONS, indent=1) + "\n")
