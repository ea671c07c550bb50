"""What a check gives."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    ranks: list[int]  # Those at fault, not those that suffered.
    message: str
    fix: str
