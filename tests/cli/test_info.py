import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np

import preshape


def info(**environment):
    command = [sys.executable, "-m", "preshape_cli", "info"]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return result.stdout


def test_it_names_versions_cores_and_why_there_is_no_gpu():
    text = info(NUMBA_ENABLE_CUDASIM="0", CUDA_VISIBLE_DEVICES="")
    assert text.startswith(f"preshape {preshape.__version__}\nPython {sys.version.split()[0]} ")
    for line in (
        "Usable cores: [1-9][0-9]*",
        "cpu +available",
        "numpy +available",
        f"numpy +{np.__version__}",
    ):
        assert re.search(f"^ *{line}$", text, re.MULTILINE), line
    assert re.search("cuda +unavailable: .*(driver|numba-cuda|NumPy)", text)


def test_the_simulator_is_not_passed_off_as_a_gpu():
    assert re.search("cuda +available: numba's CUDA simulator", info(NUMBA_ENABLE_CUDASIM="1"))


def test_the_frameworks_are_those_that_parity_is_checked_against(cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    pins = re.findall(
        r"([a-z]+)[a-z-]*==([\d.]*\d)", " ".join(map(str, project["dependency-groups"].values()))
    )
    matched = cli("info").out.partition("Frameworks matched")[2].lower()
    assert len(pins) >= 6
    assert [pin for pin in pins if " ".join(pin) not in matched] == []
