"""What the doctor says of one thing."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "problem"]  # Only a problem would spoil a run.
    message: str
    fix: str | None = None
