"""The program that the self-test profiles: python -m mpiprof.doctor.self_test.program.

It prints one line of JSON: the GPU's facts and its kernels' times by CUDA events, or an error.
"""

import ctypes
import json
import statistics
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import nvtx
from cuda.bindings import driver

from mpiprof.doctor.self_test import known_work as known

_NEARLY_ONE = 0x3FF00000  # As both halves of a double.


class CudaError(Exception):
    pass


def _call(function: Any, *arguments: object) -> Any:
    status, *answer = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise CudaError(f"{function.__name__} gave {status.name}")
    return answer[0] if answer else None


def _describe(device: Any) -> dict[str, object]:
    attributes = driver.CUdevice_attribute
    capability = (
        _call(driver.cuDeviceGetAttribute, part, device)
        for part in (
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    return {
        "gpu": _call(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(),
        "capability": ".".join(map(str, capability)),
        "driver": _call(driver.cuDriverGetVersion),
    }


def _elapsed_ns(start: Any, end: Any) -> float:
    """cuda-python 13 asks for a form of this function that drivers before CUDA 12.8 lack."""
    milliseconds = ctypes.c_float()
    events = (ctypes.c_void_p(int(event)) for event in (start, end))
    library = ctypes.CDLL("libcuda.so.1")
    if status := library.cuEventElapsedTime(ctypes.byref(milliseconds), *events):
        raise CudaError(f"cuEventElapsedTime gave {driver.CUresult(status).name}")
    return 1e6 * milliseconds.value


class _Work:
    def __init__(self, device: Any) -> None:
        _call(driver.cuCtxSetCurrent, _call(driver.cuDevicePrimaryCtxRetain, device))
        text = (files(__package__) / "kernels.ptx").read_bytes() + b"\0"
        self._module = _call(driver.cuModuleLoadData, text)
        self._stream = _call(driver.cuStreamCreate, 0)
        self._arrays = [_call(driver.cuMemAlloc, known.ARRAY_BYTES) for _ in range(3)]

    def copy(self) -> None:
        a, b, c = self._arrays
        upload, download = bytearray(known.UPLOAD_BYTES), bytearray(known.DOWNLOAD_BYTES)
        with nvtx.annotate("copies"):
            _call(driver.cuMemsetD32Async, b, _NEARLY_ONE, known.ARRAY_BYTES // 4, self._stream)
            _call(driver.cuMemcpyDtoDAsync, c, b, known.ARRAY_BYTES, self._stream)
            _call(driver.cuMemcpyHtoDAsync, a, upload, len(upload), self._stream)
            _call(driver.cuMemcpyDtoHAsync, download, c, len(download), self._stream)
            _call(driver.cuStreamSynchronize, self._stream)

    def run_steps(self) -> dict[str, float]:
        """Give each kernel's median time between the events around it."""
        a, b, c = (ctypes.c_void_p(int(array)) for array in self._arrays)
        launches = {
            "triad": self._launcher("triad", a, b, c),
            "fma_chain": self._launcher("fma_chain", a, ctypes.c_double(0.5)),
        }
        events = {
            name: [[_call(driver.cuEventCreate, 0) for _ in range(2)] for _ in range(known.STEPS)]
            for name in launches
        }
        for step in range(known.STEPS):
            with nvtx.annotate("step"):
                for name, launch in launches.items():
                    before, after = events[name][step]
                    _call(driver.cuEventRecord, before, self._stream)
                    launch()
                    _call(driver.cuEventRecord, after, self._stream)
        _call(driver.cuStreamSynchronize, self._stream)
        return {
            name: statistics.median(_elapsed_ns(*pair) for pair in pairs)
            for name, pairs in events.items()
        }

    def run_graph(self) -> None:
        launch = self._launcher("graph_node", ctypes.c_void_p(int(self._arrays[0])))
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
        _call(driver.cuStreamBeginCapture, self._stream, mode)
        for _ in range(known.GRAPH_NODES):
            launch()
        graph = _call(driver.cuGraphInstantiate, _call(driver.cuStreamEndCapture, self._stream), 0)
        for _ in range(known.GRAPH_LAUNCHES):
            _call(driver.cuGraphLaunch, graph, self._stream)
        _call(driver.cuStreamSynchronize, self._stream)

    def _launcher(self, name: str, *arguments: Any) -> Callable[[], object]:
        function = _call(driver.cuModuleGetFunction, self._module, name.encode())
        shape = (known.THREADS.get(name, known.BLOCK) // known.BLOCK, 1, 1, known.BLOCK, 1, 1)
        packed = (tuple(one.value for one in arguments), tuple(map(type, arguments)))
        return lambda: _call(driver.cuLaunchKernel, function, *shape, 0, self._stream, packed, 0)


def main() -> None:
    facts: dict[str, object] = {}
    try:
        _call(driver.cuInit, 0)
        device = _call(driver.cuDeviceGet, 0)
        facts |= _describe(device)
        work = _Work(device)
        work.copy()
        facts["event_ns"] = work.run_steps()
        work.run_graph()
    except CudaError as error:
        facts["error"] = str(error)
    except RuntimeError as error:  # Of cuda-python, for a library or a function that is absent.
        facts["error"] = str(error) if facts else "the CUDA driver could not be loaded"
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
