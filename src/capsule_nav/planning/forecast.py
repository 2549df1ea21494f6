"""What a scan will not be able to do, known before it starts: wall out of reach, and wall that is poorly located."""

from typing import Any

import numpy as np

from capsule_nav.anatomy.stomach import REGIONS
from capsule_nav.localization.precision import PrecisionForecast
from capsule_nav.magnetics.keep_out import flown_rig
from capsule_nav.planning.reach import causes, out_of_reach
from capsule_nav.planning.scene import Scene
from capsule_nav.vectors import Array

WORTH_TELLING = 0.001  # of the wall
CAUSES = {
    "tether": "beyond the tether",
    "magnet": "where the magnet cannot hold the capsule",
    "narrow": "too narrow for the capsule, or behind such a place",
}

Forecast = dict[str, Any]  # as run.json holds it


def forecast(scene: Scene) -> Forecast:
    rig, everything = scene.rig, np.ones(len(scene.points.positions), bool)
    precision, lowest_epm = PrecisionForecast(rig), scene.stomach.top + flown_rig(rig, scene.profile).epm.clearance
    sigmas = []

    def well_located(pose: Array) -> bool:
        sigmas.append(precision.hovering(pose, lowest_epm))
        return sigmas[-1] <= rig.camera.pose_tolerance

    doubtful = out_of_reach(scene, everything, usable=well_located)
    all_located = max(sigmas, default=0.0) <= rig.camera.pose_tolerance
    unreachable = doubtful if all_located else out_of_reach(scene, doubtful)
    regions = scene.stomach.face_regions[scene.points.faces]

    def shares(points: Array) -> dict[str, Any]:
        by_region = {name: float(points[regions == index].mean()) for index, name in enumerate(REGIONS)}
        return {"share": float(points.mean()), "by_region": by_region}

    by_cause = {name: float(points.mean()) for name, points in causes(scene, unreachable).items()}
    return {
        "out_of_reach": shares(unreachable) | {"by_cause": by_cause},
        "poorly_located": shares(doubtful & ~unreachable),
        "view_sigma": float(np.median(sigmas)) if sigmas else None,
    }


def forecast_notes(expected: Forecast) -> list[str]:
    """Sentences for the operator; none if the whole wall can be seen from well-located poses."""
    unreachable, doubtful, notes = expected["out_of_reach"], expected["poorly_located"], []
    if unreachable["share"] >= WORTH_TELLING:
        why = _listed({CAUSES[name]: share for name, share in unreachable["by_cause"].items()}, "; ")
        notes.append(f"{_where(unreachable)} is out of the camera's reach on this rig and profile: {why}.")
    if doubtful["share"] >= WORTH_TELLING:
        notes.append(
            f"{_where(doubtful)} can be seen only from where the array locates the capsule worse than "
            "camera.pose_tolerance. Bring the array nearer, or under that part."
        )
    return notes


def _where(shares: dict[str, Any]) -> str:
    regions = _listed({f"of the {name}": share for name, share in shares["by_region"].items()}, ", ")
    return f"Forecast: about {100 * shares['share']:.1f} % of the wall ({regions})"


def _listed(shares: dict[str, float], separator: str) -> str:
    largest_first = sorted(shares.items(), key=lambda item: -item[1])
    return separator.join(f"{100 * share:.1f} % {words}" for words, share in largest_first if share > 0)
