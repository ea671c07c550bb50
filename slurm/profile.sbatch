#!/bin/bash
%%{requests}

# mpiprof takes the script's place, so Slurm's notice of the time limit reaches it alone. It then
# writes the report so far, and the job goes on.
exec %%{mpiprof} run --report-signal URG \
    -o %%{report} %%{options} \
    -- %%{command}
