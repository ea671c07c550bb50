"""The aggregator: -m mpiprof.aggregator RUN JOURNAL SOCKET TCP_FILE announce|quiet HANG_NS.

It ends with its input, and writes one byte to its output once every rank has finished.
"""

import os
import resource
import sys

from mpiprof.aggregator.listener import listen
from mpiprof.aggregator.receiver import receive
from mpiprof.aggregator.roll_call import RollCall
from mpiprof.protocol.keys import AGGREGATOR_VARIABLE, Keys

if __name__ == "__main__":
    run, journal, socket_path, tcp_file, voice, hang_timeout_ns = sys.argv[1:]
    # Each agent takes a descriptor, and those beyond the limit have to spool.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    keys = os.environ.get(AGGREGATOR_VARIABLE)
    tcp = (int(tcp_file), Keys.from_text(keys)) if keys else None
    roll_call = RollCall(
        announces=voice == "announce",
        on_complete=lambda: os.write(1, b"!"),
        incoming=os.path.dirname(journal),
        hang_timeout_ns=int(hang_timeout_ns),
    )
    try:
        receive(run, listen(socket_path, tcp), journal, roll_call, lifeline=sys.stdin.fileno())
    except OSError:
        os._exit(1)  # The agents spool, and the merge counts what they cannot.
    if roll_call.hang_watch:
        roll_call.hang_watch.stop()
    os._exit(0)
