"""What the user asked for, and the manifest and settings that follow from it."""

import os
import socket
import time
from importlib.metadata import version
from pathlib import Path

from mpiprof.launcher.command_line import RankSettings
from mpiprof.launcher.installation import Installation
from mpiprof.launcher.launchers import launchers_by_family
from mpiprof.launcher.plan import Plan
from mpiprof.launcher.program import has_mpi_among_arguments
from mpiprof.rank_agent.settings import AgentSettings
from mpiprof.store.manifest import Manifest, Recording

# Reports get passed around, and the rest of an environment may hold secrets.
RECORDED_VARIABLES = (
    *("SLURM_JOB_ID", "SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION", "SLURM_JOB_NODELIST"),
    *("PBS_JOBID", "FLUX_JOB_ID", "LOADEDMODULES"),
    *("OMP_NUM_THREADS", "OMP_PLACES", "OMP_PROC_BIND", "MPICH_GPU_SUPPORT_ENABLED"),
    *("CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING"),
)


def new_manifest(
    run: str, plan: Plan, recording: Recording, installation: Installation
) -> Manifest:
    programs = plan.programs
    injection = os.environ.get("CUDA_INJECTION64_PATH")
    is_another_tool = injection and Path(injection).name != installation.library.name
    return Manifest(
        run=run,
        mpiprof_version=version("mpiprof-cuda"),
        command=[word for program in programs for word in (":", *program.as_given)][1:],
        launcher=plan.launcher,
        ranks_requested=plan.ranks,
        program_links_mpi=all(program.mpi for program in programs)
        or (plan.line_kind != "rank" and has_mpi_among_arguments(programs[0])),
        launches_itself=plan.line_kind == "launches",
        program_links_cuda=any(program.links_cuda for program in programs),
        host=socket.gethostname(),
        started_unix_ns=time.time_ns(),
        environment={name: os.environ[name] for name in RECORDED_VARIABLES if name in os.environ},
        program=str(programs[0].path),
        launchers_found=launchers_by_family(programs[0]),
        other_injection=injection if is_another_tool and not recording.limits.no_gpu else None,
        filters=recording.filters,
        limits=recording.limits,
        counters=recording.counters,
        sync=recording.sync,
        hangs=recording.hangs,
    )


def rank_settings(
    manifest: Manifest, recording: Recording, agent: AgentSettings, epilogue: list[str]
) -> RankSettings:
    """`agent` says where the data goes."""
    limits = manifest.limits
    agent = agent._replace(
        traces_gpu=manifest.traces_gpu,
        traced_ranks=limits.ranks or "",
        most_trace_bytes=limits.max_bytes or 0,
        hang_timeout_ns=recording.hangs.timeout_ns,
        aborts_on_hang=recording.hangs.abort,
    )
    return RankSettings(agent, recording, epilogue)
