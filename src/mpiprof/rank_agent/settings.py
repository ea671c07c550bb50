"""What `run` tells each agent, as arguments: not every launcher passes the environment on."""

from typing import NamedTuple

_EVENT_BYTES_ON_DISK = 16  # More than an event of any kind has been seen to take.


class AgentSettings(NamedTuple):
    run: str
    endpoint: str
    spool: str
    alone: bool  # With no launcher, any rank variables in the environment are another job's.
    traces_gpu: bool
    traced_ranks: str | None
    most_trace_bytes: int | None  # For the whole job.

    def as_arguments(self) -> list[str]:
        """No word is empty, since a launcher would drop it."""
        return [f"{name}={value or ''}" for name, value in self._asdict().items()]

    @classmethod
    def from_arguments(cls, arguments: list[str]) -> "AgentSettings":
        run, endpoint, spool, alone, gpu, ranks, most = (
            argument.partition("=")[2] for argument in arguments
        )
        return cls(
            run, endpoint, spool, bool(alone), bool(gpu), ranks or None, int(most or 0) or None
        )

    def most_events(self, traced_ranks: int) -> int | None:
        """Give one rank's equal share of --max-size."""
        return self.most_trace_bytes and self.most_trace_bytes // (
            traced_ranks * _EVENT_BYTES_ON_DISK
        )
