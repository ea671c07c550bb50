"""The Python libraries that people bring, on a GPU. No double can stand in for these."""

import sys
from importlib.util import find_spec

import pytest
from support.machine import WORKLOADS, require_gpu
from support.profiling import profile

# Compiling takes most of it.
pytestmark = [pytest.mark.gpu, pytest.mark.timeout(300)]

STEPS = 20
ARRAY_BYTES = 4 << 20


@pytest.fixture
def run_with(tmp_path):
    def run(package, *arguments, also=()):
        require_gpu()
        if absent := [name for name in (package, *also) if not find_spec(name)]:
            pytest.skip(f"needs the Python package {absent[0]}")
        script = WORKLOADS / "frameworks" / f"{package}_steps.py"
        env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        result = profile(sys.executable, script, *arguments, cwd=tmp_path, env=env)
        assert result.problems == [], result.stderr
        assert result.by("copies", "kind")["host_to_device"]["bytes"] >= ARRAY_BYTES
        return result

    return run


@pytest.mark.parametrize(
    ("mode", "name", "graph_nodes"),
    [
        ("eager", "sin_kernel", 0),
        ("graphs", "sin_kernel", STEPS),
        ("compile", "triton_poi_fused", 0),
        ("profiler", "sin_kernel", 0),
    ],
)
def test_pytorch(run_with, mode, name, graph_nodes):
    result = run_with("torch", mode, also=["triton"] * (mode == "compile"))
    assert result.stdout == "0.8415\n"
    kernels = result.filtered(nvtx_include=["step"]).json["kernels"]
    (kernel,) = (row for row in kernels if row["selected"] and name in row["demangled"])
    assert (kernel["selected"], kernel["untimed"]) == (STEPS, 0)
    assert result.sql("SELECT count(graph) FROM stored.kernel_launches") == [(graph_nodes,)]
    ranges = result.by("nvtx", "name")
    assert ranges["step"]["gpu_ns"] >= kernel["selected_ns"] > 0
    assert mode != "eager" or ranges["aten::sin"]["count"] == STEPS


def test_jax(run_with):
    result = run_with("jax", also=["jax_plugins"])
    hottest = result.json["kernels"][0]
    assert (result.stdout, hottest["launches"], hottest["untimed"]) == ("21.0\n", STEPS, 0)


@pytest.mark.parametrize(("package", "also"), [("cupy", []), ("numba", []), ("triton", ["torch"])])
def test_a_kernel_written_in_python(run_with, package, also):
    result = run_with(package, also=also)
    (kernel,) = (row for row in result.json["kernels"] if "increment" in row["demangled"])
    assert (result.stdout, kernel["launches"]) == ("21.0\n", STEPS)
    assert (kernel["grid"], kernel["block"]) == ([4096, 1, 1], [256, 1, 1])
    assert kernel["total_ns"] > 0
