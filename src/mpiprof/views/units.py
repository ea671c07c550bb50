"""Numbers and names, as a terminal shows them."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    """Give three significant digits, in the largest unit that leaves a number of at least 1."""
    power = 0
    while value >= 999.5 and power + 1 < len(units):
        value /= step
        power += 1
    decimals = 0 if not power or value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:,.{decimals}f}{units[power]}"


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, 1000, (" ns", " us", " ms", " s")) if nanoseconds else "0"


def size(size_bytes: int) -> str:
    return _scaled(size_bytes, 1000, (" B", " kB", " MB", " GB", " TB", " PB"))


def count(number: int) -> str:
    return (
        f"{number:,}" if number < 1_000_000 else _scaled(number, 1000, ("", " k", " M", " G", " T"))
    )


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return (
        f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"
    )


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def shortened(name: str, width: int) -> str:
    """The start says what it is, and the end tells it from its neighbours."""
    if cell_len(name) <= width:
        return name
    start = set_cell_size(name, width // 3).rstrip(".")
    end = set_cell_size(name[::-1], width - cell_len(start) - 3)[::-1].lstrip(".")
    return f"{start}...{end}"
