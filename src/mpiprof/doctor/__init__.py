"""Finding what would spoil a run, before it is queued and without running the program."""
