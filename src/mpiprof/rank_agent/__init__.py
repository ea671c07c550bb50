"""The process beside each rank that sends on what the application writes to shared memory.

It starts once a rank and runs on the rank's own cores, so it imports little and does no work for
each event. It never calls MPI.
"""
