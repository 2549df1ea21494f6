"""Errors that users are meant to read."""


class InputError(Exception):
    """Input that is refused. The message is one line that names the cause; commands exit with status 2."""
