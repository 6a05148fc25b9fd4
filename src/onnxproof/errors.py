"""Errors that are the user's to fix."""


class InputError(Exception):
    """A file or an option cannot be used. The message is one line that names it and the cause (exit code 2)."""
