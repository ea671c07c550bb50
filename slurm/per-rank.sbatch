#!/bin/bash
%%{requests}

mpiprof=(%%{mpiprof})
report=%%{report}

# The merge needs no GPU, and runs however this job ends. It must not inherit this job's requests.
(
    job=$SLURM_JOB_ID
    for name in "${!SLURM_@}"; do [[ $name == SLURM_CONF* ]] || unset "$name"; done
    printf '#!/bin/bash\nexec %s\n' "$(printf '%q ' %%{merge_srun} "${mpiprof[@]}" merge -- "$report")" |
        sbatch --dependency="afterany:$job" %%{merge_requests} >&2
)

# In the background, so that this script can act on Slurm's notice of the time limit.
%%{srun} "${mpiprof[@]}" rank \
    -o "$report" %%{options} \
    -- %%{command} &
step=$!
trap '"${mpiprof[@]}" merge --so-far -- "$report"' URG
while kill -0 "$step" 2>/dev/null; do wait "$step"; done
wait "$step"
status=$?

# Ranks that Slurm has killed leave their last totals in shared memory, on this job's nodes.
if ((status != 0)); then "${mpiprof[@]}" merge --salvage-only -- "$report"; fi
exit "$status"
