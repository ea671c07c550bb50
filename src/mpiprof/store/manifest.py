"""manifest.json: what was run, and how far the report has come."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mpiprof.errors import UsageError

FORMAT = "mpiprof report"
FORMAT_VERSION = 1

Part = TypeVar("Part", "Filters", "Limits", "Manifest")


@dataclass(frozen=True)
class Filters:
    """Which launches are selected, as the user typed it."""

    kernel_name: str | None = None
    kernel_name_base: str | None = None
    launch_skip: int = 0
    launch_count: int | None = None
    nvtx_include: list[str] = field(default_factory=list)
    nvtx_exclude: list[str] = field(default_factory=list)

    @property
    def given(self) -> bool:
        return dataclasses.replace(self, kernel_name_base=None) != Filters()


@dataclass(frozen=True)
class Limits:
    """How much is recorded."""

    ranks: str | None = None
    delay_ns: int = 0
    duration_ns: int = 0
    capture_range: bool = False
    max_bytes: int | None = None
    application_only: bool = False
    no_gpu: bool = False

    @property
    def has_window(self) -> bool:
        return bool(self.delay_ns or self.duration_ns or self.capture_range)


@dataclass(frozen=True)
class Manifest:
    """docs/report-format.md explains each field."""

    run: str
    mpiprof_version: str
    command: list[str]
    launcher: list[str]
    ranks_requested: int | None
    program_links_mpi: bool
    program_links_cuda: bool
    host: str
    started_unix_ns: int
    program: str = ""
    launchers_found: dict[str, str] = field(default_factory=dict)
    other_injection: str | None = None
    filters: Filters = field(default_factory=Filters)
    limits: Limits = field(default_factory=Limits)
    launcher_status: int | None = None
    interrupt_signal: int | None = None
    interrupt_ns: int | None = None
    merged: bool = False
    damage: list[str] = field(default_factory=list)

    def write(self, path: Path) -> None:
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        draft = path.with_name(f".{path.name}.new")
        draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        draft.replace(path)

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        content = _load(path)
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UsageError(
                f"{path.parent} has report format {version}, and this mpiprof reads up to "
                f"{FORMAT_VERSION}: upgrade mpiprof."
            )
        try:
            parts = {
                "filters": _build(Filters, content["filters"]),
                "limits": _build(Limits, content["limits"]),
            }
            return _build(cls, content | parts)
        except (TypeError, KeyError, AttributeError):
            raise UsageError(f"{path} lacks some of its fields: copy the report again.") from None


def _build(kind: type[Part], content: dict[str, Any]) -> Part:
    """Leave out the fields that a later release has added."""
    known = {entry.name for entry in dataclasses.fields(kind)}
    return kind(**{name: value for name, value in content.items() if name in known})


def is_manifest(path: Path) -> bool:
    """Whether this is a report's manifest, of any version, and not another program's."""
    try:
        _load(path)
    except UsageError:
        return False
    return True


def _load(path: Path) -> dict[str, Any]:
    advice = "name the directory that `mpiprof run` printed"
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"There is no report in {path.parent}: {advice}.") from None
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read ({error.strerror}): check who may read it."
        ) from None
    except ValueError as error:
        raise UsageError(f"{path} is damaged ({error}): copy the report again.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise UsageError(f"{path} was not written by mpiprof: {advice}.")
    return content
