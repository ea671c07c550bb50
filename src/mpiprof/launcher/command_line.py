"""The line that the launcher is given. native/keeper/options.h reads the keeper's part."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mpiprof.launcher.installation import Installation
from mpiprof.protocol import layout

# Launchers drop an empty word and split the line at a colon, and Open MPI takes its own options
# from anywhere in it.
_NEEDS_SHIELD = re.compile(r"|:|%.*|--?(\w*mca|am|tune|app|help|h|version|V)|--", re.DOTALL)


@dataclass(frozen=True)
class RankSettings:
    run: str
    endpoint: str
    spool: Path
    buffer_bytes: int


def command_line(
    launcher: list[str], installation: Installation, settings: RankSettings, application: list[str]
) -> list[str]:
    return [
        *launcher,
        str(installation.keeper),
        settings.run,
        str(installation.library),
        f"{layout.BUFFER_BYTES_VARIABLE}={settings.buffer_bytes}",
        f"{layout.CUPTI_PATH_VARIABLE}={_joined(installation.cupti_folders)}",
        "--agent",
        str(installation.python),
        "-IS",
        str(installation.agent_script),
        _joined(installation.agent_import_path),
        settings.run,
        settings.endpoint,
        str(settings.spool),
        "launcher" if launcher else "alone",
        "--application",
        *(f"%{word}" if _NEEDS_SHIELD.fullmatch(word) else word for word in application),
    ]


def _joined(folders: list[Path]) -> str:
    return os.pathsep.join(map(str, folders))
