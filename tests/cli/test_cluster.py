"""`--scheduler` through the commands. tests/run has the ways a cluster fails."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.loopback import LoopbackCluster
from preshape.errors import UnavailableError
from preshape.workers.cluster import ClusterPool
from tests.cli import painted
from tests.cli.listing import contents

pytest.importorskip("distributed")

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    no_gpu = {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0"}
    with LoopbackCluster(tmp_path_factory.mktemp("cluster"), no_gpu) as cluster:
        cluster.start_scheduler()
        cluster.start_worker("--no-nanny")
        cluster.wait_for_workers(1)
        yield cluster.address


@pytest.fixture(autouse=True)
def inputs(cli, monkeypatch):
    monkeypatch.setenv("PRESHAPE_CLUSTER_WAIT", "120")
    for folder in ("in", "in/deep"):
        shutil.copytree(SAMPLES, folder, ignore=shutil.ignore_patterns("array.npy"))
    for extension in ("jpg", "wav", "json"):
        Path(f"in/bad-{extension}.{extension}").write_text("bad")


@pytest.mark.parametrize(
    "command", ["resize --size 32", "pad --pad 2", "frame --length 40 --step 400", "nms"]
)
def test_a_cluster_run_is_a_local_run(cli, address, command):
    def run(*flags):
        result = cli(*command.split(), "in", "-o", "out", "--json", "--device", "numpy", *flags)
        errors = sorted(line for line in result.err.splitlines() if line.startswith("error"))
        return result.code, sorted(result.records, key=json.dumps), errors, contents("out")

    local, local_again = run(), run("--skip-existing")
    shutil.rmtree("out")
    assert local[0] == 1
    assert local[3]
    assert run("--scheduler", address) == local
    assert run("--scheduler", address, "--skip-existing") == local_again


def test_a_manifest_is_that_of_a_local_run_and_whole_after_resuming(cli, address):
    arguments = (
        "resize",
        "in",
        "-o",
        "out",
        "--size",
        "32",
        "--manifest",
        "out/m.jsonl",
        "--device",
        "numpy",
    )
    cli(*arguments)
    local = contents("out")
    assert local["m.jsonl"].count(b"\n") == len(local) - 1 > 1
    shutil.rmtree("out/deep")
    os.remove("out/m.jsonl")
    assert "skipped" in cli(*arguments, "--scheduler", address, "--skip-existing").err
    assert contents("out") == local


def test_a_result_on_standard_output(cli, address):
    local = cli("nms", "in/boxes.json", "--device", "numpy")
    assert cli("nms", "in/boxes.json", "--device", "numpy", "--scheduler", address) == local


def assert_refused(result, message):
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert os.listdir() == ["in"]


def test_cuda_on_workers_without_a_gpu(cli, address):
    result = cli(
        "nms", "in", "missing.json", "-o", "out", "--json", "--device", "cuda", "--scheduler", address
    )
    assert_refused(result, "error: the worker at tcp://127.0.0.1")


def test_a_missing_extra(cli, address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert_refused(cli("nms", "in", "-o", "out", "--scheduler", address), "dask extra")


def test_a_cluster_lost_after_some_files_is_a_failed_run_that_can_be_resumed(cli, address, monkeypatch):
    submit, calls = ClusterPool.submit, []

    def submit_twice(self, call):
        calls.append(call)
        if len(calls) > 2:
            raise UnavailableError("the scheduler went away")
        return submit(self, call)

    monkeypatch.setattr(ClusterPool, "submit", submit_twice)
    result = cli("nms", "in", "-o", "out", "--device", "numpy", "--scheduler", address)
    assert result.code == 1
    assert "error: the scheduler went away\n" in result.err
    assert result.err.endswith("unfinished, which --skip-existing resumes\n")


def test_decoding_on_a_cluster(cli, address):
    assert cli("tile", "in/astronaut.jpg", "-o", "tiles", "--size", 256).code == 0
    for number, path in enumerate(Path("tiles").glob("*.jpg")):
        np.save(path.with_suffix(".npy"), [[[10, 20, 30, 50, 0.5, number]]])
    arguments = ["decode", "tiles", "--head", "yolo-end2end", "--manifest", "tiles/manifest.jsonl", "-o"]
    assert cli(*arguments, "local.json").code == cli(*arguments, "far.json", "--scheduler", address).code == 0
    assert len(json.loads(Path("far.json").read_text())) == 4
    assert Path("far.json").read_text() == Path("local.json").read_text()


@pytest.mark.parametrize("given", ["data/data.yaml", "images --labels train.json --masks masks"])
def test_a_dataset_on_a_cluster_is_the_local_one(cli, address, given):
    painted.yolo_dataset("segment")
    painted.coco_dataset()
    arguments = "tile", *given.split(), "-o", "out", "--size", 60, "--drop-empty", "--device", "numpy"
    assert cli(*arguments).code == 0
    local = contents("out")
    shutil.rmtree("out")
    assert (cli(*arguments, "--scheduler", address).code, contents("out")) == (0, local)
