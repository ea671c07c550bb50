"""Receive chunks into the journal, and merge journals and spools into tables."""
