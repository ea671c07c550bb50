"""The image of docker/, built with buildah, and jobs that enter it."""

import os
import re
import shutil
import ssl
from pathlib import Path

import pytest
from support.machine import MPICH, MPIPROF, PROJECT, output_of, require
from support.profiling import Profile, assert_refused, mpiprof, profile

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
DEMO = ("/opt/demo/bin/python", "/opt/demo/heat.py")


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    if os.getuid():
        pytest.skip("needs root, to make a base image")
    folder = tmp_path_factory.mktemp("images")
    start = (require("buildah", "buildah"), "--storage-driver", "vfs", "--root", folder)
    variables = os.environ | {"BUILDAH_ISOLATION": "chroot"}
    yield lambda *words: output_of(*start, *words, env=variables).strip()
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def container(buildah, tmp_path_factory):
    root = tmp_path_factory.mktemp("base")
    output_of(require("debootstrap", "debootstrap"), "--variant=minbase", "bookworm", root)
    base = buildah("from", "scratch")
    buildah("add", base, root, "/")
    # The build reaches the package index as this machine does.
    buildah("add", base, ssl.get_default_verify_paths().cafile, "/etc/trusted.pem")
    buildah("config", "--env", "PIP_CERT=/etc/trusted.pem", base)
    buildah("commit", "--rm", base, "base")
    shutil.rmtree(root)
    dockerfile = ("-f", PROJECT / "docker" / "Dockerfile", "--build-arg", "BASE=localhost/base")
    buildah("build", "--pull-never", *dockerfile, "-t", "mpiprof", PROJECT)
    return buildah("from", "--pull-never", "localhost/mpiprof")


@pytest.fixture(scope="module")
def image(buildah, container):
    """As a directory, which Apptainer takes as a sandbox."""
    return Path(buildah("mount", container))


@pytest.fixture
def apptainer(monkeypatch):
    monkeypatch.setenv("APPTAINER_USERNS", "1")  # As for a user who is not root.
    return require("apptainer", "apptainer")


def assert_is_the_demo(result, ranks):
    calls = result.calls("MPI_Allreduce")
    assert (len(calls), len(set(calls)), result.problems) == (ranks, 1, [])


def test_the_image_runs_the_demo(buildah, container, image):
    command = buildah("inspect", "--format", "{{range .OCIv1.Config.Cmd}}{{.}} {{end}}", container)
    assert "hottest point 0.07367" in buildah("run", container, "--", *command.split())
    assert_is_the_demo(Profile(image / "tmp" / "demo.mpiprof"), 4)


# Under --contain, MPICH's ranks cannot reach each other even without mpiprof.
@pytest.mark.parametrize(("ranks", "options"), [(2, ()), (1, ("--contain", "--env", "A=b"))])
def test_a_program_under_apptainer_is_profiled_inside(apptainer, image, ranks, options, tmp_path):
    line = (MPICH.tool("mpiexec"), "-n", ranks, apptainer, "exec", *options, image, *DEMO)
    result = profile("--", *line, cwd=tmp_path)
    assert_is_the_demo(result, ranks)
    assert "--bind" not in result.json["run"]["command"]


@pytest.mark.parametrize("option", ["--cleanenv", "--containall"])
def test_a_clean_environment_still_has_the_library(apptainer, image, option, tmp_path):
    assert_is_the_demo(profile(apptainer, "exec", option, image, *DEMO, cwd=tmp_path), 1)


def test_an_image_that_cannot_load_the_library_is_refused(apptainer, image, tmp_path):
    done = mpiprof(
        "run", apptainer, "exec", "--bind", "/dev/null:/usr/bin/dash", image, *DEMO, cwd=tmp_path
    )
    assert_refused(done, f"{image} mpiprof run -- {' '.join(DEMO)}`")
    assert not list(tmp_path.iterdir())


def test_the_container_template(cluster, apptainer, image, tmp_path):
    options = ("-N", 2, "-np", 2, "--image", image, "-o", "report")
    script = mpiprof("slurm", "container", *options, "--", *DEMO, cwd=tmp_path).stdout
    cluster.submit(script, tmp_path, env={"SLURM_MPI_TYPE": "pmi2"})
    cluster.wait_for_all()
    assert_is_the_demo(Profile(tmp_path / "report"), 2)


def test_the_line_that_a_refusal_prints_works(cluster, apptainer, image, tmp_path):
    # srun's own container options need plugins, so Apptainer stands in their place.
    line = ("srun", "-N2", "-n2", "--mpi=pmi2", "--container-image=app", *DEMO)
    done = cluster.run(MPIPROF, "run", "--", *line, cwd=tmp_path)
    printed = re.search("`(.*)`", done.stderr)[1]
    entering = f"{apptainer} exec --bind {tmp_path} {image}"
    done = cluster.run("sh", "-c", printed.replace("--container-image=app", entering), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert_is_the_demo(Profile(next(tmp_path.glob("*.mpiprof"))), 2)
