import numpy as np
import pytest
import trimesh

from capsule_nav.anatomy.coverage import first_seen, sample_wall, time_to_cover
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import build_wall, clearance, dent, with_peristalsis
from capsule_nav.vectors import as_vec

TIMES = np.linspace(0, 0.2, 21)
X = np.array([1.0, 0.0, 0.0])


def seen_from(rig, stomach, lens, heading, velocity=0.0, spin=0.0):
    points = sample_wall(stomach, 100_000)
    headings = np.cos(spin * TIMES)[:, None] * heading + np.sin(spin * TIMES)[:, None] * np.cross([0, 0, 1], heading)
    centres = lens - rig.capsule.half_length * np.asarray(heading) + TIMES[:, None] * velocity * X
    return points, first_seen(rig, build_wall(stomach), points, TIMES, centres, headings)


def as_stomach(mesh):
    return Stomach.from_mesh(*trimesh.remesh.subdivide_to_size(mesh.vertices, mesh.faces, 0.006))


def test_from_the_middle_of_a_small_ball_the_cap_of_the_cone_is_seen(rig, ball):
    stomach = ball(0.028)
    _, seen_at = seen_from(rig, stomach, stomach.mesh.centroid, X)
    assert np.isfinite(seen_at).mean() == pytest.approx((1 - np.cos(np.radians(51))) / 2, abs=0.002)


@pytest.mark.parametrize(
    ("distance", "radius"), [(0.010, 0.010 * np.tan(np.radians(51))), (0.025, np.sqrt(0.03**2 - 0.025**2)), (0.031, 0)]
)
def test_on_a_flat_wall_a_disc_is_seen_that_the_cone_or_the_range_bounds(rig, distance, radius):
    box = as_stomach(trimesh.creation.box([0.08, 0.08, 0.08]))
    _, seen_at = seen_from(rig, box, (0.04 - distance) * X, X)
    assert np.isfinite(seen_at).mean() * box.area == pytest.approx(np.pi * radius**2, rel=0.03)


def test_wall_behind_a_fold_is_hidden_though_it_faces_the_lens(rig):
    ring = as_stomach(trimesh.creation.annulus(0.003, 0.02, 0.06, sections=48))
    points, seen_at = seen_from(rig, ring, -0.008 * X, X)
    far_wall = (points.positions[:, 0] > 0.012) & (np.abs(points.positions[:, 2]) < 0.003)
    bearing = np.abs(np.arctan2(points.positions[:, 1], points.positions[:, 0] + 0.008))
    shadow = np.arcsin(3 / 8)
    assert np.isinf(seen_at[far_wall & (bearing < shadow - 0.05)]).all()
    assert np.isfinite(seen_at[far_wall & (bearing > shadow + 0.05)]).all()
    assert (far_wall & (bearing > shadow + 0.05)).sum() > 20


@pytest.mark.parametrize(
    ("velocity", "spin", "sharp"), [(-0.079, 0, True), (-0.081, 0, False), (0, 3.1, True), (0, 3.2, False)]
)
def test_blurred_frames_see_nothing(rig, ball, velocity, spin, sharp):
    stomach = ball(0.02)
    _, seen_at = seen_from(rig, stomach, stomach.mesh.centroid, X, velocity, spin)
    # The very first frame is half still, as the flight starts with it.
    assert (np.isfinite(seen_at) & (seen_at > 0)).any() == sharp


def test_a_share_that_is_never_reached_has_no_time():
    seen_at = np.array([*np.arange(96.0), *[np.inf] * 4])
    assert time_to_cover(seen_at, 0.9) == 90
    assert time_to_cover(seen_at, 0.97) is None


def test_clearance_in_a_ball_is_the_distance_to_its_wall(ball):
    stomach = ball(0.04)
    wall, middle = build_wall(stomach), stomach.mesh.centroid
    for offset in np.random.default_rng(0).normal(size=(200, 3)):
        direction, depth = offset / np.linalg.norm(offset), offset[0] % 0.02 - 0.004
        distance, inward = clearance(wall, as_vec(middle + (0.04 - depth) * direction), 0.0)
        assert distance == pytest.approx(depth, abs=3e-4)
        assert np.dot(inward, -direction) > 0.8


def test_the_peristaltic_wave_has_its_depth_and_period(rig, stomach, wall):
    moving = with_peristalsis(
        wall, rig.changed({"disturbances": {"peristalsis": {"depth": 0.007}}}).disturbances.peristalsis
    )
    dents = np.array([dent(moving, as_vec(stomach.vertices[0]), time)[0] for time in np.arange(0, 40, 0.1)])
    assert (dents.min(), dents.max()) == pytest.approx((0, 0.007), abs=1e-5)
    np.testing.assert_allclose(dents[:200], dents[200:], atol=1e-9)
