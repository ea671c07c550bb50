"""Find the launcher, build its command line, and see the job through."""
