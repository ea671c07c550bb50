"""The keys that let this run's agents, and nobody else, reach its aggregator over TCP."""

from typing import NamedTuple

# Open MPI passes on the variables with this prefix even over ssh, and other launchers pass on
# all. `-x NAME` would clash with a site's mca_base_env_list.
AGENT_VARIABLE = "OMPI_MPIPROF_KEYS"
AGGREGATOR_VARIABLE = "MPIPROF_AGGREGATOR_KEYS"

_KEY_BYTES = 32


class Keys(NamedTuple):
    """One side's CURVE keys, and the public key of the other."""

    secret: bytes
    public: bytes
    peer: bytes

    def as_text(self) -> str:
        return b"".join(self).hex()

    @classmethod
    def from_text(cls, text: str) -> "Keys":
        joined = bytes.fromhex(text)
        return cls(*(joined[at : at + _KEY_BYTES] for at in range(0, 3 * _KEY_BYTES, _KEY_BYTES)))


def make_keys() -> tuple[Keys, Keys]:
    """Give the agents' and the aggregator's."""
    import zmq.utils.z85

    agent_public, agent_secret, public, secret = map(
        zmq.utils.z85.decode, (*zmq.curve_keypair(), *zmq.curve_keypair())
    )
    return Keys(agent_secret, agent_public, public), Keys(secret, public, agent_public)
