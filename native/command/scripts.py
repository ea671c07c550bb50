"""Tells the build which commands pip is to make. On Linux, `mpiprof` is main.cpp instead."""

import sys


def dynamic_metadata(field: str, settings: object = None) -> dict[str, str]:
    return {} if sys.platform == "linux" else {"mpiprof": "mpiprof.cli.app:main"}
