from dataclasses import replace

import numpy as np
import pytest

from capsule_nav.anatomy.wall import build_wall
from capsule_nav.arm.kinematics import arm_model, inverse
from capsule_nav.errors import InputError
from capsule_nav.magnetics.dipole import dipole_force
from capsule_nav.magnetics.keep_out import flown_rig
from capsule_nav.planning.forecast import forecast
from capsule_nav.planning.limits import flight_limits
from capsule_nav.planning.scene import build_scene
from capsule_nav.sim.twin import Twin
from capsule_nav.vectors import as_vec, heading_of


@pytest.fixture(scope="module")
def shallow(ball):
    stomach = ball(0.035)
    return stomach, build_wall(stomach)


def peak_pull(rig, stomach, wall, tilt):
    """Under an EPM that is frozen at its lowest, while the capsule flies up and hits the ceiling."""
    twin, (x, y, _) = Twin(rig, wall, seed=0, longest_tick=0.001), rig.bench.stomach_position
    twin.place_arm(inverse(arm_model(rig), (x, y, stomach.top + rig.epm.clearance), heading_of(0.3, tilt)))
    pulls = []
    for _ in range(600):
        now = twin.tick().truth[-1]
        pulls.append(
            dipole_force(*map(as_vec, (now.position - now.epm, now.epm_moment, rig.capsule.moment * now.heading)))
        )
    return np.linalg.norm(pulls, axis=1).max()


@pytest.mark.parametrize("tilt", [0.0, 0.8, 1.4])
def test_on_the_gentle_profile_a_frozen_arm_keeps_the_pull_limit(rig, shallow, tilt):
    gentle, fast = (
        peak_pull(flown_rig(rig, each), *shallow, tilt) for each in (rig.profiles.gentle, rig.profiles.fast)
    )
    assert 0.25 < gentle < rig.wall.max_pull < fast


def test_a_stomach_too_deep_for_the_pull_bound_is_refused_with_that_cause(rig, ball):
    flight_limits(rig, rig.profiles.gentle, ball(0.06))
    flight_limits(rig, rig.profiles.fast, ball(0.07))
    with pytest.raises(InputError, match=r"140 mm deep.*bounded_pull"):
        flight_limits(rig, rig.profiles.gentle, ball(0.07))


def test_wall_under_the_hover_floor_is_reported(rig, shallow):
    scene = build_scene(rig, rig.profiles.gentle, *shallow)
    assert forecast(scene)["out_of_reach"]["share"] < 0.001
    # From 55 mm up, a level lens sees no lower than 55 - 30 · sin 51° = 32 mm: 45 % of the ball lies below that.
    high = scene.limits._replace(level_floor=0.055, floor_drop=0.0, pitch=0.0)
    unreachable = forecast(replace(scene, limits=high))["out_of_reach"]
    assert 0.44 < unreachable["share"] == unreachable["by_cause"]["magnet"] < 0.55
