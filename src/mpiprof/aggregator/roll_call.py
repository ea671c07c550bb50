"""What cannot wait for the merge: that a rank has failed, and that all have finished."""

import contextlib
import os
import signal
from collections.abc import Callable

from mpiprof.protocol.chunks import Chunk, ProtocolError, State
from mpiprof.protocol.decoding import state_in
from mpiprof.protocol.layout import KeeperStatus


class RollCall:
    def __init__(self, *, announces: bool, on_complete: Callable[[], object]) -> None:
        self._announces = announces
        self._on_complete = on_complete
        self._finished: set[str] = set()

    def note(self, chunk: Chunk) -> None:
        if not chunk.is_last or chunk.source in self._finished:
            return
        with contextlib.suppress(ProtocolError, OSError):
            state = state_in(chunk)
            self._finished.add(chunk.source)
            if state.identity and len(self._finished) == state.identity.size:
                self._on_complete()
            elif self._announces and (failure := _failure_in(state)):
                self._announces = False  # The others most often fail because of it.
                os.write(2, f"mpiprof: {failure}; the job is left to its launcher.\n".encode())


def _failure_in(state: State) -> str | None:
    keeper = KeeperStatus.parse(state.keeper)
    if not state.identity or not keeper.wait_status or keeper.outside_signal:
        return None
    rank = "A rank" if state.identity.rank is None else f"Rank {state.identity.rank}"
    how = (
        f"was killed by signal {keeper.signal} ({signal.strsignal(keeper.signal)})"
        if keeper.signal
        else f"exited with status {keeper.exit_code}"
    )
    return f"{rank} on {state.identity.host} {how}"
