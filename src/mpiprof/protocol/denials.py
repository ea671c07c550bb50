"""Why counters could not be read, and the fix. The agent says it at once, and the report again."""

_DENIALS = {
    "permission": (
        "the driver lets only administrators read them (ERR_NVGPUCTRPERM)",
        "Ask for the driver option NVreg_RestrictProfilingToAdminUsers=0, or for CAP_PERFMON.",
    ),
    "busy": (
        "another tool holds them, such as DCGM or a second profiler",
        "Run `dcgmi profile --pause` on each node, as `mpiprof slurm roofline --pause-dcgm` does.",
    ),
    "mps": (
        "they cannot be read under MPS",
        "Run once without MPS: ranks that share a GPU then take turns.",
    ),
    "old_cupti": (
        "this CUPTI has no range profiler (it lacks {detail})",
        "Set CUDA_HOME to CUDA 12.6 or later, or install mpiprof's extra `cupti12`.",
    ),
    "error": (
        "{detail}",
        "Check that CUPTI is no older than the GPU, and the GPU Volta or later; try --set basic.",
    ),
}


def explain_denial(denial: str, detail: str | None) -> tuple[str, str]:
    cause, fix = _DENIALS[denial]
    return cause.format(detail=detail), fix
