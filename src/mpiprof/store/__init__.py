"""The report directory: its manifest, its tables, and opening it."""
