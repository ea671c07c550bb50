#!/bin/bash
%%{requests}

# mpiprof stays outside the image and mounts its library there. It takes the script's place, so
# Slurm's notice of the time limit reaches it alone.
exec %%{mpiprof} run --report-signal URG \
    -o %%{report} %%{options} \
    -- apptainer exec --nv %%{image} %%{command}
