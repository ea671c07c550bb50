"""Answers one question of catalogue.py: python -m mpiprof.counters.lookup LIBCUPTI."""

import bisect
import difflib
import json
import re
import sys
from pathlib import Path
from typing import Any

from mpiprof.counters.host_api import Chip, CuptiError, HostApi
from mpiprof.counters.sets import SETS, metrics_to_read

_USUAL_CHIPS = ("GV100", "TU102", "GA100", "AD102", "GH100", "GB100")
# What Nsight Compute makes of a name with no suffix.
_FIRST_LEVEL = re.compile(
    r"\.(sum|avg|min|max|pct|ratio|max_rate|(sum|avg|min|max)\.pct_of_peak_sustained_elapsed)"
)
_MOST_METRICS = 400


class RefusalError(Exception):
    pass


class UnknownNameError(RefusalError):
    """Another release may know it: CUPTI 13.1 has dropped Volta, and 12 lacks the newest chips."""


def nearest(word: str, names: list[str]) -> str:
    found = difflib.get_close_matches(word, names, cutoff=0.5) or names[:8]
    return ", ".join(found)


def describe_sets(api: HostApi, chip_name: str | None, everything: bool) -> dict[str, Any]:
    known = api.chips()
    if chip_name and chip_name.upper() not in known:
        raise UnknownNameError(
            f"CUPTI knows no chip {chip_name}: the nearest are {nearest(chip_name.upper(), known)}."
        )
    sets, metrics = [], []
    for name in [chip_name.upper()] if chip_name else [c for c in _USUAL_CHIPS if c in known]:
        chip = Chip(api, name)
        first_set: dict[str, str | None] = {}
        for set_name, wanted in SETS.items():
            had = chip.choose(metric.names for metric in wanted)
            sets.append({"chip": name, "set": set_name, "metrics": had, "passes": chip.passes(had)})
            first_set |= {metric: set_name for metric in had if metric not in first_set}
        if chip_name:
            for metric, owner in (first_set | dict.fromkeys(chip.bases * everything)).items():
                meaning, unit = chip.describe(metric)
                metrics.append({"metric": metric, "set": owner, "unit": unit, "meaning": meaning})
    return {"sets": sets, "metrics": metrics}


def expand(api: HostApi, words: list[str], set_name: str | None) -> list[str]:
    """The ranks' GPUs are not known yet, so a metric of any chip will do."""
    chips = [Chip(api, name) for name in api.chips()]
    bases = sorted({base for chip in chips for base in chip.bases})

    def names_under(base: str) -> list[str]:
        return sorted({base + suffix for chip in chips for suffix in chip.suffixes(base)})

    def first_level(base: str) -> list[str]:
        names = [name for name in names_under(base) if _FIRST_LEVEL.fullmatch(name[len(base) :])]
        return [name for name in names if name.count(".") == 1] or names

    metrics = []
    for word in words:
        base = word.partition(".")[0]
        if word.startswith("regex:"):
            try:
                matching = list(filter(re.compile(word.removeprefix("regex:")).search, bases))
            except re.error as error:
                raise RefusalError(f"--metrics {word} cannot be used: {error}.") from None
            if not matching:
                raise RefusalError(f"--metrics {word} matches no name: see `mpiprof metrics`.")
            metrics += [name for base in matching[:_MOST_METRICS] for name in first_level(base)]
        elif base not in bases:
            raise UnknownNameError(
                f"There is no metric {word}: the nearest are {nearest(base, bases)}."
            )
        elif word == base:
            metrics += first_level(base)
        elif word in (names := names_under(base)):
            metrics.append(word)
        else:
            raise RefusalError(
                f"There is no metric {word}: the nearest are {nearest(word, names)}."
            )
    if len(metrics) > _MOST_METRICS:
        raise RefusalError(f"--metrics names over {_MOST_METRICS} metrics: choose fewer.")
    metrics = list(dict.fromkeys(metrics))
    _check_schedule(chips, set_name, metrics)
    return metrics


def _check_schedule(chips: list[Chip], set_name: str | None, metrics: list[str]) -> None:
    """CUPTI cannot read a whole device's metrics together with a context's, on any chip."""

    def fits(chip: Chip, some: list[str]) -> bool:
        try:
            return chip.passes(chip.choose(metrics_to_read(set_name, some))) > 0
        except CuptiError:
            return False

    had = {chip: len(chip.choose((name,) for name in metrics)) for chip in chips}
    fullest = [chip for chip in chips if had[chip] == max(had.values())]
    if any(fits(chip, metrics) for chip in fullest):
        return
    fitting = bisect.bisect(
        range(len(metrics)), False, key=lambda last: not fits(fullest[0], metrics[: last + 1])
    )
    others = [f"--set {set_name}"] if set_name else metrics[:fitting][:3]
    raise RefusalError(
        f"CUPTI cannot read {metrics[fitting]} in one run with "
        f"{', '.join(others) or 'the duration of a kernel'}: "
        + ("read it in a run of its own." if others else "leave it out.")
    )


if __name__ == "__main__":
    question, *arguments = json.load(sys.stdin)
    questions: dict[str, Any] = {"sets": describe_sets, "expand": expand}
    try:
        print(json.dumps({"answer": questions[question](HostApi(Path(sys.argv[1])), *arguments)}))
    except RefusalError as refusal:
        is_final = not isinstance(refusal, UnknownNameError)
        print(json.dumps({"refusal": str(refusal), "is_final": is_final}))
