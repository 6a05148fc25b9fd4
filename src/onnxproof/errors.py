"""Errors that are the user's to fix, and the wording that their messages share."""

_LONGEST_NAME = 120  # Characters: a longer name would bury the rest of a message.


class InputError(Exception):
    """A file or an option cannot be used. The message is one line that names it and the cause (exit code 2)."""


def quote(name: str) -> str:
    """A name from a model, safe to print on one line."""
    return repr(name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...")


def printable(text: object) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cause(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]
