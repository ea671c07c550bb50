"""Sizes as people type them."""

import re

from mpiprof.errors import UsageError

_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([KMG])i?)?B?", re.IGNORECASE | re.ASCII)
_POWERS = {"": 0, "K": 1, "M": 2, "G": 3}


def parse_size(text: str, option: str, *, least: str, most: str) -> int:
    size = _bytes_in(text)
    if size is None:
        raise UsageError(
            f"{option} {text} is not a size: give a number with K, M or G, such as 64M."
        )
    if not (_bytes_in(least) or 0) <= size <= (_bytes_in(most) or 0):
        raise UsageError(f"{option} {text} is out of range: give a size from {least} to {most}.")
    return size


def _bytes_in(text: str) -> int | None:
    match = _SIZE.fullmatch(text.strip())
    return int(float(match[1]) * 1024 ** _POWERS[(match[2] or "").upper()]) if match else None
