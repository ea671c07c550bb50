"""Work that happened out of mpiprof's sight."""

from collections.abc import Iterator

from mpiprof.analysis.findings.finding import Finding
from mpiprof.analysis.outcome import Outcome
from mpiprof.analysis.wording import name_ranks
from mpiprof.store.report import Report


def find(report: Report, outcome: Outcome) -> Iterator[Finding]:
    yield from _singletons(report)
    yield from _unrecorded_processes(report)
    yield from _unseen_mpi(report, outcome)


def _singletons(report: Report) -> Iterator[Finding]:
    for row in report.rows(
        """SELECT list_sort(list(DISTINCT rank)) AS ranks, min(mpi_library) AS library
        FROM stored.processes JOIN stored.ranks USING (rank)
        WHERE world_size = 1 AND launcher_size > 1 HAVING count(*) > 0"""
    ):
        yield Finding(
            "singleton_ranks",
            "error",
            row["ranks"],
            f"{name_ranks(row['ranks']).capitalize()} ran as separate one-rank jobs: the launcher "
            f"does not belong to the program's MPI ({row['library']}).",
            "Name that MPI's own mpiexec with --launcher. With srun, add --mpi=pmix for Open MPI "
            "or --mpi=pmi2 for MPICH.",
        )


def _unrecorded_processes(report: Report) -> Iterator[Finding]:
    if ranks := report.values(
        "SELECT DISTINCT rank FROM stored.processes WHERE NOT recorded ORDER BY rank"
    ):
        yield Finding(
            "child_process_missed",
            "warning",
            ranks,
            f"A process of {name_ranks(ranks)} used MPI, CUDA or NVTX and was not recorded: it "
            "could not make its file in /dev/shm.",
            "Free some of /dev/shm, and raise `ulimit -f` to 64 MiB or more.",
        )


def _unseen_mpi(report: Report, outcome: Outcome) -> Iterator[Finding]:
    for row in report.rows(
        """SELECT list_sort(list(DISTINCT rank)) AS ranks, min(mpi_library) AS library
        FROM stored.processes WHERE mpi_state = 'unrecognised' HAVING count(*) > 0"""
    ):
        yield Finding(
            "mpi_not_seen",
            "warning",
            row["ranks"],
            f"The program's MPI ({row['library'] or 'which gives no name'}) has a binary interface "
            "that mpiprof does not know, so its calls were passed on and not recorded.",
            "Use Open MPI, or an MPI with MPICH's interface.",
        )
        return
    if not report.manifest.program_links_mpi or outcome.status != "complete":
        return
    if ranks := report.values(
        """SELECT rank FROM stored.ranks WHERE data = 'final' AND rank NOT IN (
            SELECT rank FROM stored.processes WHERE NOT recorded
            UNION SELECT rank FROM stored.mpi_totals WHERE function LIKE 'MPI_Init%')
        ORDER BY rank"""
    ):
        yield Finding(
            "mpi_not_seen",
            "warning",
            ranks,
            f"The program links MPI, but no call of MPI_Init was seen on {name_ranks(ranks)}.",
            "mpiprof records MPI from C, C++, Python, mpif.h and `use mpi`; calls through "
            "`use mpi_f08`, and programs that are setuid, are missed.",
        )
