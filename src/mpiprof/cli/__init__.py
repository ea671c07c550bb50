"""The commands: one short module each, with no logic."""
