"""Errors that users are meant to read."""


class InputError(Exception):
    """Input that is refused. The message is one line that names the cause; commands exit with status 2."""


class PlugInError(InputError):
    """A user's planner, controller or policy failed, or gave what cannot be flown. Its scan ends with `fault`."""

    def __init__(self, role: str, cause: str) -> None:
        super().__init__(role, cause)
        self.fault = f"{role}-invalid"

    def __str__(self) -> str:
        return "the {} {}".format(*self.args)
