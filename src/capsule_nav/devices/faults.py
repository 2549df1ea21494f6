"""What goes wrong with a device."""

from capsule_nav.errors import InputError


class DeviceFault(InputError):
    """`name` is short and kebab-case; `advice` is one line that says what happened and what to do."""

    def __init__(self, name: str, advice: str) -> None:
        super().__init__(name, advice)
        self.name, self.advice = name, advice

    def __str__(self) -> str:
        return f"{self.name}: {self.advice}"
