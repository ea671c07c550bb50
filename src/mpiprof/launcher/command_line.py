"""The line that the launcher is given. native/keeper/options.h reads the keeper's part."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mpiprof.launcher.installation import Installation
from mpiprof.protocol import layout
from mpiprof.rank_agent.settings import AgentSettings
from mpiprof.store.manifest import Limits

# Launchers drop an empty word and split the line at a colon, and Open MPI takes its own options
# from anywhere in it.
_NEEDS_SHIELD = re.compile(r"|:|%.*|--?(\w*mca|am|tune|app|help|h|version|V)|--", re.DOTALL)


@dataclass(frozen=True)
class RankSettings:
    agent: AgentSettings
    limits: Limits
    buffer_bytes: int
    gpu_bind: str | None


def command_line(
    launcher: list[str], installation: Installation, settings: RankSettings, application: list[str]
) -> list[str]:
    helper = [
        str(installation.python),
        "-IS",
        str(installation.agent_script),
        _joined(installation.agent_import_path),
    ]
    # Each is always given, so that a run inside another's rank inherits none.
    variables = {
        layout.BUFFER_BYTES_VARIABLE: settings.buffer_bytes,
        layout.CUPTI_PATH_VARIABLE: _joined(installation.cupti_folders),
        layout.DELAY_VARIABLE: settings.limits.delay_ns,
        layout.DURATION_VARIABLE: settings.limits.duration_ns,
        layout.CAPTURE_RANGE_VARIABLE: int(settings.limits.capture_range),
        layout.ONLY_PROCESS_VARIABLE: int(settings.limits.application_only),
        layout.NO_GPU_VARIABLE: int(not settings.agent.traces_gpu),
    }
    return [
        *launcher,
        str(installation.keeper),
        settings.agent.run,
        str(installation.library),
        *(f"{name}={value}" for name, value in variables.items()),
        "--gpu-chooser",
        *([*helper, "choose-gpu", settings.gpu_bind] if settings.gpu_bind else []),
        "--agent",
        *helper,
        "agent",
        *settings.agent.as_arguments(),
        "--application",
        *(f"%{word}" if _NEEDS_SHIELD.fullmatch(word) else word for word in application),
    ]


def _joined(folders: list[Path]) -> str:
    return os.pathsep.join(map(str, folders))
