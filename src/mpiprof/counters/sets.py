"""The one table of metric names. A set is a list of metrics, and a role says what each is for.

Where chips differ, a metric lists its names, and each GPU takes the first that it has.
"""

from typing import NamedTuple


class Metric(NamedTuple):
    names: tuple[str, ...]
    role: str | None = None
    subject: str | None = None  # A precision, a level of memory, or a unit.
    weight: int = 1


def _metric(names: str, role: str | None = None, subject: str | None = None) -> Metric:
    return Metric(tuple(names.split()), role, subject)


_ELAPSED = "avg.pct_of_peak_sustained_elapsed"
_ACTIVE = "avg.pct_of_peak_sustained_active"

_DURATION = _metric("gpu__time_duration.sum", "duration")
# Metrics with "sass" in their names are counted by patching the kernel, which tracing spoils. This
# one then reads 0, and so tells such a sample from that of a kernel with no FLOPs.
_PATCH_CHECK = _metric("smsp__sass_thread_inst_executed.sum", "instructions")

_SPEED_OF_LIGHT = [
    _metric(f"sm__throughput.{_ELAPSED}", "percent", "sm"),
    _metric(f"gpu__compute_memory_throughput.{_ELAPSED}", "percent", "memory"),
    _metric(f"gpu__dram_throughput.{_ELAPSED} dram__throughput.{_ELAPSED}", "percent", "dram"),
    _metric(f"sm__warps_active.{_ACTIVE}", "percent", "occupancy"),
]

# The FLOPs of one instruction. The third of each precision sets its peak.
_INSTRUCTIONS = {
    "fp64": {"dadd": 1, "dmul": 1, "dfma": 2},
    "fp32": {"fadd": 1, "fmul": 1, "ffma": 2, "fadd2": 2, "fmul2": 2, "ffma2": 4},
    "fp16": {"hadd": 2, "hmul": 2, "hfma": 4},
}
# On no chip do two of these count the same operation.
_TENSOR_PATHS = """fp64 tf32_dst_fp32 bf16_dst_fp32 fp16 fp16_dst_fp16 fp16_dst_fp32
    fp16_bf16_tf32_dst_fp32 fp8 fp8_dst_fp16 fp8_dst_fp32 fp4_dst_fp32 fp4_fp6_dst_fp16
    fp4_fp6_dst_fp32 fp4_fp6_fp8_dst_fp16 fp4_fp6_fp8_dst_fp32"""
# The counters that Nsight Compute's charts use, the bytes of one count, and the unit's clock.
_LEVELS = {
    "dram": (("dram__bytes",), 1, "dram"),
    "l2": (("lts__lts2xbar_cycles_active",), 32, "lts"),
    "l1": (
        tuple(f"l1tex__lsu_writeback_active{end}" for end in ("_mem_lgds", "_mem_lg", "")),
        128,
        "l1tex",
    ),
}


def _roofline() -> list[Metric]:
    metrics = [_metric("sm__cycles_elapsed.avg.per_second", "clock", "sm")]
    for precision, weights in _INSTRUCTIONS.items():
        for place, (operation, weight) in enumerate(weights.items()):
            counter = f"sass_thread_inst_executed_op_{operation}_pred_on.sum"
            metrics.append(Metric((f"smsp__{counter}",), "flops", precision, weight))
            if place == 2:
                peak = f"sm__{counter}.peak_sustained"
                metrics.append(Metric((peak,), "peak_flops", precision, weight))
    for path in _TENSOR_PATHS.split():
        counter = f"sm__ops_path_tensor_src_{path}.sum"
        metrics.append(_metric(counter, "flops", "tensor"))
        metrics.append(_metric(f"{counter}.peak_sustained", "peak_flops", "tensor"))
    for level, (bases, weight, unit) in _LEVELS.items():
        for role, suffix in (("bytes", "sum"), ("peak_bytes", "sum.peak_sustained")):
            metrics.append(Metric(tuple(f"{base}.{suffix}" for base in bases), role, level, weight))
        metrics.append(_metric(f"{unit}__cycles_elapsed.avg.per_second", "clock", level))
    return metrics


_PIPES = "adu alu cbu fma fp16 fp64 lsu tensor tex tma uniform xu"
_HITS_AND_PIPES = [
    _metric("l1tex__t_sector_hit_rate.pct"),
    _metric("lts__t_sector_hit_rate.pct"),
    _metric(f"l1tex__throughput.{_ACTIVE}"),
    _metric(f"lts__throughput.{_ELAPSED}"),
    _metric(f"sm__issue_active.{_ELAPSED}"),
    *(_metric(f"sm__inst_executed_pipe_{pipe}.{_ACTIVE}") for pipe in _PIPES.split()),
    *(_metric(f"sm__pipe_{pipe}_cycles_active.{_ACTIVE}") for pipe in ("fma", "fp64", "tensor")),
]

_STALLS = """barrier branch_resolving dispatch_stall drain lg_throttle long_scoreboard
    math_pipe_throttle membar mio_throttle misc no_instruction not_selected selected
    short_scoreboard sleeping tex_throttle wait"""
_STALL_REASONS = [
    _metric(f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio")
    for reason in _STALLS.split()
]

SETS = {"basic": [_DURATION, *_SPEED_OF_LIGHT]}
SETS["roofline"] = [*SETS["basic"], _PATCH_CHECK, *_roofline()]
SETS["detailed"] = [*SETS["roofline"], *_HITS_AND_PIPES]
SETS["full"] = [*SETS["detailed"], *_STALL_REASONS]

PURPOSES = {
    "basic": "SM %, Memory %, DRAM % and occupancy",
    "roofline": "adds FLOPs by precision, and bytes at DRAM, L2 and L1",
    "detailed": "adds cache hit rates and the use of each pipe",
    "full": "adds the reasons why warps stall",
}


def metrics_to_read(set_name: str | None, more: list[str]) -> list[tuple[str, ...]]:
    """Give the names of each, with those that the checks on a sample need."""
    checks = [_DURATION, *[_PATCH_CHECK] * any("sass" in name for name in more)]
    listed = [metric.names for metric in (*checks, *(SETS[set_name] if set_name else ()))]
    return list(dict.fromkeys([*listed, *((name,) for name in more)]))
