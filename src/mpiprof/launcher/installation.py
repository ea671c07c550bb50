"""Where the parts of mpiprof that each rank needs are installed."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from mpiprof.errors import UsageError

_AGENT_IMPORTS = ("mpiprof", "zmq", "msgpack", "zstandard")
_GPU_CHOOSER_IMPORTS = ("cuda.bindings", "cuda.pathfinder")
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDATOOLKIT_HOME")
_IN_TOOLKIT = ("lib64", "lib", "extras/CUPTI/lib64")
_IN_SITE_PACKAGES = ("nvidia/cu13/lib", "nvidia/cuda_cupti/lib")


@dataclass(frozen=True)
class Installation:
    keeper: Path
    library: Path
    python: Path
    agent_script: Path
    agent_import_path: list[Path]
    cupti_folders: list[Path]  # The driver's version, which only a rank knows, picks among them.

    def helper(self, name: str) -> list[str]:
        """Give the command for one of those in rank_agent/start.py."""
        import_path = "\t".join(map(str, self.agent_import_path))  # A path may hold a colon.
        return [str(self.python), "-IS", str(self.agent_script), import_path, name]


def find_installation(*, binds_gpus: bool = False) -> Installation:
    # An editable install keeps the built files apart from the source.
    folders = (Path(folder) / "_native" for folder in sys.modules["mpiprof"].__path__)
    native = next((folder for folder in folders if (folder / "mpiprof-keeper").exists()), None)
    if native is None:
        raise UsageError(
            "This mpiprof has no native library, so it can only read reports: "
            "to profile, install it on Linux with a C++ compiler."
        )
    if not str(native).isprintable():
        raise UsageError(
            f"mpiprof is installed under {native}, and launchers cannot pass on the control "
            "characters in that path: install it elsewhere."
        )
    imports = _AGENT_IMPORTS + (_GPU_CHOOSER_IMPORTS if binds_gpus else ())
    packages = {name: _package_folder(name) for name in imports}
    roots = (folder.parents[name.count(".")] for name, folder in packages.items())
    return Installation(
        keeper=native / "mpiprof-keeper",
        library=native / "libmpiprof.so",
        python=Path(sys.executable),
        agent_script=packages["mpiprof"] / "rank_agent" / "start.py",
        agent_import_path=list(dict.fromkeys(roots)),
        cupti_folders=cupti_folders(),
    )


def _package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise UsageError(f"The Python package {name} is missing: install mpiprof again.")
    return Path(spec.origin).parent


def cupti_folders() -> list[Path]:
    toolkits = [Path(os.environ[name]) for name in _TOOLKIT_VARIABLES if os.environ.get(name)]
    if hpc_sdk := os.environ.get("NVHPC_ROOT"):  # It holds a toolkit for each CUDA version.
        toolkits += sorted(Path(hpc_sdk, "cuda").glob("[0-9]*"), reverse=True)
    if nvcc := shutil.which("nvcc"):
        toolkits.append(Path(nvcc).resolve().parent.parent)
    toolkits.append(Path("/usr/local/cuda"))
    folders = [toolkit / part for toolkit in toolkits for part in _IN_TOOLKIT]
    folders += [Path(entry) / part for entry in sys.path for part in _IN_SITE_PACKAGES]
    with_cupti = (folder.resolve() for folder in folders if any(folder.glob("libcupti.so.*")))
    return list(dict.fromkeys(with_cupti))
