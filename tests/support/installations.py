"""A second installation of mpiprof, to be put in odd places or given other files."""

import shutil
import sys
from pathlib import Path

import mpiprof
from mpiprof.launcher.installation import find_installation

# An editable install would otherwise win over the path.
_START = """import sys; sys.path.insert(0, sys.argv.pop(1))
sys.meta_path[:] = [finder for finder in sys.meta_path if "ScikitBuild" not in repr(finder)]
from mpiprof.cli.app import main; main()"""


def installed_at(folder, native_files=()):
    """Give the command of a copy of the package in that folder."""
    package = shutil.copytree(Path(mpiprof.__file__).parent, folder / "mpiprof")
    shutil.copytree(find_installation().keeper.parent, package / "_native", dirs_exist_ok=True)
    for file in native_files:
        shutil.copy(file, package / "_native")
    return (sys.executable, "-c", _START, folder)
