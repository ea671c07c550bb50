"""CUPTI's host API, which knows every chip's metrics and needs no GPU.

Some versions crash where there is no driver, so catalogue.py uses this from a child process.
"""

import contextlib
import ctypes
from collections.abc import Iterable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

_RANGE_PROFILER = 0
# For counters, ratios and throughputs, in CUPTI's order: a suffix that every one of them has.
_USUAL_SUFFIXES = (".sum", ".pct", ".avg.pct_of_peak_sustained_elapsed")
_Names = POINTER(c_char_p)


class CuptiError(Exception):
    pass


class HostApi:
    def __init__(self, library: Path) -> None:
        # libcupti asks for this by its bare name, and would miss the one beside it.
        if (beside := library.with_name("libnvperf_host.so")).exists():
            ctypes.CDLL(str(beside))
        self._library = ctypes.CDLL(str(library))

    def chips(self) -> list[str]:
        """It also lists some that have no range profiler."""
        found = self.call("GetSupportedChips", count=c_size_t(), names=_Names())
        usable = []
        for name in _texts(found.names, found.count):
            with contextlib.suppress(CuptiError):
                usable.append(Chip(self, name).name)
        if not usable:
            raise CuptiError("it needs a driver")
        return usable

    def call(self, function: str, **fields: Any) -> Any:
        """The fields are those of the function's parameter block, in order."""
        members = [("size", c_size_t), ("private", c_void_p)]
        members += [(name, type(value)) for name, value in fields.items()]
        block = type("Parameters", (ctypes.Structure,), {"_fields_": members})
        last = getattr(block, members[-1][0])
        parameters = block(last.offset + last.size, None, *fields.values())
        name = f"cuptiProfilerHost{function}"
        if not hasattr(self._library, name):
            raise CuptiError(f"it is too old to have {name}")
        if result := getattr(self._library, name)(ctypes.byref(parameters)):
            raise CuptiError(f"{name} gave error {result}")
        return parameters


class Chip:
    def __init__(self, api: HostApi, name: str) -> None:
        self._api = api
        self.name = name
        self._host = self._new_host()
        kinds = range(len(_USUAL_SUFFIXES))
        self._types = {base: kind for kind in kinds for base in self._bases(kind)}

    @property
    def bases(self) -> list[str]:
        return sorted(self._types)

    def whole_name(self, metric: str) -> str:
        """CUPTI 12 refuses a name that has no suffix."""
        return metric if "." in metric else metric + _USUAL_SUFFIXES[self._types[metric]]

    def suffixes(self, base: str) -> list[str]:
        if base not in self._types:
            return []
        found = self._api.call(
            "GetSubMetrics",
            host=self._host,
            kind=c_int(self._types[base]),
            name=c_char_p(self.whole_name(base).encode()),
            count=c_size_t(),
            names=_Names(),
        )
        return _texts(found.names, found.count)

    def has(self, metric: str) -> bool:
        base, dot, suffix = metric.partition(".")
        return dot + suffix in self.suffixes(base)

    def choose(self, metrics: Iterable[Sequence[str]]) -> list[str]:
        """Give of each metric the first of its names that this chip has, as a rank would."""
        firsts = (next(filter(self.has, names), None) for names in metrics)
        return list(dict.fromkeys(filter(None, firsts)))

    def describe(self, metric: str) -> tuple[str, str]:
        """Give what it counts, and its unit."""
        found = self._api.call(
            "GetMetricProperties",
            host=self._host,
            name=c_char_p(self.whole_name(metric).encode()),
            description=c_char_p(),
            hardware=c_char_p(),
            unit=c_char_p(),
            kind=c_int(),
        )
        return (found.description or b"").decode(), (found.unit or b"").decode()

    def passes(self, metrics: list[str]) -> int:
        host = self._new_host()  # Metrics can only be added to one.
        names = (c_char_p * len(metrics))(*map(str.encode, metrics))
        call = self._api.call
        call(
            "ConfigAddMetrics",
            host=host,
            names=ctypes.cast(names, _Names),
            count=c_size_t(len(metrics)),
        )
        size = c_size_t(call("GetConfigImageSize", host=host, bytes=c_size_t()).bytes)
        memory = ctypes.create_string_buffer(size.value)
        image = ctypes.cast(memory, c_void_p)
        call("GetConfigImage", host=host, bytes=size, image=image)
        passes: int = call("GetNumOfPasses", bytes=size, image=image, passes=c_size_t()).passes
        call("Deinitialize", host=host)
        return passes

    def _new_host(self) -> c_void_p:
        made = self._api.call(
            "Initialize",
            kind=c_int(_RANGE_PROFILER),
            chip=c_char_p(self.name.encode()),
            availability=c_void_p(),
            host=c_void_p(),
        )
        return c_void_p(made.host)

    def _bases(self, kind: int) -> list[str]:
        found = self._api.call(
            "GetBaseMetrics", host=self._host, kind=c_int(kind), names=_Names(), count=c_size_t()
        )
        return _texts(found.names, found.count)


def _texts(names: Any, count: int) -> list[str]:
    return [name.decode() for name in names[:count]]
