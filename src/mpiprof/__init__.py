"""A profiler for MPI programs on GPUs: one run, one report for all ranks."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpiprof.api import Profile, Table, UsageError, open

__all__ = ["Profile", "Table", "UsageError", "open"]


def __getattr__(name: str) -> Any:
    """Each rank's agent imports this package, and must not pay for DuckDB."""
    if name not in __all__:
        raise AttributeError(f"module 'mpiprof' has no attribute {name!r}")
    from mpiprof import api

    return getattr(api, name)
