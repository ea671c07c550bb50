"""The two families of MPI, each of which needs its own launcher."""

from enum import Enum


class MpiFamily(Enum):
    OPEN_MPI = "Open MPI"
    MPICH = "MPICH"

    @property
    def slurm_plugin(self) -> str:
        return "pmix" if self is MpiFamily.OPEN_MPI else "pmi2"

    @property
    def usual_libraries(self) -> list[str]:
        if self is MpiFamily.OPEN_MPI:
            return ["libmpi.so.40"]
        return ["libmpi.so.12", "libmpich.so.12"]
