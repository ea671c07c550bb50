"""A profiler for MPI programs on GPUs: one run, one report for all ranks."""
