"""The errors that a user can mend."""


class UsageError(Exception):
    """Bad input. The message is one sentence that names the cause and the fix."""
