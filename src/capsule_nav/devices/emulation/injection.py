"""Faults that the emulators can be told to have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from capsule_nav.errors import InputError

FAULT_NAMES = ("serial-loss", "serial-noise", "camera-loss", "capsule-lost", "arm-freeze", "protective-stop")


@dataclass(frozen=True, order=True)
class Injection:
    at: float
    name: str


def parse_injection(text: str, names: Sequence[str] = FAULT_NAMES) -> Injection:
    """From NAME@SECONDS."""
    name, _, seconds = text.partition("@")
    if name not in names:
        raise InputError(f"--fault {text}: unknown fault; choose from {', '.join(names)}")
    try:
        at = float(seconds)
    except ValueError:
        at = math.nan
    if not 0 <= at < math.inf:
        raise InputError(f"--fault {text}: give the time in seconds, as in {name}@12.5")
    return Injection(at, name)
