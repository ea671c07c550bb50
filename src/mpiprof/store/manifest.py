"""manifest.json: what was run, and how far the report has come."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

from mpiprof.errors import UsageError

FORMAT = "mpiprof report"
FORMAT_VERSION = 1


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
        known = {entry.name for entry in dataclasses.fields(cls)}
        try:
            return cls(**{name: value for name, value in content.items() if name in known})  # type: ignore[arg-type]
        except TypeError:
            raise UsageError(f"{path} lacks some of its fields: copy the report again.") from None


def is_manifest(path: Path) -> bool:
    """Whether this is a report's manifest, of any version, and not another program's."""
    try:
        _load(path)
    except UsageError:
        return False
    return True


def _load(path: Path) -> dict[str, object]:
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
