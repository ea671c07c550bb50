"""The forms in which a report is shown. They format, and compute nothing."""
