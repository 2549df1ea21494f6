"""From a user's mesh or CT label map to a stomach on the bench."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, KDTree, QhullError

from capsule_nav.anatomy.mesh_files import MESH_SUFFIXES, read_mesh
from capsule_nav.anatomy.mesh_repair import closed_wall, main_surface
from capsule_nav.anatomy.placement import placed, registered_placement, simulated_placement
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.settings.registration import read_registration
from capsule_nav.settings.rig import Capsule, Rig
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array

LABEL_SUFFIXES = (".nii", ".nii.gz", ".nrrd")
UNITS = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
DISTENDED_VOLUME = 1e-3
_POSSIBLE_VOLUMES = (30e-6, 5e-3)
_USUAL_HULLS = (150e-6, 6e-3)  # volumes of the convex hull, from which units are inferred
_SAME_PLACE = 0.1


@dataclass(frozen=True)
class LoadedStomach:
    stomach: Stomach
    summary: str  # one line: what was read and what was done to it, with no text from the file
    actual: Stomach | None = None
    from_file: Placement | None = None  # takes a point of the file, in its own units, to the base frame


@dataclass(frozen=True)
class UnplacedStomach:
    stomach: Stomach  # in the file's own coordinates, in metres
    reading: str
    units: str
    scale: float  # by which it was distended

    def at(self, placement: Placement, actual: Stomach | None = None) -> LoadedStomach:
        stomach = placed(self.stomach, placement)
        size = _measures(stomach.volume, np.ptp(stomach.vertices, axis=0)[[1, 0, 2]])
        summary, to_metres = f"{self.reading}; on the bench {size}", Placement(scale=UNITS[self.units] * self.scale)
        return LoadedStomach(stomach, summary, actual and placed(actual, placement), placement.after(to_metres))


@dataclass(frozen=True)
class _Wall:
    """A closed surface in metres, and the volume that it is to have; 0 keeps its own."""

    mesh: trimesh.Trimesh
    reading: str
    volume: float
    units: str
    origin: Array = field(default_factory=lambda: np.zeros(3))  # of the mesh, in the file's coordinates


def load_stomach(
    path: Path,
    rig: Rig,
    *,
    label: str | None = None,
    units: str | None = None,
    volume: float | None = None,
    lay_flat: bool = True,
    actual: Path | None = None,
) -> LoadedStomach:
    """Reads, cleans and places a stomach.

    `volume` is the volume to bring it to, in m³. With 0 it is never distended. With None, a label map of less than
    a litre is distended to one, since stomachs lie collapsed in CT, and a mesh keeps its size.
    `actual` is a second file in the same coordinates, which is scaled and moved exactly as the first.
    """
    read = read_stomach(path, rig, label, units, volume)
    return read.at(simulated_placement(read.stomach, rig, lay_flat), _read_like(read, actual, rig, label, volume))


def load_registered_stomach(
    path: Path, rig: Rig, *, label: str | None = None, units: str | None = None, actual: Path | None = None
) -> LoadedStomach:
    """Reads and cleans a stomach, and puts it where `bench.registration` says. It is never distended."""
    if (source := rig.bench.registration) is None:
        raise InputError("the rig names no bench.registration; make one with `capsule-nav register`")
    registration = read_registration(source)
    if file_digest(path) != registration.stomach_sha256:
        raise InputError(f"{source}: made for another stomach file than {path}; register this one")
    for option, given, used in (("--label", label, registration.label), ("--units", units, registration.units)):
        if given not in (None, used):
            raise InputError(f"{source}: not made with {option} {given}; leave that out, or register again")
    read = read_stomach(path, rig, registration.label, registration.units, 0.0)
    placement = registered_placement(read.stomach, registration, rig)
    return read.at(placement, _read_like(read, actual, rig, registration.label, 0.0))


def _read_like(
    planned: UnplacedStomach, path: Path | None, rig: Rig, label: str | None, volume: float | None
) -> Stomach | None:
    if path is None:
        return None
    read = read_stomach(path, rig, label, planned.units, volume)
    stomach = read.stomach.moved(Placement(scale=planned.scale / read.scale))
    if (apart := math.dist(stomach.mesh.centroid, planned.stomach.mesh.centroid)) > _SAME_PLACE:
        raise InputError(f"{path}: lies {apart * 1e3:.0f} mm from the planned stomach, so not in the same coordinates")
    return stomach


def file_digest(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_stomach(path: Path, rig: Rig, label: str | None, units: str | None, volume: float | None) -> UnplacedStomach:
    """As `load_stomach`, but it stays where the file has it: a label map in LPS."""
    if units is not None and units not in UNITS:
        raise InputError(f"--units must be one of {', '.join(UNITS)}, not {units!r}")
    if volume:
        _check_volume(volume, "--volume asks for", "0 keeps the stomach's own")
    notes: list[str] = []
    try:
        wall = _read_wall(path, rig, label, units, volume, notes)
        scale = float(np.cbrt(wall.volume / wall.mesh.volume)) if wall.volume else 1.0
        if round(scale, 2) != 1:
            notes.append(f"scaled by {scale:.2f}")
        stomach = Stomach.from_mesh((wall.mesh.vertices + wall.origin) * scale, wall.mesh.faces)
        _check_room(stomach, rig.capsule)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except QhullError as error:
        raise InputError(f"{path}: the shape is flat and encloses nothing") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return UnplacedStomach(stomach, "; ".join([f"Read {wall.reading}", *notes]), wall.units, scale)


def _read_wall(
    path: Path, rig: Rig, label: str | None, units: str | None, volume: float | None, notes: list[str]
) -> _Wall:
    size = path.stat().st_size
    suffix = next((known for known in MESH_SUFFIXES + LABEL_SUFFIXES if path.name.lower().endswith(known)), None)
    if suffix is None or not path.is_file():
        raise InputError(f"not a mesh ({', '.join(MESH_SUFFIXES)}) or a label map ({', '.join(LABEL_SUFFIXES)})")
    if not size:
        raise InputError("the file is empty")
    if suffix in LABEL_SUFFIXES:
        return _wall_from_labels(path, suffix, rig.capsule, label, units or "mm", volume, notes)
    if label is not None:
        raise InputError("--label is for label maps, and this is a mesh")
    return _wall_from_mesh(path, units, volume or 0.0, notes)


def _wall_from_mesh(path: Path, units: str | None, volume: float, notes: list[str]) -> _Wall:
    surface = main_surface(*read_mesh(path), notes)
    hull = ConvexHull(surface.vertices).volume
    if units is None:
        readings = [name for name, unit in UNITS.items() if _USUAL_HULLS[0] <= hull * unit**3 <= _USUAL_HULLS[1]]
        if len(readings) != 1:
            fits = f"fits a stomach in {' and in '.join(readings)}" if readings else "fits a stomach in no usual unit"
            raise InputError(f"the mesh is {surface.extents.max():.4g} long, which {fits}; give --units")
        units = readings[0]
    elif not _POSSIBLE_VOLUMES[0] <= hull * UNITS[units] ** 3 <= 2 * _POSSIBLE_VOLUMES[1]:
        length = surface.extents.max() * UNITS[units] * 1e3
        raise InputError(f"in {units} the mesh is {length:.4g} mm long, which no stomach is; check --units")
    mesh = closed_wall(trimesh.Trimesh(surface.vertices * UNITS[units], surface.faces, process=False), notes)
    _check_volume(mesh.volume, "the mesh holds", "check --units")
    return _Wall(mesh, f"a mesh in {units}: {_measures(mesh.volume, _size(mesh.vertices))}", volume, units)


def _wall_from_labels(
    path: Path, suffix: str, capsule: Capsule, label: str | None, units: str, volume: float | None, notes: list[str]
) -> _Wall:
    # SimpleITK and scikit-image are slow to import, and a clean mesh needs neither.
    from capsule_nav.anatomy.label_choice import choose_segment
    from capsule_nav.anatomy.label_files import read_label_map
    from capsule_nav.anatomy.label_surface import Drawing, wall_of

    labels = read_label_map(path, suffix)
    axes = labels.axes * UNITS[units]
    voxel_volume = abs(np.linalg.det(axes))
    segment, choice = choose_segment(labels.segments, label, voxel_volume)
    _check_volume(segment.voxels * voxel_volume, f"label {segment.value} holds", "check --label and the voxel size")
    drawing = Drawing.from_mask(labels.mask(segment), axes, notes)
    if volume is None:
        volume = DISTENDED_VOLUME if drawing.volume < DISTENDED_VOLUME else 0.0
    reading = f"{choice} in {units}: {_measures(drawing.volume, _size(drawing.points))}"
    origin = labels.origin * UNITS[units] + drawing.wall_origin
    return _Wall(wall_of(drawing, capsule.radius, volume, notes), reading, volume, units, origin)


def _check_volume(volume: float, subject: str, advice: str) -> None:
    low, high = _POSSIBLE_VOLUMES
    if not low <= volume <= high:
        raise InputError(f"{subject} {volume * 1e6:.4g} mL, outside {low * 1e6:.0f} to {high * 1e6:.0f} mL; {advice}")


def _check_room(stomach: Stomach, capsule: Capsule) -> None:
    """Somewhere a ball as wide as the capsule is long has to fit against the wall."""
    mesh = stomach.mesh
    centres = (mesh.triangles_center - capsule.half_length * mesh.face_normals)[::20]
    distances = KDTree(mesh.vertices).query(centres, distance_upper_bound=capsule.half_length)[0]
    if distances.max() < 0.97 * capsule.half_length:
        raise InputError(
            f"the capsule has no room to turn: the lumen is nowhere {capsule.length * 1e3:.0f} mm wide; "
            "distend it with --volume"
        )


def _size(points: Array) -> Array:
    """Length, width and depth along the principal axes."""
    return np.sort(np.ptp(points @ np.linalg.eigh(np.cov(points.T))[1], axis=0))[::-1]


def _measures(volume: float, size: Array) -> str:
    return f"{volume * 1e6:.0f} mL, {' x '.join(f'{side * 1e3:.0f}' for side in size)} mm"
