"""Reading tests/recordings, and writing the script that tests/doubles/replay.cpp plays."""

import csv
import gzip
import lzma
import struct
from collections import defaultdict

from support.machine import TESTS
from support.profiling import profile

_WORK = ("kernel", "memcpy", "memset")
_DRIVER_DOMAIN = "1"
_MARKER_START = 2
_SHAPE = [f"{part}{axis}" for part in ("grid", "block") for axis in "XYZ"]
_STARTS = {"enter_data": 10, "exit_data": 12, "update": 14, "compute_construct": 16}
_STARTS |= {"enqueue_launch": 18, "wait": 24}
OPENACC_EVENTS = {
    f"{name}_{edge}": number + (edge == "end")
    for name, number in _STARTS.items()
    for edge in ("start", "end")
}
TRIAD = "_Z5triadPdPKdS1_"
AXHELM = "nvkernel_axhelm_omp__F1L614_1_"
SMOOTH = "_ZN6solver6smoothIfLi1024EEEvPT_S1_"
GRAPH_NODE = "_Z10graph_nodePf"
_IMAGES = {
    TRIAD: "counters/triad",
    AXHELM: "counters/axhelm",
    SMOOTH: "counters/smooth",
    "triad": "counters/triad",  # The self-test's two do the same work.
    "fma_chain": "counters/axhelm",
    "while-tracing": "counters-while-tracing/triad",
}


class Recording:
    def __init__(self, name):
        self._folder = TESTS / "recordings" / name
        self.records = [_parse(row) for row in self._table("records")]
        self._pointers = {int(row["pointer"], 16) for row in self._table("strings")}
        data, self._buffers = gzip.decompress((self._folder / "buffers.bin.gz").read_bytes()), []
        while data:
            end = 8 + int.from_bytes(data[:8], "little")
            self._buffers.append(data[8:end])
            data = data[end:]

    def of_type(self, *types):
        return [record for record in self.records if record["type"] in types]

    def write_script(self, path, more_steps=()):
        """Each of `more_steps` is a time and a line."""
        work = defaultdict(list)
        for record in self.of_type(*_WORK):
            work[record["correlation"]].append(record)

        steps = list(more_steps)
        for start, end, call, correlation, symbol in self._driver_calls():
            # A launch into a graph has no record of its own.
            shape = (work.get(correlation) or [dict.fromkeys(_SHAPE, 1)])[0]
            launch = " ".join([*(str(shape[size]) for size in _SHAPE), symbol]) if symbol else ""
            steps += [(start, f"enter {start} {call} {correlation} {launch}"), (end, f"exit {end}")]
        if (self._folder / "openacc.tsv.gz").exists():
            for row in self._table("openacc"):
                if event := OPENACC_EVENTS.get(row["event"]):
                    place = f"{row['async']} {row['line']} - {row['kernel'] or '-'}"
                    steps.append((int(row["time"]), f"acc {row['time']} {event} {place}"))
        # Work follows the first call with its correlation id, or stands alone if none was recorded.
        called_at = {
            correlation: start for start, _, _, correlation, _ in reversed(self._driver_calls())
        }
        for correlation, records in work.items():
            time = called_at.get(correlation, records[0]["start"])
            steps += [(time, f"work {time} {self._raw(record)}") for record in records]
        for marker in self.of_type("marker"):
            step = "push" if marker["flags"] == _MARKER_START else "pop"
            steps.append((marker["start"], f"{step} {marker['start']} {marker['name']}"))

        lines = [f"device 0 {self._raw(device)}" for device in self.of_type("device")]
        lines += ["start 0", *(line for _, line in sorted(steps, key=lambda step: step[0]))]
        path.write_text("\n".join(lines) + "\n")
        return path

    def _driver_calls(self):
        """With the runtime's records on, only the callbacks show the driver calls inside them."""
        if not (self._folder / "callbacks.tsv.gz").exists():
            return [
                (r["start"], r["end"], r["cbid"], r["correlation"], self._kernel_of(r))
                for r in self.of_type("driver")
            ]
        calls, entered = [], []
        for row in self._table("callbacks"):
            if row["domain"] == _DRIVER_DOMAIN and row["site"] == "enter":
                entered.append(int(row["time"]))
            elif row["domain"] == _DRIVER_DOMAIN:
                calls.append(
                    (
                        entered.pop(),
                        int(row["time"]),
                        row["cbid"],
                        int(row["correlation"]),
                        row["symbol"]
                        if "Launch" in row["function"] and "Kernel" in row["function"]
                        else "",
                    )
                )
        return calls

    def _kernel_of(self, call):
        return "kernel" if call["name"].startswith("cuLaunchKernel") else ""

    def _raw(self, record):
        """Give the bytes, and the places of the times and the name, found by their values."""
        raw = self._buffers[record["buffer"]][record["offset"] :][: record["size"]]
        words = struct.unpack(f"<{len(raw) // 8}Q", raw)
        times = 0
        if record["type"] in _WORK:
            times = raw.index(struct.pack("<QQ", record["start"], record["end"]), 16)
        name = next((8 * at for at, word in enumerate(words) if word in self._pointers), 0)
        return f"{raw.hex()} {times} {name} {record['name']}"

    def _table(self, name):
        with gzip.open(self._folder / f"{name}.tsv.gz", "rt") as file:
            return list(csv.DictReader(file, delimiter="\t"))


def replay(build, name, folder, *options, major=13, flags=(), more_steps=(), env=None):
    script = Recording(name).write_script(folder / "script", more_steps)
    doubles = {
        "LD_LIBRARY_PATH": str(build.libcupti(major, flags).parent),
        "CUDA_DOUBLE_DRIVER": {12: "12090", 13: "13000"}[major],
    }
    return profile(*options, build.replay(), script, cwd=folder, env=doubles | (env or {}))


def counter_images(folder):
    """Give the variable that has the double hand out the recorded images."""
    images = folder / "images"
    images.mkdir(exist_ok=True)
    for name, source in _IMAGES.items():
        packed = (TESTS / "recordings" / f"{source}.image.xz").read_bytes()
        (images / name).write_bytes(lzma.decompress(packed))
    return {"CUDA_DOUBLE_IMAGES": str(images)}


def _parse(row):
    row |= dict(field.split("=") for field in (row.pop("fields") or "").split())
    return {key: value if key in ("type", "name") else int(value) for key, value in row.items()}
