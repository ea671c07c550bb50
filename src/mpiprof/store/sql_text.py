"""Users' text as SQL text."""


def quoted(text: str) -> str:
    """For the places where SQL takes no parameter."""
    return "'" + text.replace("'", "''") + "'"
