"""Starts a rank's helpers: python -IS start.py IMPORT_PATH agent|choose-gpu ARGUMENTS.

Those flags keep the job's Python settings out, and spare a parallel file system the search of
site-packages. So the launcher says where the few imports are.
"""

import os
import sys

if __name__ == "__main__":
    import_path, helper, *arguments = sys.argv[1:]
    sys.path += import_path.split(os.pathsep)

    if helper == "agent":
        from mpiprof.rank_agent.agent import serve
        from mpiprof.rank_agent.settings import AgentSettings

        serve(AgentSettings.from_arguments(arguments))
    else:
        from mpiprof.rank_agent.gpu_binding import bind

        bind(*arguments)
    os._exit(0)  # The keeper, and so the job, is waiting.
