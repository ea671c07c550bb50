"""Running the workloads that do as a test tells them."""

from support.machine import OPEN_MPI
from support.profiling import profile


def write_script(folder, steps):
    """Steps end with `;`, and may leave out their last numbers. Rank `all` is every rank."""
    lines = (
        step.replace("all ", "-1 ", step.strip().startswith("all ")) for step in steps.split(";")
    )
    padded = (" ".join([*line.split(), "0", "0"][:4]) for line in lines if line.strip())
    (folder / "script").write_text("\n".join(padded))
    return "script"


def run_script(build, folder, steps, *options, ranks=4, mpi=OPEN_MPI, env=None, **expectations):
    program = (build.scripted(mpi), write_script(folder, steps))
    env = build.environment_for("doubles") | (env or {})
    return profile("-np", ranks, *options, *program, cwd=folder, env=env, **expectations)


def run_steps(build, device, folder, steps, *options, env=None, **expectations):
    program = build.gpu_steps(device)
    env = build.environment_for(device) | (env or {})
    words = steps.split() if isinstance(steps, str) else steps
    return profile(*options, program, *words, cwd=folder, env=env, **expectations)
