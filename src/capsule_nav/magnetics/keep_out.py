"""How far above the stomach and the array the EPM stays."""

import numpy as np

from capsule_nav.magnetics.dipole import MU0_OVER_4PI
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.settings.registration import read_registration
from capsule_nav.settings.rig import Profile, Rig


def pull_clearance(rig: Rig) -> float:
    """The height over the stomach's top from which the EPM pulls at most `wall.max_pull`.

    That holds wherever the capsule is, even pressed into the ceiling, and however the two magnets are turned.
    """
    model = flight_model(rig)
    # The worst cases lie in one upright plane: the capsule's bearing from straight below the EPM, and its own lean.
    bearing, lean = np.radians(np.mgrid[0:46, -90:91])
    along = np.abs(np.cos(lean - bearing))
    # The largest eigenvalue of the gradient of the capsule's field gives the pull on an EPM that is turned worst.
    strength = 1.5 * model.coupling * (along + np.sqrt(5 * along**2 + 4))
    under_epm = (strength / rig.wall.max_pull) ** 0.25 * np.cos(bearing)
    under_ceiling = model.radius + model.half_span * np.cos(lean) - rig.wall.max_penetration
    return float((under_epm - under_ceiling).max())


def sweep_height(rig: Rig) -> float:
    """Over the array: a little beyond where the EPM saturates a sensor."""
    return 1.15 * (2.0 * MU0_OVER_4PI * rig.epm.moment / rig.array.full_scale) ** (1 / 3)


def flown_rig(rig: Rig, profile: Profile) -> Rig:
    """The rig with the clearances that this profile and the registration's residual ask for.

    Applying it again changes nothing.
    """
    padding = read_registration(rig.bench.registration).residual if rig.bench.registration else 0.0
    clearance = max(rig.epm.clearance, pull_clearance(rig) if profile.bounded_pull else 0.0)
    epm = {"clearance": clearance + padding, "wrist_clearance": rig.epm.wrist_clearance + padding}
    return rig.changed({"epm": epm, "bench": {"registration": None}}, "with the pull bound and the registration")


def spare_clearance(rig: Rig, profile: Profile) -> float:
    """How much more than the rig's keep-out the EPM stays above the stomach."""
    return flown_rig(rig, profile).epm.clearance - rig.epm.clearance
