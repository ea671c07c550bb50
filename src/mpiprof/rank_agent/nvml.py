"""Asking NVML which processes compute. One that only lists GPUs has libcuda loaded too."""

import ctypes
import os

_MOST_PROCESSES = 256


class _ProcessInfo(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_uint),
        ("memory", ctypes.c_ulonglong),
        ("instances", ctypes.c_uint * 2),
    )


def may_compute(pid: int) -> bool:
    """False only where NVML can say for certain that the process has no CUDA context."""
    pids = _compute_pids()
    # In a container NVML gives the host's process ids, which mean nothing here.
    return (
        pids is None or pid in pids or not all(os.path.exists(f"/proc/{other}") for other in pids)
    )


def _compute_pids() -> set[int] | None:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        list_processes = nvml.nvmlDeviceGetComputeRunningProcesses_v3
    except (OSError, AttributeError):
        return None
    devices = ctypes.c_uint()
    if nvml.nvmlInit_v2():
        return None
    try:
        if nvml.nvmlDeviceGetCount_v2(ctypes.byref(devices)):
            return None
        pids = set()
        for index in range(devices.value):
            device, found = ctypes.c_void_p(), ctypes.c_uint(_MOST_PROCESSES)
            processes = (_ProcessInfo * _MOST_PROCESSES)()
            if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)) or list_processes(
                device, ctypes.byref(found), processes
            ):
                return None
            pids |= {process.pid for process in processes[: found.value]}
        return pids
    finally:
        nvml.nvmlShutdown()
