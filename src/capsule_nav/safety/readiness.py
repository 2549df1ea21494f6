"""What a scan on hardware must be told, since no default can stand in for it."""

from pathlib import Path

from capsule_nav.errors import InputError
from capsule_nav.settings.files import read_yaml

# The capsule's moment is measured by the calibration.
REQUIRED = (
    "array.calibration",
    "bench.registration",
    "medium",
    "capsule.mass",
    "capsule.volume",
    "capsule.diameter",
    "capsule.length",
)


def check_hardware_rig(path: Path | None, medium_given: bool = False) -> None:
    """Raises InputError unless the user's own rig file gives all that is required."""
    given = read_yaml(path) if path else {}
    names = {name for name, value in given.items() if value is not None} | ({"medium"} if medium_given else set())
    for section, values in given.items():
        if isinstance(values, dict):
            names |= {f"{section}.{name}" for name, value in values.items() if value is not None}
    if missing := [name for name in REQUIRED if name not in names]:
        where = f"{path} must also give" if path else "give --rig with a file that has"
        raise InputError(f"a scan on hardware assumes nothing: {where} {', '.join(missing)}; see docs/bring_up.md")
