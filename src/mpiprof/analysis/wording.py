"""The phrases that findings are made of."""

from collections.abc import Iterable
from itertools import groupby

_MOST_RANGES = 4
# Linux's, wherever the report is read.
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)


def name_ranks(ranks: Iterable[int]) -> str:
    """Give "rank 2" or "ranks 0, 4-7", in a few words however many there are."""
    ordered = sorted(set(ranks))
    runs = [
        [rank for _, rank in run]
        for _, run in groupby(enumerate(ordered), key=lambda entry: entry[1] - entry[0])
    ]
    shown = ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RANGES]
    )
    if more := sum(map(len, runs[_MOST_RANGES:])):
        shown += f" and {more:,} more"
    return f"rank {shown}" if len(ordered) == 1 else f"ranks {shown}"


def name_signal(number: int) -> str:
    name = dict(enumerate(_SIGNALS.split(), start=1)).get(number)
    return f"SIG{name}" if name else f"signal {number}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
