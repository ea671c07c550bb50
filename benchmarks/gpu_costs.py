"""What mpiprof adds to a kernel launch and with counters, beside NVIDIA's tools."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

from harness import (
    PROJECT,
    RUN,
    WORKLOADS,
    Result,
    UnavailableError,
    in_turn,
    printed,
    tool,
    usage_of,
)


def _build(name: str) -> str:
    if not os.path.exists("/dev/nvidiactl"):
        raise UnavailableError("it needs an NVIDIA GPU")
    nvcc = tool("nvcc", "the CUDA toolkit")
    usage_of([nvcc, "-O2", "-arch=native", WORKLOADS / f"{name}.cu", "-o", name])
    return f"./{name}"


def build_bare_cupti() -> Path:
    wheel = Path(str(distribution("nvidia-cuda-cupti").locate_file("nvidia/cu13")))
    source, library = PROJECT / "benchmarks" / "bare_cupti.cpp", Path("bare_cupti.so").absolute()
    cupti = (f"-I{wheel}/include", wheel / "lib" / "libcupti.so.13", f"-Wl,-rpath,{wheel}/lib")
    usage_of([tool("g++", "g++"), "-O2", "-shared", "-fPIC", source, *cupti, "-o", library])
    return library


def launch() -> Iterator[Result]:
    program = _build("launch_cost")
    cost = partial(printed, label="ns_per_launch")
    measures = {
        "bare": partial(cost, [program]),
        "CUPTI alone": partial(cost, [program], CUDA_INJECTION64_PATH=build_bare_cupti()),
        "mpiprof": partial(cost, [*RUN, program]),
    }
    if shutil.which("nsys"):
        measures["nsys"] = partial(
            cost,
            ["nsys", "profile", "-t", "cuda", "-s", "none", "-f", "true", "-o", "nsys", program],
        )
    ns = in_turn("Nanoseconds a launch", 7, dict(measures))
    for peer, most in (("CUPTI alone", 1.15), ("nsys", 1)):
        if peer not in ns:
            raise UnavailableError(f"the comparison with {peer} needs Nsight Systems")
        ratio = (ns["mpiprof"] - ns["bare"]) / (ns[peer] - ns["bare"])
        yield Result("Added to a launch", ratio, f"of what {peer} adds", most)


def roofline() -> Iterator[Result]:
    program = _build("known_work")
    ncu = [tool("ncu", "Nsight Compute"), "--set", "roofline", "-f", "-o", "ncu", program, 10]
    seconds = in_turn(
        "Seconds of known_work",
        3,
        {
            "bare": lambda: usage_of([program]).wall_s,
            "mpiprof": lambda: usage_of([*RUN, "--set", "roofline", program]).wall_s,
            "ncu, 10 of 300 steps": lambda: usage_of(ncu).wall_s,
        },
    )
    most = max(5, 0.05 * seconds["bare"])
    yield Result("Added by --set roofline", seconds["mpiprof"] - seconds["bare"], "s", most)
