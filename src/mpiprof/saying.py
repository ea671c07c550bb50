"""Our own messages. Nobody may be reading them, and that must change nothing."""

import contextlib
import os


def say(sentence: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"mpiprof: {printable(sentence)}\n".encode(errors="backslashreplace"))


def printable(text: str) -> str:
    """Spell out control characters, so that a name or an argument cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
