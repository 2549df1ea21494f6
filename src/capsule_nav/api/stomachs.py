"""A rig, and a stomach that lies on its bench."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.runs.preparation import stomach_to_scan
from capsule_nav.settings import rig as rig_files
from capsule_nav.settings.rig import Rig

FileName = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class PlacedStomach:
    """A stomach, with the rig that it was placed on."""

    rig: Rig
    shape: Stomach  # in metres, in the base frame
    summary: str  # what was read, and what was done to it
    actual: Stomach | None = None  # what the twin simulates instead


def load_rig(path: FileName | None = None) -> Rig:
    """The default rig, with the settings of a file laid over it."""
    return rig_files.load_rig(_path(path))


def load_stomach(
    path: FileName,
    rig: Rig | None = None,
    *,
    label: str | int | None = None,
    units: str | None = None,
    volume: float | None = None,
    lay_flat: bool = True,
    actual: FileName | None = None,
) -> PlacedStomach:
    """Reads, cleans and places a mesh or a label map. The options are the command's, but `volume` is in m³."""
    rig, label = rig or load_rig(), None if label is None else str(label)
    loaded = stomach_to_scan(
        Path(path), rig, label=label, units=units, volume=volume, lay_flat=lay_flat, actual=_path(actual)
    )
    return PlacedStomach(rig, loaded.stomach, loaded.summary, loaded.actual)


def generate_stomach(seed: int = 0, rig: Rig | None = None) -> PlacedStomach:
    """The stomach that `capsule-nav scan --seed` scans when it is given no file."""
    rig = rig or load_rig()
    loaded = stomach_to_scan(None, rig, seed)
    return PlacedStomach(rig, loaded.stomach, loaded.summary)


def _path(name: FileName | None) -> Path | None:
    return None if name is None else Path(name)
