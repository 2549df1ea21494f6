"""`capsule-nav register`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from capsule_nav.cli.options import LabelOption, RigOption, check_writable
from capsule_nav.errors import InputError


def register(
    stomach: Annotated[Path, typer.Argument(help="A mesh or a label map, of the size that it has on the bench.")],
    points: Annotated[Path, typer.Argument(help="CSV: model_x,model_y,model_z,bench_x,bench_y,bench_z.")],
    out: Annotated[Path, typer.Option(help="The registration file (YAML) to write.")],
    rig: RigOption = None,
    label: LabelOption = None,
    units: Annotated[
        str | None, typer.Option(help="Of the stomach and the model points: mm, cm, m or in. Default: from its size.")
    ] = None,
    bench_units: Annotated[Literal["mm", "m"], typer.Option(help="Of the bench points; a pendant shows mm.")] = "mm",
    fiducials: Annotated[
        bool, typer.Option("--fiducials", help="The points are marks near the stomach, not on it.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
) -> None:
    """Place a stomach on the bench, from points that are known in its file and in the arm's `base` frame."""
    from scipy.spatial.transform import Rotation

    from capsule_nav.anatomy.loading import UNITS, file_digest, read_stomach
    from capsule_nav.anatomy.placement import registered_placement
    from capsule_nav.anatomy.point_pairs import check_on_stomach, fit_rigid, read_point_pairs
    from capsule_nav.settings.files import validated
    from capsule_nav.settings.registration import BenchRegistration, write_registration
    from capsule_nav.settings.rig import load_rig

    settings = load_rig(rig)
    if out.resolve() in (stomach.resolve(), points.resolve(), rig and rig.resolve(), settings.array.calibration):
        raise InputError(f"{out}: is one of the inputs; name another file for the registration")
    check_writable(out, force)
    model, bench = read_point_pairs(points)
    read = read_stomach(stomach, settings, label, units, 0.0)
    model, bench = model * UNITS[read.units], bench * UNITS[bench_units]
    placement, residuals = fit_rigid(model, bench)
    check_on_stomach(read.stomach, model, fiducials)
    values = {
        "format_version": 1,
        "stomach_sha256": file_digest(stomach),
        "label": label,
        "units": read.units,
        "rotation": Rotation.from_matrix(placement.rotation).as_rotvec().tolist(),
        "shift": placement.shift.tolist(),
        "residual": float(residuals.max()),
    }
    registration = validated(BenchRegistration, values, points)
    loaded = read.at(registered_placement(read.stomach, registration, settings))
    write_registration(registration, out)

    spans = (
        f"{axis} {low * 1e3:.0f} to {high * 1e3:.0f}"
        for axis, low, high in zip("xyz", *loaded.stomach.mesh.bounds, strict=True)
    )
    print(loaded.summary)
    print(f"Points    {', '.join(f'{residual * 1e3:.1f}' for residual in residuals)} mm from the fit")
    print(f"Residual  {registration.residual * 1e3:.1f} mm, which is added to the keep-out")
    print(f"Stomach   {', '.join(spans)} mm; check its top with a ruler")
    print(f"Wrote {out}. Name it under bench.registration in your rig file.")
