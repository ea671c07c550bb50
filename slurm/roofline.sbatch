#!/bin/bash
%%{requests}

# DCGM, where a site runs it, holds the GPU's counters until it is paused.
pause_dcgm=%%{pause_dcgm}
dcgm() {
    srun --overlap --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" \
        --ntasks-per-node=1 dcgmi profile "$1" >&2
}
if $pause_dcgm; then
    trap 'dcgm --resume' EXIT
    dcgm --pause
fi

# In the background, so that this script can pass on Slurm's notice of the time limit. mpiprof
# then writes the report so far, and the job goes on.
%%{mpiprof} run --set roofline --report-signal URG \
    -o %%{report} %%{options} \
    -- %%{command} &
job=$!
trap 'kill -URG "$job"' URG
trap : TERM
while kill -0 "$job" 2>/dev/null; do wait "$job"; done
wait "$job"
