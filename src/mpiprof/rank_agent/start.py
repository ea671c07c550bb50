"""Starts the agent: python -I -S start.py IMPORT_PATH RUN ENDPOINT SPOOL launcher|alone.

Those flags keep the job's Python settings out, and spare a parallel file system the search of
site-packages. So the launcher says where the agent's few imports are.
"""

import os
import sys

if __name__ == "__main__":
    import_path, run, endpoint, spool, started_by = sys.argv[1:]
    sys.path += import_path.split(os.pathsep)

    from mpiprof.rank_agent.agent import serve

    serve(run, endpoint, spool, alone=started_by == "alone")
    os._exit(0)  # The keeper, and so the job, is waiting.
