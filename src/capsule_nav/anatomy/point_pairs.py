"""Places that are known both in a stomach's file and on the bench, and the rigid motion between the two."""

import csv
import math
from pathlib import Path

import numpy as np
from scipy.linalg import svdvals
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from trimesh.remesh import subdivide_to_size

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.errors import InputError
from capsule_nav.settings.files import read_text
from capsule_nav.settings.registration import MAX_RESIDUAL
from capsule_nav.signals import Placement
from capsule_nav.vectors import Array

COLUMNS = ("model_x", "model_y", "model_z", "bench_x", "bench_y", "bench_z")
MIN_POINTS = 4
MIN_WIDTH, MIN_THICKNESS = 0.01, 0.003  # the points' spread, as RMS, from their best line and their best plane
SIZE_TOLERANCE = 0.1
WALL_REACH, FIDUCIAL_REACH = 0.012, 0.15
WALL_SPACING = 0.004


def read_point_pairs(path: Path) -> tuple[Array, Array]:
    """The model's points and the bench's, in the units that the file has them in."""
    lines = read_text(path, errors="replace").splitlines()
    # Spreadsheets may put a title above the names.
    top = next((index for index, line in enumerate(lines) if COLUMNS[0] in line.lower()), 0)
    delimiter = max(",;\t", key="".join(lines[top : top + 1]).count)
    try:
        table = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True)
        rows = [(number, row) for number, row in enumerate(table, top + 1) if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from error
    names = [name.strip().lower() for name in rows[0][1]] if rows else []
    if any(names.count(column) != 1 for column in COLUMNS):
        raise InputError(f"{path}: one line must name the columns {','.join(COLUMNS)}")
    points = []
    for number, row in rows[1:]:
        if len(row) != len(names):
            raise InputError(f"{path}: line {number} has {len(row)} values for {len(names)} columns")
        points.append([_number(row[names.index(column)], f"{path}: line {number}: {column}") for column in COLUMNS])
    pairs = np.reshape(points, (-1, 6))
    return pairs[:, :3], pairs[:, 3:]


def _number(text: str, where: str) -> float:
    """A comma is a decimal one. Were it meant to part thousands, the points would fit no rigid motion."""
    try:
        if math.isfinite(value := float(text.replace(",", ".").replace("−", "-"))) and abs(value) < 1e9:
            return value
    except ValueError:
        pass
    raise InputError(f"{where} must be a number such as -12.5, not {text!r}")


def fit_rigid(model: Array, bench: Array) -> tuple[Placement, Array]:
    """The rotation and shift from model to bench, in metres, and each point's residual. It never scales or mirrors."""
    if (count := len(np.unique(model, axis=0))) < MIN_POINTS:
        raise InputError(f"at least {MIN_POINTS} different points are needed, not {count}")
    spreads, bench_spreads = (svdvals(p - p.mean(axis=0)) / math.sqrt(len(p)) for p in (model, bench))
    if abs((ratio := math.hypot(*bench_spreads) / math.hypot(*spreads)) - 1) > SIZE_TOLERANCE:
        raise InputError(
            f"the bench points lie {ratio:.3g} times as far apart as the model's, and a stomach is never scaled; "
            "check --bench-units and --units"
        )
    if spreads[1] < MIN_WIDTH:
        raise InputError("the points lie nearly on one line, which leaves the turn about it open; spread them out")
    if spreads[2] < MIN_THICKNESS:
        raise InputError("the points lie nearly in one plane, which hides a mirror image; add one at another height")
    placement, residuals = _fitted(model, bench)
    if _fitted(model * (-1, 1, 1), bench)[1].max() < residuals.max():
        raise InputError("the bench points fit the model's mirror image better; check each axis's sign and their order")
    if residuals.max() > MAX_RESIDUAL:
        raise InputError(
            f"point {residuals.argmax() + 1} is {residuals.max() * 1e3:.1f} mm from where the fit puts it, and at most "
            f"{MAX_RESIDUAL * 1e3:.0f} mm is accepted; measure it again"
        )
    return placement, residuals


def _fitted(model: Array, bench: Array) -> tuple[Placement, Array]:
    rotation = Rotation.align_vectors(bench - bench.mean(axis=0), model - model.mean(axis=0))[0].as_matrix()
    placement = Placement(rotation, 1.0, bench.mean(axis=0) - rotation @ model.mean(axis=0))
    return placement, np.linalg.norm(placement.apply(model) - bench, axis=1)


def check_on_stomach(stomach: Stomach, model: Array, fiducials: bool) -> None:
    """Points in other coordinates than the file's would fit the bench just as well, and misplace the stomach."""
    wall = KDTree(subdivide_to_size(stomach.vertices, stomach.faces, WALL_SPACING)[0])
    distances, turned = wall.query(model)[0], wall.query(model * (-1, -1, 1))[0]
    if distances.max() > (reach := FIDUCIAL_REACH if fiducials else WALL_REACH):
        advice = "give them in the stomach file's coordinates and units" + ("" if fiducials else ", or add --fiducials")
        if turned.max() <= reach:
            advice = "they fit with x and y negated, so one of the two is in RAS and the other in LPS"
        raise InputError(
            f"model point {distances.argmax() + 1} lies {distances.max() * 1e3:.0f} mm from the wall; {advice}"
        )
