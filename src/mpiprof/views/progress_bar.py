"""A progress bar, on a terminal only, once the work has turned out to be long."""

import contextlib
import sys
import time
from collections.abc import Iterator

from mpiprof.progress import Progress, unwatched

_SHOW_AFTER_S = 0.5


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield unwatched
        return
    from rich import console, progress

    bar = progress.Progress(console=console.Console(stderr=True), transient=True)
    task, show_at = bar.add_task(title), time.monotonic() + _SHOW_AFTER_S

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if time.monotonic() > show_at:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
