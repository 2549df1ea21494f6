"""`capsule-nav doctor`."""

from contextlib import ExitStack
from enum import StrEnum
from typing import Annotated

import typer

from capsule_nav.cli.options import RigOption
from capsule_nav.errors import InputError


class Backend(StrEnum):
    HARDWARE = "hardware"
    EMULATED = "emulated"


def doctor(
    rig: RigOption = None,
    backend: Backend = Backend.HARDWARE,
    seconds: Annotated[float, typer.Option(help="How long to listen to the devices, from 1 to 60.")] = 3.0,
) -> None:
    """Check the arm, the array, the camera, the latency and the calibration. Never moves the arm."""
    from capsule_nav.anatomy.generator import generate_stomach
    from capsule_nav.devices.checkup import observe
    from capsule_nav.devices.emulation.process import emulated_bench
    from capsule_nav.devices.findings import Finding, findings
    from capsule_nav.safety.readiness import check_hardware_rig
    from capsule_nav.settings.rig import load_rig

    if not 1 <= seconds <= 60:
        raise InputError(f"--seconds must be from 1 to 60, not {seconds:g}")
    settings, found = load_rig(rig), []
    with ExitStack() as stack:
        if backend == Backend.EMULATED:
            settings = stack.enter_context(emulated_bench(settings, generate_stomach(0, settings))).rig
        else:
            try:
                check_hardware_rig(rig)
            except InputError as error:
                found.append(Finding("FIX", "settings", str(error)))
        seen = observe(settings, seconds)
    found += findings(settings, seen)
    for finding in found:
        print(f"{finding.verdict:<5} {finding.part:<12} {finding.text}")
    problems = sum(finding.verdict == "FIX" for finding in found)
    print(f"{problems} to fix" if problems else "Nothing to fix")
    raise typer.Exit(int(problems > 0))
