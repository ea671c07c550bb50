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
        from mpiprof.protocol.layout import DIRECTORY_VARIABLE
        from mpiprof.rank_agent.settings import AgentSettings
        from mpiprof.rank_agent.watcher import Watcher

        settings = AgentSettings.from_arguments(arguments)
        directory = os.environ[DIRECTORY_VARIABLE]
        watcher = Watcher(directory, traces_gpu=settings.traces_gpu)
        # Ahead of the slower imports, during which a child could come and go.
        watcher.start()

        from mpiprof.rank_agent.agent import serve

        serve(settings, directory, watcher)
    else:
        from mpiprof.rank_agent.gpu_binding import bind

        bind(*arguments)
    os._exit(0)  # The keeper, and so the job, is waiting.
