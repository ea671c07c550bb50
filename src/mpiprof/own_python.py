"""Starting one of our own modules in a new process."""

import os
import sys

_RUNNER = os.path.join(os.path.dirname(__file__), "run_module.py")


def module_command(module: str) -> list[str]:
    return [sys.executable, "-EP", _RUNNER, module]
