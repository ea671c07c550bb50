"""How long work says how far it has come."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # What is done, and of how much.


def unwatched(_done: int, _total: int) -> None:
    pass
