"""Standard streams that are closed or full: no traceback, and no other exit status for a pipe."""

import io
import os
import sys
from typing import Any

from mpiprof.errors import UsageError


class _Output(io.FileIO):
    has_failed = False

    def write(self, data: Any) -> int:
        try:
            if not self.has_failed:
                return super().write(data)
        except OSError as error:
            self.has_failed = True
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                raise UsageError(
                    f"The output cannot be written ({error.strerror}): send it elsewhere."
                ) from None
        return len(data)


def guard_standard_streams() -> None:
    # Else a file of ours would get a closed stream's number. The job still finds it closed.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    sys.stdout, sys.stderr = _guarded(1, sys.stdout), _guarded(2, sys.stderr)


def _guarded(number: int, given: Any) -> io.TextIOWrapper:
    raw = _Output(number, "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw),
        encoding=given and given.encoding,
        errors=given and given.errors,
        line_buffering=number == 2 or raw.isatty(),
    )
