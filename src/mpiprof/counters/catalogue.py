"""What CUPTI knows of chips and metrics, asked in a child process, which may crash."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from mpiprof.errors import UsageError
from mpiprof.own_python import module_command

_WHOLE_NAME = re.compile(r"\w+(\.\w+)+", re.ASCII)
_ADVICE = "install mpiprof's extra `cupti` or `cupti12`, whose library needs no GPU"


def describe_sets(folders: list[Path], chip: str | None, *, everything: bool) -> dict[str, Any]:
    described: dict[str, Any] | None = _ask(folders, "sets", chip, everything)
    if described is None:
        raise UsageError(f"No CUPTI here can list metrics: {_ADVICE}.")
    return described


def expand_metrics(folders: list[Path], words: list[str], set_name: str | None) -> list[str]:
    """With no CUPTI to ask, whole names go unchecked, and the report says if a GPU lacks one."""
    metrics: list[str] | None = _ask(folders, "expand", words, set_name)
    if metrics is None and (short := [word for word in words if not _WHOLE_NAME.fullmatch(word)]):
        raise UsageError(
            f"No CUPTI here can look up --metrics {short[0]}: give a whole name, such as "
            f"dram__bytes.sum, or {_ADVICE}."
        )
    return metrics or words


def _ask(folders: list[Path], *question: object) -> Any:
    refusal = None
    for library in (path for folder in folders for path in folder.glob("libcupti.so.[0-9][0-9]")):
        done = subprocess.run(
            [*module_command("mpiprof.counters.lookup"), library],
            input=json.dumps(question).encode(),
            capture_output=True,
            check=False,
        )
        if done.returncode:
            continue
        reply = json.loads(done.stdout)
        if "answer" in reply:
            return reply["answer"]
        if reply["is_final"]:
            raise UsageError(reply["refusal"])
        refusal = refusal or reply["refusal"]
    if refusal:
        raise UsageError(refusal)
    return None
