"""`capsule-nav calibrate`."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from capsule_nav.cli.options import RigOption, check_writable
from capsule_nav.errors import InputError


def calibrate(
    sweep: Annotated[Path, typer.Argument(help="The sweep (.npz): read, or first recorded with --backend.")],
    out: Annotated[Path, typer.Option(help="The calibration file (YAML) to write.")],
    rig: RigOption = None,
    backend: Annotated[
        Literal["hardware", "emulated"] | None, typer.Option(help="First record SWEEP, by moving this bench's arm.")
    ] = None,
    keep_out: Annotated[
        float | None, typer.Option(help="With --backend: z in `base`, in m, of the highest thing over the array.")
    ] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="First write SWEEP, from an uncalibrated twin.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Picks the twin's errors.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Calibrate the magnetometers, the EPM and the capsule's moment from a sweep of the arm."""
    import numpy as np

    from capsule_nav.localization.sweep import Sweep, read_sweep, write_sweep
    from capsule_nav.localization.sweep_fit import fit_sweep
    from capsule_nav.magnetics.calibration import nominal_calibration, save_calibration
    from capsule_nav.settings.rig import load_rig
    from capsule_nav.sim.calibration_sweep import simulated_sweep, uncalibrated

    settings = load_rig(rig)
    if out.resolve() in (sweep.resolve(), rig and rig.resolve()):
        raise InputError(f"{out}: is one of the inputs; name another file for the calibration")
    if (backend is None) != (keep_out is None) or (backend and simulate):
        raise InputError(
            "--backend needs --keep-out, the measured height of what stands on the array, and no --simulate"
        )
    check_writable(out, force)
    if simulate or backend:
        check_writable(sweep, force)
    if not simulate:
        settings = settings.changed({"array": {"calibration": None}})  # the file may be the one that is to be made
    if keep_out is not None:
        from capsule_nav.runs.calibration import record_emulated_sweep, record_sweep

        if backend == "hardware":
            write_sweep(record_sweep(settings, keep_out, _confirm, _confirm), sweep)
        else:
            write_sweep(record_emulated_sweep(settings, keep_out, seed), sweep)
    elif simulate:
        rng = np.random.default_rng(seed)
        write_sweep(Sweep.of(*simulated_sweep(settings, rng, *uncalibrated(settings, rng))), sweep)
    result = fit_sweep(settings, read_sweep(sweep, settings.array.count))
    found, nominal = result.calibration, nominal_calibration(settings)
    save_calibration(found, out)

    turn = math.acos(min(1.0, (np.trace(found.rotation @ nominal.rotation.T) - 1.0) / 2.0))
    shift = np.linalg.norm(found.array_position - nominal.array_position)
    offset, gain = np.abs(found.offsets - nominal.offsets).max(), np.abs(found.gains - 1.0).max()
    mount = np.linalg.norm(found.epm_position - nominal.epm_position)
    print(f"Array     {shift * 1e3:.1f} mm and {math.degrees(turn):.2f}° from the settings")
    print(f"Clock     {found.clock_offset * 1e3:+.2f} ms from the arm's")
    print(f"Sensors   offsets up to {offset * 1e6:.0f} µT, gain errors up to {gain:.1%}")
    print(f"EPM       {np.linalg.norm(found.epm_moment):.2f} A·m², {mount * 1e3:.1f} mm from the settings")
    print(f"Capsule   {found.capsule_moment:.4f} A·m²")
    print(f"Residual  {result.residual * 1e6:.2f} µT")
    if result.dead_sensors:
        print(f"Dead      sensors {', '.join(map(str, result.dead_sensors))}; calibrate again once they work")
    print(f"Wrote {out}. Name it under array.calibration in your rig file.")


def _confirm(question: str) -> None:
    try:
        typer.confirm(question, abort=True)
    except typer.Abort as error:
        raise InputError("not confirmed; nothing was written") from error
