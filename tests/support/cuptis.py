"""NVIDIA's own libcupti in several releases, which `make test` installs from their wheels."""

import sys
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Cupti:
    release: str
    api: int

    def __str__(self):
        return self.release

    @property
    def major(self):
        return int(self.release[:2])

    @property
    def packages(self):
        """A folder that is laid out as site-packages."""
        folder = Path(sys.prefix) / "cupti" / self.release
        if not folder.exists():
            pytest.skip(f"needs CUPTI {self.release}: run the tests with `make test`")
        return folder

    @property
    def library(self):
        (found,) = self.packages.glob(f"nvidia/*/lib/libcupti.so.{self.major}")
        return found

    def header(self, name):
        return (self.library.parent.parent / "include" / name).read_text()


OLDEST_FOR_TRACING = Cupti("12.0.90", 18)
OLDEST_FOR_COUNTERS = Cupti("12.6.80", 24)
CUPTI_12_9 = Cupti("12.9.79", 28)
NEWEST_WITHOUT_A_DRIVER = Cupti("13.1.115", 130101)  # Whose host API starts with no driver.
NEWEST = Cupti("13.5.76", 130501)
