"""Why the GPU's half of the profile is empty or incomplete."""

from collections.abc import Iterator

from mpiprof.analysis.findings.finding import Finding
from mpiprof.analysis.outcome import Outcome
from mpiprof.analysis.wording import counted, name_ranks
from mpiprof.store.report import Report


def find(report: Report, outcome: Outcome) -> Iterator[Finding]:
    unseen = [*_cupti_failures(report), *_lost_records(report)]
    yield from unseen
    if not unseen and not report.damage:  # Otherwise kernels may well have run.
        yield from _no_kernels(report, outcome)
    yield from _untraced_migrations(report)


def _cupti_failures(report: Report) -> Iterator[Finding]:
    for row in report.rows(
        """SELECT cuda_state, list_sort(list(DISTINCT rank)) AS ranks, min(cuda_error) AS error,
            min(cupti_library) AS library, min(driver_version) AS driver
        FROM stored.processes WHERE cuda_state IN ('unavailable', 'conflict')
        GROUP BY cuda_state ORDER BY cuda_state"""
    ):
        start = f"The GPU work of {name_ranks(row['ranks'])} was not traced"
        if row["cuda_state"] == "conflict":
            yield Finding(
                "cupti_conflict",
                "warning",
                row["ranks"],
                f"{start}: another tool in the process holds {row['library']}.",
                "Run without the other profiler, such as Nsight or torch.profiler.",
            )
            continue
        driver = row["driver"]
        yield Finding(
            "cupti_unavailable",
            "warning",
            row["ranks"],
            f"{start}: "
            + (f"with {row['library']}, " if row["library"] else "")
            + f"{row['error']}."
            + (
                f" The driver is for CUDA {driver // 1000}.{driver % 1000 // 10}." if driver else ""
            ),
            "Set CUDA_HOME to a toolkit that suits the driver, or for CUDA 13 install mpiprof "
            "with its extra `cupti`.",
        )


def _no_kernels(report: Report, outcome: Outcome) -> Iterator[Finding]:
    (row,) = report.rows(
        """SELECT (SELECT count(*) FROM stored.kernel_totals) AS kernels,
            (SELECT count(cuda_state) FROM stored.processes) AS cuda_processes,
            (SELECT bool_or(host_has_gpu) FROM stored.ranks) AS has_gpu"""
    )
    if row["kernels"] or (row["has_gpu"] is None and not row["cuda_processes"]):
        return
    if not row["cuda_processes"] and not row["has_gpu"]:
        yield Finding(
            "no_gpu",
            "info",
            [],
            "No rank had an NVIDIA GPU, so there are no kernels.",
            "To profile kernels, run on a node with a GPU.",
        )
    elif outcome.status == "complete":  # Otherwise the job may just not have got that far.
        uses_cuda = row["cuda_processes"] or report.manifest.program_links_cuda
        yield Finding(
            "no_kernels_launched",
            "warning" if uses_cuda else "info",
            [],
            "CUDA was started, but no kernel ran."
            if row["cuda_processes"]
            else "No rank started CUDA.",
            "Check that the program was built for the GPU and told to use it, and that "
            "CUDA_VISIBLE_DEVICES names one.",
        )


def _lost_records(report: Report) -> Iterator[Finding]:
    causes, ranks = [], set()
    unflushed = "SELECT rank FROM stored.processes WHERE cuda_state = 'tracing'"
    if not report.running and (died := report.values(unflushed)):
        ranks.update(died)
        causes.append(f"{name_ranks(died)} ended before CUPTI had handed over its last records")
    for query, cause in (
        ("SELECT rank, gpu_records_dropped AS lost FROM stored.processes", "CUPTI dropped {}"),
        (
            """SELECT rank, untimed AS lost FROM stored.kernel_totals
            UNION ALL SELECT rank, untimed FROM stored.copy_totals""",
            "{} had no times, as for work still running at the end",
        ),
    ):
        if rows := report.rows(f"SELECT rank, lost FROM ({query}) WHERE lost > 0"):
            ranks.update(row["rank"] for row in rows)
            causes.append(cause.format(counted(sum(row["lost"] for row in rows), "record")))
    if causes:
        yield Finding(
            "gpu_records_lost",
            "warning",
            sorted(ranks),
            f"GPU totals are too low: {'; '.join(causes)}.",
            "Have the program wait for the GPU, and then end by exit() or a return from main.",
        )


def _untraced_migrations(report: Report) -> Iterator[Finding]:
    for row in report.rows(
        """SELECT list_sort(list(DISTINCT rank)) AS ranks, min(unified_memory_error) AS error
        FROM stored.processes WHERE unified_memory_error IS NOT NULL HAVING count(*) > 0"""
    ):
        yield Finding(
            "migrations_not_traced",
            "info",
            row["ranks"],
            f"Unified-memory migrations were not traced: {row['error']}.",
            "This matters only to a program that uses managed memory. On GPUs without peer "
            "access, let each rank see just one.",
        )
