"""What other users, and other runs, put in /dev/shm is not ours."""

import os
import secrets
import shutil
import stat
from pathlib import Path

import pytest
from support.machine import WORKLOADS
from support.profiling import Profile, eventually, profile, started

NOBODY = 65534


def test_our_files_are_private_and_planted_names_are_left_alone(build, tmp_path):
    if os.getuid():
        pytest.skip("needs root, to act as another user")
    victim = tmp_path / "victim"
    victim.mkdir()
    (victim / "precious").touch()
    script = '"$0" 3; echo ready; until test -e go; do sleep 0.1; done'
    program = ("sh", "-c", f"umask 0; {script}", build.c(WORKLOADS / "nvtx_forms.c"))
    with started(*program, cwd=tmp_path) as job:
        job.stdout.readline()
        result = Profile(tmp_path / "report")
        (ours,) = eventually(lambda: result.leftovers)
        assert stat.S_IMODE(ours.stat().st_mode) == 0o700

        runs = (result.manifest["run"], secrets.token_hex(8))
        links = [Path(f"/dev/shm/mpiprof-{run}-linked") for run in runs]
        folders = [Path(f"/dev/shm/mpiprof-{run}-theirs") for run in runs]
        try:
            for link, folder in zip(links, folders, strict=True):
                link.symlink_to(victim)
                shutil.copytree(ours, folder, ignore=shutil.ignore_patterns("bell", "process-*"))
                os.chown(folder, NOBODY, NOBODY)
            (tmp_path / "go").touch()
            job.communicate()
            assert (len(result.json["ranks"]), result.problems) == (1, [])
            (tmp_path / "next").mkdir()
            profile("true", cwd=tmp_path / "next")
            assert all((folder / "keeper").exists() for folder in folders)
            assert (victim / "precious").exists()
        finally:
            for link, folder in zip(links, folders, strict=True):
                link.unlink()
                shutil.rmtree(folder)
