"""The stretches in which a rank was stopped, as by Ctrl-Z or a scheduler that suspends the job."""

import os
import time

_LONG_GAP_NS = 1_500_000_000
_MOST_STOPS = 1000


class Stops:
    def __init__(self) -> None:
        # From the last look before each to the first look after it.
        self.spans: list[tuple[int, int]] = []
        self._looked_ns = time.monotonic_ns()
        self._was_stopped = False
        self._cpu_ticks = 0

    def note(self, *, is_stopped: bool, cpu_ticks: int) -> None:
        """If we were stopped too, all that shows is a long gap in which the rank did not run."""
        before_ns, self._looked_ns = self._looked_ns, time.monotonic_ns()
        gap_ns = self._looked_ns - before_ns
        ran_ns = (cpu_ticks - self._cpu_ticks) * 10**9 // os.sysconf("SC_CLK_TCK")
        if self._was_stopped and self.spans:
            self.spans[-1] = (self.spans[-1][0], self._looked_ns)
        elif is_stopped or (gap_ns > _LONG_GAP_NS and ran_ns < gap_ns / 2):
            self.spans = [*self.spans[-_MOST_STOPS:], (before_ns, self._looked_ns)]
        self._was_stopped, self._cpu_ticks = is_stopped, cpu_ticks

    @property
    def last_end_ns(self) -> int:
        return self.spans[-1][1] if self.spans else 0
