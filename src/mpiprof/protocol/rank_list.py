"""Lists of ranks or CPUs, as in 0,4-7."""

import re
from collections.abc import Iterable
from itertools import groupby

_PART = re.compile(r" *([0-9]{1,9}) *(?:- *([0-9]{1,9}) *)?")


def parse(text: str) -> list[range]:
    """Raise ValueError, with the part that is wrong."""
    spans = []
    for part in text.split(","):
        match = _PART.fullmatch(part)
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise ValueError(part)
        spans.append(span)
    return spans


def holds(text: str, number: int) -> bool:
    return any(number in span for span in parse(text))


def spans_of(numbers: Iterable[int]) -> list[range]:
    ordered = enumerate(sorted(set(numbers)))
    runs = ([number for _, number in run] for _, run in groupby(ordered, lambda at: at[1] - at[0]))
    return [range(run[0], run[-1] + 1) for run in runs]


def write(span: range) -> str:
    return f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0])
