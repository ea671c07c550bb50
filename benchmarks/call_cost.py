"""What mpiprof adds to an MPI call, beside EZTrace, and the memory that its agent takes.

Needs Open MPI and Debian's eztrace. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOAD = Path(__file__).parent.parent / "tests" / "workloads" / "call_cost.c"
MPIPROF = str(Path(sys.executable).with_name("mpiprof"))
MOST_OF_EZTRACE = 0.5
MOST_AGENT_MB = 40
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def tool(name: str, package: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} was not found: install {package}.")


def nanoseconds_a_call(command: list[str]) -> float:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return float(re.findall(r"ns_per_call (\S+)", done.stdout)[0])


def events_dropped() -> int:
    report = subprocess.check_output([MPIPROF, "report", "report", "--format", "json"])
    return int(json.loads(report)["run"]["events_dropped"])


def descendants(pid: int) -> list[int]:
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            found += [child, *descendants(child)]
    return found


def agent_peak_mb(command: list[str]) -> float:
    """The most private memory (RssAnon) that the agent had, looking every 20 ms."""
    peak_kb = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with contextlib.suppress(OSError):
                for pid in descendants(job.pid):
                    if Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1:2] == [b"-IS"]:
                        sizes = re.findall(
                            r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()
                        )
                        peak_kb = max([peak_kb, *map(int, sizes)])
            time.sleep(0.02)
    return peak_kb * 1024 / 1e6 or sys.exit("The agent was never seen.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    os.environ.update(AS_ROOT)

    mpiexec = tool("mpiexec.openmpi", "openmpi-bin")
    subprocess.run(
        [tool("mpicc.openmpi", "libopenmpi-dev"), "-O2", WORKLOAD, "-o", "call_cost"], check=True
    )
    program = ["./call_cost", str(options.calls)]
    profiled = [MPIPROF, "run", "-np", "1", "--launcher", mpiexec, "-o", "report", "-f"]
    commands = {
        "bare": [mpiexec, "-np", "1", *program],
        "EZTrace": [mpiexec, "-np", "1", tool("eztrace", "eztrace"), "-t", "openmpi", *program],
        # A ring that holds the whole burst, since a dropped event costs less than a kept one.
        "mpiprof": [*profiled, "--buffer-size", f"{options.calls * 64 // 2**20 + 2}M", *program],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    dropped = 0
    for _ in range(options.rounds):
        for name, command in commands.items():
            times[name].append(nanoseconds_a_call(command))
        dropped += events_dropped()
        shutil.rmtree("call_cost_trace")

    medians = {name: statistics.median(values) for name, values in times.items()}
    print(f"Nanoseconds a call: {options.calls:,} calls, {options.rounds} interleaved rounds")
    added = {name: median - medians["bare"] for name, median in medians.items()}
    for name, values in times.items():
        spread = f"{min(values):4.0f}-{max(values):<4.0f}"
        print(f"  {name:8} median {medians[name]:5.0f}  range {spread}  added {added[name]:4.0f}")
    ratio = added["mpiprof"] / added["EZTrace"]
    print(f"mpiprof adds {ratio:.2f} of what EZTrace adds (at most {MOST_OF_EZTRACE})")
    print(f"It dropped {dropped} events (none allowed)")
    agent_mb = agent_peak_mb([*profiled, "./call_cost", str(10 * options.calls)])
    print(f"The agent's private memory peaks at {agent_mb:.0f} MB (under {MOST_AGENT_MB})")
    return int(ratio > MOST_OF_EZTRACE or dropped > 0 or agent_mb >= MOST_AGENT_MB)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        status = main()
    sys.exit(status)
