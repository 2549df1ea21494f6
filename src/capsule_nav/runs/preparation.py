"""What comes before a scan, whether the command line or the Python API asks for it."""

import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.loading import LoadedStomach, load_registered_stomach, load_stomach
from capsule_nav.errors import InputError
from capsule_nav.planning.forecast import forecast_notes
from capsule_nav.planning.frame_lock import frame_stride
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.rig import Rig


def stomach_to_scan(
    path: Path | None,
    rig: Rig,
    seed: int = 0,
    *,
    label: str | None = None,
    units: str | None = None,
    volume: float | None = None,
    lay_flat: bool = True,
    actual: Path | None = None,
) -> LoadedStomach:
    """Generated from the seed if there is no file, and placed as registered if the rig says so. `volume` is in m³."""
    if path is None:
        if label is not None or units is not None or volume is not None or not lay_flat or actual:
            raise InputError("--label, --units, --volume, --no-lay-flat and --actual need a stomach's file")
        if rig.bench.registration:
            raise InputError("the rig names a bench.registration; give the stomach's file that it was made for")
        stomach = generate_stomach(seed, rig)
        return LoadedStomach(stomach, f"Generated a stomach of {stomach.volume * 1e6:.0f} mL from seed {seed}")
    if rig.bench.registration is None:
        return load_stomach(path, rig, label=label, units=units, volume=volume, lay_flat=lay_flat, actual=actual)
    if volume or not lay_flat:
        raise InputError("a registered stomach lies as it was registered; leave out --volume and --no-lay-flat")
    return load_registered_stomach(path, rig, label=label, units=units, actual=actual)


def plan_notes(job: ScanJob) -> list[str]:
    """Sentences for the operator, on what this scan will not be able to do."""
    notes = forecast_notes(job.forecast)
    if job.backend != "twin" and not job.options.perception and frame_stride(job.scene) > 1:
        notes.append("Without perception the frames' times are not known, so a slow camera sees less than is reported.")
    return notes


def prepare(
    job: ScanJob, out: Path, overwrite: bool, tell: Callable[[str], object], extra: folder.Summary | None = None
) -> None:
    """Checks the job, tells its notes, and only then makes the run folder, with `extra` entries in `run.json`."""
    job.check()
    notes = plan_notes(job)
    for note in notes:
        tell(note)
    ours = {"release": version("capsule_nav"), "forecast": job.forecast, "notes": notes}
    folder.create(out, job, overwrite, extra=ours | (extra or {}))
    for earlier in out.glob(f"{folder.ATTEMPT}[0-9]*/{folder.SUMMARY}"):  # of the run that is overwritten
        shutil.rmtree(earlier.parent)
