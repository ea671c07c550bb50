import pytest
from support.scripts import run_steps


@pytest.fixture
def steps(build, device, tmp_path):
    return lambda *arguments, **options: run_steps(build, device, tmp_path, *arguments, **options)


@pytest.fixture
def on_doubles(build, tmp_path):
    return lambda *arguments, **options: run_steps(
        build, "doubles", tmp_path, *arguments, **options
    )
