"""However the job or a part of mpiprof ends, there is a report that says so."""

import json
import os
import resource
import signal
from pathlib import Path

import pytest
from support.machine import MPICH, MPIPROF, WORKLOADS, require_namespaces
from support.profiling import Profile, eventually, mpiprof, profile, run, started


def test_a_job_that_does_not_fail(build, mpi, tmp_path):
    result = profile("-np", 4, build.mpi(mpi, "late_rank.c"), cwd=tmp_path)
    assert result.stdout == "total 80\n"
    assert [tuple(row.values()) for row in result.json["traffic"]] == [
        (rank, (rank + 1) % 4, 20, 20 * 1024 * (rank + 1)) for rank in range(4)
    ]
    assert {(rank["end"], rank["exit_code"]) for rank in result.json["ranks"]} == {("exited", 0)}


@pytest.mark.parametrize(
    ("mode", "status", "end", "words"),
    [
        ("segv", 139, ("signaled", None, 11), "Rank 1 was killed by SIGSEGV"),
        ("kill", 137, ("signaled", None, 9), "Rank 1 was killed by SIGKILL"),
        ("abort", 7, ("exited", 7, None), "Rank 1 called MPI_Abort with code 7"),
        ("exit", 5, ("exited", 5, None), "Rank 1 exited with status 5"),
    ],
)
def test_a_rank_that_fails(build, mpi, mode, status, end, words, tmp_path):
    result = profile("-np", 4, build.mpi(mpi, "late_rank.c"), mode, cwd=tmp_path, status=status)
    assert result.calls("MPI_Allreduce") == [10] * 4
    assert (result.json["run"]["status"], result.json["run"]["exit_code"]) == ("failed", status)
    assert result.problems == ["rank_failed"]
    assert result.finding("rank_failed")["ranks"] == [1]
    assert words in result.stderr

    ranks = result.json["ranks"]
    assert (ranks[1]["end"], ranks[1]["exit_code"], ranks[1]["signal"]) == end
    waiting = [{"function": "MPI_Allreduce", "peer": None, "tag": None, "communicator": 1}]
    assert [ranks[rank]["open_calls"] for rank in (0, 2, 3)] == [waiting] * 3
    assert result.leftovers == []
    assert mpiprof("report", "report", cwd=tmp_path).returncode == 0


def test_a_launcher_that_fails_gives_its_status_and_names_the_missing_ranks(tmp_path):
    result = profile("-np", 3, "--launcher", "sh -c 'exit 42'", "true", cwd=tmp_path, status=42)
    assert result.problems == ["rank_failed", "rank_missing"]
    assert result.finding("rank_missing")["ranks"] == [0, 1, 2]


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for listed in lists for child in listed.read_text().split()]


def child_with(pid, word):
    def find():
        return [
            child
            for child in children(pid)
            if word in Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0")
        ]

    return eventually(find)[0]


@pytest.fixture
def gated(build, mpi, tmp_path):
    """Two ranks that have made 5 of their 12 barriers, and whose agents have sent those."""
    with started("-np", 2, build.mpi(mpi, "mpi_cases.cpp"), "gated", cwd=tmp_path) as job:
        job.keepers = [int(job.stdout.readline().split()[1]) for _ in range(2)]
        eventually(lambda: Profile(tmp_path / "report").calls("MPI_Barrier") == [5, 5])
        yield job


def let_finish(job, folder):
    (folder / "go").touch()
    job.communicate()
    assert job.returncode == 0
    result = Profile(folder / "report")
    assert (result.calls("MPI_Barrier"), result.problems, result.leftovers) == ([12, 12], [], [])
    return result


def test_a_running_job_is_read_and_never_replaced(gated, tmp_path):
    so_far = Profile(tmp_path / "report")
    assert (so_far.json["run"]["status"], so_far.problems) == ("running", [])
    second = mpiprof("run", "-o", "report", "-f", "true", cwd=tmp_path)
    assert (second.returncode, "Another run is writing" in second.stderr) == (2, True)
    let_finish(gated, tmp_path)


def test_a_killed_agent_costs_nothing(gated, tmp_path):
    os.kill(child_with(gated.keepers[0], b"-IS"), signal.SIGKILL)
    assert let_finish(gated, tmp_path).sql("SELECT DISTINCT data FROM stored.ranks") == [("final",)]


def test_a_killed_aggregator_costs_nothing(gated, tmp_path):
    os.kill(child_with(gated.pid, b"mpiprof.aggregator"), signal.SIGKILL)
    let_finish(gated, tmp_path)


@pytest.mark.parametrize(("number", "to_group"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_an_interrupted_job(gated, number, to_group, tmp_path):
    os.kill(-gated.pid if to_group else gated.pid, number)
    assert "interrupted" in gated.communicate()[1]
    assert gated.returncode == 128 + number
    result = Profile(tmp_path / "report")
    assert (result.calls("MPI_Barrier"), result.problems, result.leftovers) == ([5, 5], [], [])


def test_report_reads_what_a_killed_mpiprof_left(gated, tmp_path):
    run_id = json.loads((tmp_path / "report" / "manifest.json").read_text())["run"]
    gated.kill()
    (tmp_path / "go").touch()
    gated.communicate()
    eventually(lambda: not list(Path("/dev/shm").glob(f"mpiprof-{run_id}-*")))
    result = Profile(tmp_path / "report")
    assert (result.json["run"]["status"], result.calls("MPI_Barrier")) == ("interrupted", [12, 12])


def test_a_file_size_limit_does_not_kill_the_application(build, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)

    result = profile(build.c(WORKLOADS / "nvtx_forms.c"), 3, cwd=tmp_path, preexec_fn=limit)
    assert result.problems == ["child_process_missed"]
    assert [process["recorded"] for process in result.json["processes"]] == [False]


def with_tmpfs(folder, size, *command, cwd):
    private = require_namespaces()
    mount = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
    return run(*private, "sh", "-c", mount, folder, *command, cwd=cwd)


@pytest.mark.parametrize(
    ("size", "problem", "ranges"),
    [("512k", "events_dropped", 50), ("16k", "child_process_missed", 0)],
)
def test_a_small_dev_shm_costs_data_and_never_the_job(build, size, problem, ranges, tmp_path):
    program = build.c(WORKLOADS / "nvtx_forms.c")
    done = with_tmpfs("/dev/shm", size, MPIPROF, "run", "-o", "report", program, 50, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = Profile(tmp_path / "report")
    assert (result.problems, len(result.json["nvtx"])) == ([problem], ranges)


def test_a_full_disk_is_said_in_a_sentence_and_keeps_the_jobs_status(build, tmp_path):
    (tmp_path / "small").mkdir()
    job = (MPIPROF, "run", "-o", "small/report", "-np", 1, build.mpi(MPICH, "call_cost.c"), 100_000)
    done = with_tmpfs("small", "32k", *job, cwd=tmp_path)
    assert (done.returncode, done.stdout.split()[0]) == (0, "ns_per_call")
    assert done.stderr.startswith("mpiprof: The report could not be finished")
    assert "No space left" in done.stderr


def test_a_long_tmpdir_does_not_overflow_the_socket_path(tmp_path):
    long_folder = tmp_path / ("t" * 100)
    long_folder.mkdir()
    result = profile("true", cwd=tmp_path, env={"TMPDIR": str(long_folder)})
    assert result.stderr.startswith("mpiprof: true (1 rank")
