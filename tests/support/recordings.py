"""Reading tests/recordings, and writing the script that tests/doubles/replay.cpp plays."""

import csv
import gzip
import struct
from collections import defaultdict

from support.machine import TESTS
from support.profiling import profile

_WORK = ("kernel", "memcpy", "memset")
_DRIVER_DOMAIN = "1"
_MARKER_START = 2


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

    def write_script(self, path):
        work = defaultdict(list)
        for record in self.of_type(*_WORK):
            work[record["correlation"]].append(record)

        steps = []
        for start, end, call, correlation in self._driver_calls():
            steps += [(start, f"enter {start}"), (end, f"exit {end} {call} {correlation}")]
        # Work follows the first call with its correlation id, or stands alone if none was recorded.
        called_at = {
            correlation: start for start, _, _, correlation in reversed(self._driver_calls())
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
                (r["start"], r["end"], r["cbid"], r["correlation"]) for r in self.of_type("driver")
            ]
        calls, entered = [], []
        for row in self._table("callbacks"):
            if row["domain"] == _DRIVER_DOMAIN and row["site"] == "enter":
                entered.append(int(row["time"]))
            elif row["domain"] == _DRIVER_DOMAIN:
                calls.append(
                    (entered.pop(), int(row["time"]), row["cbid"], int(row["correlation"]))
                )
        return calls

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


def replay(build, name, folder, *options, major=13, flags=()):
    script = Recording(name).write_script(folder / "script")
    doubles = {
        "LD_LIBRARY_PATH": str(build.libcupti(major, flags).parent),
        "CUDA_DOUBLE_DRIVER": {12: "12090", 13: "13000"}[major],
    }
    return profile(*options, build.replay(), script, cwd=folder, env=doubles)


def _parse(row):
    row |= dict(field.split("=") for field in (row.pop("fields") or "").split())
    return {key: value if key in ("type", "name") else int(value) for key, value in row.items()}
