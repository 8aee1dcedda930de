"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import socket
import sys
import threading
from pathlib import Path

import pytest

from benchmarks.loopback import LoopbackCluster, wait_until
from preshape.errors import ArgumentError, UnavailableError
from preshape.run import Formats, Job, Run
from preshape.workers import cluster as connection
from preshape.workers.feeder import LARGEST_CHUNK, chunk_size
from tests.cli.listing import listed
from tests.run.copy_task import CopyUpper

pytest.importorskip("distributed")

ENVIRONMENT = {
    "PYTHONPATH": str(Path(__file__).parents[2]),
    # Fewer deaths before Dask gives a task up, and quick restarts.
    "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
    "DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD": "forkserver",
}


def without_preshape(folder):
    (folder / "shadow").mkdir(exist_ok=True)
    (folder / "shadow/preshape.py").write_text("raise ModuleNotFoundError('no preshape', name='preshape')")
    return {"PYTHONPATH": str(folder / "shadow")}


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    with LoopbackCluster(tmp_path_factory.mktemp("cluster"), ENVIRONMENT) as cluster:
        cluster.start_scheduler(without_preshape(cluster.folder))
        cluster.start_worker()
        cluster.start_worker()
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    running_cluster.wait_for_workers(2)
    return running_cluster


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRESHAPE_CLUSTER_WAIT", "120")
    Path("in").mkdir()
    yield
    Path("in/.release").touch()


def make_jobs(count, **special):
    texts = {position: text for text, position in special.items()}
    for number in range(count):
        Path(f"in/{number}").write_text(texts.get(number, f"text {number}"))
    return [Job(f"in/{number}", f"out/{number}") for number in range(count)]


def run(cluster, jobs, output="out", **options):
    address = getattr(cluster, "address", cluster)
    started = Run(
        [job.input for job in jobs],
        output,
        Formats((), ()),
        {"scheduler": address, "check": False, **options},
    )
    started.find_jobs()
    return started.execute(CopyUpper()).results


def job_of(result):
    return Job(result.input, result.output)


def outputs():
    """Partial files too."""
    return {f"out/{name}": Path("out", name).read_text() for name in listed("out")}


def expected(jobs):
    return {job.output: Path(job.input).read_text().upper() for job in jobs}


def holder():
    wait_until(lambda: any(Path("in").glob(".held-by-*")))
    return int(next(Path("in").glob(".held-by-*")).name.rpartition("-")[2])


def once_held(action):
    threading.Thread(target=lambda: action(holder()), daemon=True).start()


def test_both_workers_do_jobs_with_relative_paths_in_a_bounded_number_of_chunks(cluster, monkeypatch):
    submit, futures, unfinished = connection.ClusterPool.submit, [], []

    def counting_submit(self, call):
        futures.append(submit(self, call))
        unfinished.append(sum(not future.done() for future in futures))
        return futures[-1]

    monkeypatch.setattr(connection.ClusterPool, "submit", counting_submit)
    jobs = make_jobs(600, bad=7)
    outcomes = run(cluster, jobs)
    assert sorted(job_of(outcome) for outcome in outcomes) == sorted(jobs)
    assert [(job_of(each), each.error) for each in outcomes if each.status != "ok"] == [(jobs[7], "is bad")]
    assert outputs() == expected(jobs[:7] + jobs[8:])
    assert len({each.worker for each in outcomes if not each.error} - {os.getpid()}) == 2
    assert max(unfinished) <= 4
    assert len(futures) < len(jobs) / 2


def test_errors_name_the_output_as_it_was_typed(cluster):
    Path("out/0").mkdir(parents=True)
    assert run(cluster, make_jobs(1))[0].error == "the output out/0 exists and is not a regular file"


def test_a_worker_killed_in_the_middle_of_a_write_loses_no_file_and_leaves_nothing(cluster):
    def kill(worker):
        os.kill(worker, signal.SIGKILL)
        Path("in/.release").touch()

    jobs = make_jobs(100, hold=30)
    once_held(kill)
    outcomes = run(cluster, jobs)
    assert sorted((job_of(each), each.status) for each in outcomes) == [(job, "ok") for job in sorted(jobs)]
    assert len(list(Path("in").glob(".held-by-*"))) == 2
    assert outputs() == expected(jobs)


def test_a_file_that_kills_workers_fails_alone(cluster):
    jobs = make_jobs(40, poison=12)
    outcomes = run(cluster, jobs)
    assert sorted(job_of(outcome) for outcome in outcomes) == sorted(jobs)
    (failure,) = (outcome for outcome in outcomes if outcome.status != "ok")
    assert job_of(failure) == jobs[12]
    assert "kills every worker" in failure.error
    assert outputs() == expected(jobs[:12] + jobs[13:])


def test_an_interrupt_cancels_what_is_queued_and_ends_running_chunks(cluster, monkeypatch):
    from distributed import Client

    monkeypatch.setattr("preshape.workers.feeder.chunk_size", lambda *_: 20)
    jobs = make_jobs(400, hold=10)

    def interrupt(result):
        holder()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(cluster, jobs, on_result=interrupt)
    Path("in/.release").touch()
    with Client(cluster.address, set_as_default=False) as client:
        wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))
    assert outputs().items() < expected(jobs).items()
    assert "out/20" in outputs()
    assert not {f"out/{number}" for number in range(20)} & outputs().keys()
    assert "out/399" not in outputs()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (Job("/proc/self/cwd/in/0", "out/deep/0"), "does not see the input /proc/self/cwd/in/0"),
        (
            Job("in/0", "/proc/self/cwd/out/deep/0"),
            "does not share the output folder /proc/self/cwd/out/deep",
        ),
    ],
)
def test_workers_that_cannot_see_the_paths_are_refused(cluster, job, cause):
    make_jobs(1)
    with pytest.raises(UnavailableError, match=f"worker at tcp://127.0.0.1.*{cause}"):
        run(cluster, [job], os.path.dirname(job.output))
    assert not Path("out").exists()
    assert not (cluster.folder / "out").exists()


def test_workers_with_another_version_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(connection, "__version__", "99.0")
    with pytest.raises(UnavailableError, match=r"it has preshape [\d.]+; install 99\.0 on every worker"):
        run(cluster, make_jobs(1))
    assert not Path("out").exists()


def test_a_cluster_that_loses_its_parts_one_by_one(tmp_path, monkeypatch, capfd):
    def kill_when_held(process):
        for old in Path("in").glob(".held-by-*"):
            old.unlink()
        once_held(lambda _: cluster.kill(process))

    jobs = make_jobs(20, hold=5)
    monkeypatch.setenv("PRESHAPE_CLUSTER_WAIT", "2")
    with LoopbackCluster(tmp_path, ENVIRONMENT) as cluster:
        scheduler = cluster.start_scheduler()
        bare = cluster.start_worker("--no-nanny", environment=without_preshape(tmp_path))
        cluster.wait_for_workers(1)
        with pytest.raises(UnavailableError, match=r"worker at .* lacks preshape"):
            run(cluster, jobs)
        cluster.kill(bare)
        cluster.wait_for_workers(0)
        assert not Path("out").exists()

        kill_when_held(cluster.start_worker("--no-nanny"))
        cluster.wait_for_workers(1)
        with pytest.raises(UnavailableError, match="has had no workers for 2 s"):
            run(cluster, jobs)
        assert outputs().items() < expected(jobs).items()

        cluster.start_worker("--no-nanny")
        kill_when_held(scheduler)
        cluster.wait_for_workers(1)
        with pytest.raises(UnavailableError, match=r"scheduler at .* (went away|has not answered)"):
            run(cluster, jobs)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("listens", [False, True], ids=["refusing", "silent"])
def test_an_unreachable_scheduler_is_an_error(monkeypatch, capfd, listens):
    monkeypatch.setenv("PRESHAPE_CLUSTER_WAIT", "0.2")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=f"cannot reach a Dask scheduler at {address}"):
            run(address, make_jobs(1))
    assert not Path("out").exists()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("address", ["127.0.0.1", "tcp://127.0.0.1:port", "nonsense://127.0.0.1:1"])
def test_a_malformed_address_is_a_usage_error(address):
    with pytest.raises(ArgumentError, match="is not an address"), connection.connect(str, address):
        pass


@pytest.mark.parametrize("text", ["soon", "0", "inf", "nan"])
def test_the_wait_must_be_a_finite_time(monkeypatch, text):
    monkeypatch.setenv("PRESHAPE_CLUSTER_WAIT", text)
    with pytest.raises(ArgumentError, match="PRESHAPE_CLUSTER_WAIT"), connection.connect(str, "127.0.0.1"):
        pass


@pytest.mark.parametrize(
    ("remaining", "workers", "item_seconds", "size"),
    [
        (10**6, 2, None, 1),
        (10**6, 2, 0.01, 50),
        (10**6, 2, 0.0, LARGEST_CHUNK),
        (10**6, 2, 60.0, 1),
        (40, 2, 0.001, 10),
        (1, 2, 0.001, 1),
    ],
)
def test_chunk_size(remaining, workers, item_seconds, size):
    assert chunk_size(remaining, workers, 0.5, item_seconds) == size
