"""The aggregator: python -m mpiprof.aggregator RUN ENDPOINT JOURNAL. It ends with its input."""

import os
import sys

from mpiprof.aggregator.receiver import receive

if __name__ == "__main__":
    run, endpoint, journal = sys.argv[1:]
    receive(run, endpoint, journal, lifeline=sys.stdin.fileno())
    os._exit(0)
