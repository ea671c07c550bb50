"""Inside a Slurm allocation, on a real Slurm with two nodes."""

import os
import shutil
import tempfile

import pytest
from support.machine import MPICH, MPIPROF, TESTS, output_of, require
from support.profiling import Profile, checks_in, environment, run

MINI_SLURM = TESTS / "support" / "mini-slurm"


@pytest.fixture(scope="module")
def allocation():
    """Gives a function that runs a command in an allocation of 4 tasks."""
    require("salloc", "slurmctld, slurmd, slurm-client, munge, libpmix-dev and iproute2")
    if os.getuid():
        pytest.skip("needs root, to start Slurm")
    folder = tempfile.mkdtemp(prefix="mini-slurm-", dir="/tmp")  # munged refuses pytest's own.
    os.chmod(folder, 0o755)
    cluster = {"MINI_SLURM_DIR": folder}

    def in_allocation(*command, cwd, env=None):
        return run(
            MINI_SLURM,
            "exec",
            "salloc",
            "-Q",
            "-N2",
            "-n4",
            *command,
            cwd=cwd,
            env=cluster | (env or {}),
        )

    output_of(MINI_SLURM, "start", env=environment(cluster))
    yield in_allocation
    output_of(MINI_SLURM, "stop", env=environment(cluster))
    shutil.rmtree(folder)


def test_mpiprof_run_in_the_place_of_srun_ncu(allocation, build, mpi, tmp_path):
    line = (
        "-o profile --kernel-regex nvkernel_axhelm_omp__F1L614_1_ --launch-skip 29 --launch-count 1"
    )
    done = allocation(
        MPIPROF,
        "run",
        *line.split(),
        build.nek_like(mpi),
        cwd=tmp_path,
        env=build.environment_for("doubles"),
    )
    assert (done.returncode, done.stdout) == (0, "rho 4.0\n"), done.stderr
    assert done.stderr.endswith("Report: profile\n")
    result = Profile(tmp_path / "profile")
    assert [rank["host"] for rank in result.json["ranks"]] == ["n1", "n1", "n2", "n2"]
    assert [(row["launches"], row["selected"]) for row in result.json["kernels"]] == [(30, 1)] * 4
    assert result.problems == []


def test_the_wrong_plugin_is_a_finding_that_names_the_right_one(allocation, build, tmp_path):
    job = ("--launcher", "srun --mpi=none", build.mpi(MPICH, "call_cost.c"), 3)
    allocation(MPIPROF, "run", "-o", "report", *job, cwd=tmp_path)
    finding = Profile(tmp_path / "report").finding("singleton_ranks")
    assert (finding["ranks"], finding["fix"]) == ([0, 1, 2, 3], "Use --launcher 'srun --mpi=pmi2'.")


@pytest.mark.parametrize(("shared_tmp", "status"), [(True, "ok"), (False, "note")])
def test_doctor_says_whether_each_node_reaches_the_aggregator(
    allocation, build, shared_tmp, status, tmp_path
):
    env = {} if shared_tmp else {"TMPDIR": "/dev/shm"}  # Each host has its own.
    command = (MPIPROF, "doctor", "--format", "json", build.mpi(MPICH, "call_cost.c"))
    checks = checks_in(allocation(*command, cwd=tmp_path, env=env))
    assert "--mpi=pmi2" in checks["launcher"]["message"]
    assert (checks["mpi"]["status"], checks["nodes"]["status"]) == ("ok", status)
    assert "n1 and 1 other host" in checks["nodes"]["message"]
