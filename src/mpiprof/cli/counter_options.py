"""Checking the options for hardware counters, before the job is launched."""

import difflib
import json
import subprocess

from mpiprof.analysis.selection.names import NameTest
from mpiprof.cli import values
from mpiprof.counters.sets import SETS
from mpiprof.errors import UsageError
from mpiprof.own_python import module_command
from mpiprof.protocol.layout import REPLAY_MODES
from mpiprof.store.manifest import Counters, HotKernel


def parse_counters(
    metric_set: str | None,
    metrics: list[str] | None,
    replay_mode: str,
    excluded: list[str] | None,
    budget: str | None,
    *,
    only: bool,
    kernels_from: str | None,
) -> Counters:
    if kernels_from is not None and not only:
        raise UsageError(
            "--kernels-from is for a run with no trace of its own to find the hot kernels in: "
            "add --counters-only, or leave it out."
        )
    if only and metric_set is None and not metrics:
        metric_set = "roofline"
    if metric_set is not None and metric_set not in SETS:
        nearest = difflib.get_close_matches(metric_set.lower(), SETS, n=1) or list(SETS)
        raise UsageError(f"There is no set '{metric_set}': use --set {' or '.join(nearest)}.")
    values.parse_choice(replay_mode, "--replay-mode", dict.fromkeys(REPLAY_MODES, True))
    for pattern in excluded or []:
        NameTest.parse_regex(pattern, "--exclude-kernel")
    budget_ns = values.parse_seconds(budget, "--counter-budget")
    if budget is not None and not budget_ns:
        raise UsageError("--counter-budget 0 leaves no time: give more, or leave out --set.")
    counters = Counters(
        metric_set,
        _expanded(metrics, metric_set),
        replay_mode,
        excluded or [],
        budget_ns,
        only,
        [] if kernels_from is None else _hot_kernels(kernels_from),
    )
    if not counters.given and counters != Counters():
        raise UsageError(
            "--replay-mode, --exclude-kernel and --counter-budget are about counters: add --set "
            "or --metrics."
        )
    return counters


def _hot_kernels(report: str) -> list[HotKernel]:
    done = subprocess.run(
        [*module_command("mpiprof.cli.hot_kernels"), report],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if done.returncode:
        raise UsageError(
            f"--kernels-from {report} could not be read: `mpiprof report` on it shows why."
        )
    reply = json.loads(done.stdout)
    if "refusal" in reply:
        raise UsageError(reply["refusal"])
    return [HotKernel(**kernel) for kernel in reply["kernels"]]


def _expanded(lists: list[str] | None, metric_set: str | None) -> list[str]:
    if not lists:
        return []
    from mpiprof.counters.catalogue import expand_metrics
    from mpiprof.launcher.installation import cupti_folders

    words = [word.strip() for text in lists for word in text.split(",") if word.strip()]
    if not words:
        raise UsageError("--metrics is empty: name one, such as dram__bytes.sum.")
    return expand_metrics(cupti_folders(), words, metric_set)
