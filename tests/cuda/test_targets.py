"""Runs the `check_*` files, each target in a process of its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
needs_compiler = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="needs the cuda12 or cuda13 extra"
)


def run_checks(target, *names, only=""):
    files = [f"tests/cuda/check_{name}.py" for name in names]
    command = [sys.executable, "-m", "tests.cuda.launch", target, "--tb=short", "-k", only, *files]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_on_the_simulator():
    run_checks("simulator", "kernels", "batches", "merge", "mel", "breadth")


def test_on_the_simulator_without_the_extra():
    run_checks("bare-simulator", "breadth", only="commands")


@needs_compiler
def test_compiled_on_a_mock_driver():
    run_checks("mock", "kernels", "batches", "merge", "mel", "streams", "driver")


@needs_compiler
def test_a_numpy_without_row_stack_compiles_kernels_and_is_left_so(tmp_path):
    script = """
import numba.np.arrayobj, numpy
vars(numpy).pop("row_stack", None)
from tests.cuda.mock_driver import MOCK
MOCK.install()
import preshape
print(preshape.mirror_pad([1, 2], [(1, 0)], device="cuda"), hasattr(numpy, "row_stack"))
"""
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert result.stdout == "[2 1 2] False\n", result.stderr


def test_on_a_gpu(request):
    if request.config.getoption("--device") != "cuda":
        pytest.skip("needs a GPU and --device cuda")
    run_checks("gpu", "kernels", "batches", "merge", "mel", "breadth", "hardware")


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("from tests.cuda.launch import hide_numba_cuda; hide_numba_cuda()", "numba-cuda package"),
        pytest.param("pass", "driver", marks=needs_compiler),
        pytest.param(
            "sys.modules['cuda.bindings.nvjitlink'] = None", "cuda.bindings.nvjitlink", marks=needs_compiler
        ),
    ],
    ids=["no extra", "no GPU", "half an extra"],
)
def test_without_a_usable_gpu_nothing_is_written(tmp_path, setup, cause):
    np.save(tmp_path / "in.npy", np.arange(4))
    script = f"import sys; {setup}; from preshape_cli.main import main; main()"
    arguments = [
        "pad",
        tmp_path / "in.npy",
        "-o",
        tmp_path / "out" / "x.npy",
        "--pad",
        "1",
        "--device",
        "cuda",
    ]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert cause in result.stderr
    assert os.listdir(tmp_path) == ["in.npy"]
