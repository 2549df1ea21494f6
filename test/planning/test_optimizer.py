import numpy as np
import pytest

from capsule_nav.anatomy.coverage import first_seen
from capsule_nav.anatomy.wall import wall_gap
from capsule_nav.arm.kinematics import arm_model, forward, manipulability
from capsule_nav.errors import InputError
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.planning.adjustments import glide_to
from capsule_nav.planning.limits import flight_limits
from capsule_nav.planning.optimizer import ROUGH_PASS, SECOND_LOOK, Optimizer, wall_targets
from capsule_nav.planning.pacing import joint_angles, reference_rows
from capsule_nav.planning.refinement import path_cost
from capsule_nav.planning.scene import build_scene
from capsule_nav.reference import STEP, Reference
from capsule_nav.vectors import as_vec


@pytest.fixture(scope="module")
def scene(rig, stomach, wall):
    return build_scene(rig, rig.profiles.fast, stomach, wall)


@pytest.fixture(scope="module")
def start(scene):
    grid = scene.wall.distance
    roomiest = np.multiply(np.unravel_index(grid.values.argmax(), grid.values.shape), grid.spacing) + grid.origin
    return np.array([*roomiest, scene.limits.yaw_middle, 0.0])


@pytest.fixture(scope="module")
def path(scene, start):
    return Optimizer(scene, np.random.default_rng(0)).plan(
        start, np.ones(len(scene.points.positions), bool), ROUGH_PASS
    )


def seen_on(scene, path):
    flight = Reference(0.0, reference_rows(scene, path))
    return np.isfinite(
        first_seen(scene.rig, scene.wall, scene.points, flight.times, flight.samples[:, :3], flight.headings)
    )


def test_the_gradient_of_the_cost_matches_finite_differences(scene, path):
    # The wall's pull eases in near the edge of the view, so only points well outside it are aimed at.
    lenses = path.controls[:12]
    far = np.linalg.norm(scene.points.positions[:, None] - lenses[:, :3], axis=2).min(1) > 0.07
    targets, rng = wall_targets(scene, far, ROUGH_PASS), np.random.default_rng(0)
    controls = lenses + rng.normal(size=lenses.shape) * [0.004, 0.004, 0.004, 0.3, 0.3]
    nearest = np.zeros(far.sum(), np.int64)
    path_cost(scene.wall, scene.limits, targets, controls, 0.2, 0.01, 0, nearest, np.zeros_like(controls))

    def cost(controls, span):
        gradient = np.zeros_like(controls)
        return *path_cost(scene.wall, scene.limits, targets, controls, span, 0.01, 0, nearest, gradient), gradient

    _, by_span, gradient = cost(controls, 0.2)
    for nudge in rng.normal(size=(5, *controls.shape)) * 1e-8:
        change = cost(controls + nudge, 0.2)[0] - cost(controls - nudge, 0.2)[0]
        assert change / 2 == pytest.approx(np.sum(gradient * nudge), rel=1e-3)
    assert (cost(controls, 0.2 * (1 + 1e-7))[0] - cost(controls, 0.2)[0]) / 1e-7 == pytest.approx(by_span, rel=1e-3)


def test_a_plan_sees_the_wall_and_keeps_every_limit(rig, stomach, scene, start, path):
    rows, arm, model = reference_rows(scene, path), arm_model(rig), flight_model(rig)
    reference, angles = Reference(0.0, rows), np.unwrap(joint_angles(arm, model, rows), axis=0)
    poses = [forward(arm, each) for each in angles]
    gaps = [
        wall_gap(scene.wall, model, as_vec(row), as_vec(h), 0.0)[0]
        for row, h in zip(rows, reference.headings, strict=True)
    ]
    assert seen_on(scene, path).mean() > 0.97
    assert rows[0, :5] == pytest.approx(start, abs=1e-4)
    assert min(gaps) > 0.001
    assert np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1).max() / STEP < rig.camera.sharp_speed
    assert np.abs(angles).max() < rig.arm.joint_range
    assert np.abs(np.diff(angles, axis=0)).max() / STEP < rig.arm.joint_speed
    assert np.abs(np.diff(angles, 2, axis=0)).max() / STEP**2 < rig.arm.joint_acceleration
    assert min(map(manipulability, poses)) > rig.arm.min_manipulability
    assert min(pose.epm[2] for pose in poses) > stomach.top + rig.epm.clearance


def test_a_second_look_goes_to_what_was_missed_and_no_further(scene, start, path):
    missed = np.linalg.norm(scene.points.positions - scene.stomach.fundus, axis=1) < 0.02
    short = Optimizer(scene, np.random.default_rng(0)).plan(start, missed, SECOND_LOOK)
    assert seen_on(scene, short)[missed].mean() > 0.95
    assert short.duration < 0.4 * path.duration


def test_a_reference_stays_continuous_when_it_is_called_back(scene, path):
    flying = Reference(0.0, reference_rows(scene, path))
    target = np.array(flying.at(4.0).position)
    called_back = glide_to(flying, 5.0, 1.5, target)
    np.testing.assert_array_equal(called_back.samples[:251], flying.samples[:251])
    assert max(np.linalg.norm(called_back.at(time).acceleration) for time in np.arange(4.5, 7, 0.01)) < 1.0
    assert called_back.at(9.0).position == pytest.approx(tuple(target))


@pytest.mark.parametrize(
    ("changes", "radius", "cause"),
    [
        ({"bench": {"stomach_position": [-1.2, 0, 0]}}, 0.04, "cannot reach"),
        ({"arm": {"min_manipulability": 0.1}}, 0.04, "min_manipulability"),
        ({"epm": {"moment": 10, "clearance": 0.1}}, 0.04, "hovers only"),
        ({"medium": "air"}, 0.06, "120 mm deep"),
        ({"epm": {"moment": 500}}, 0.04, "start_distance must be at least"),
        ({"wall": {"max_pull": 0.03}}, 0.04, "max_pull"),
    ],
)
def test_a_rig_that_cannot_work_in_a_stomach_is_refused_with_the_cause(rig, ball, changes, radius, cause):
    changed = rig.changed(changes)
    with pytest.raises(InputError, match=cause):
        flight_limits(changed, rig.profiles.fast, ball(radius, changed))
