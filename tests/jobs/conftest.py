import pytest
from support.profiling import profile


def run_steps(build, device, folder, steps, *options, env=None, **expectations):
    program = build.gpu_steps(device)
    env = build.environment_for(device) | (env or {})
    return profile(*options, program, *steps.split(), cwd=folder, env=env, **expectations)


@pytest.fixture
def steps(build, device, tmp_path):
    return lambda *arguments, **options: run_steps(build, device, tmp_path, *arguments, **options)


@pytest.fixture
def on_doubles(build, tmp_path):
    return lambda *arguments, **options: run_steps(
        build, "doubles", tmp_path, *arguments, **options
    )
