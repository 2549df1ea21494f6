"""Wall that is out of reach, hidden or poorly located: in the forecast, and in the score."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
import trimesh

from capsule_nav.anatomy.coverage import first_seen, sample_wall
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.thin_folds import ThinFolds
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.localization.precision import PrecisionForecast
from capsule_nav.nodes.live_coverage import LiveCoverage
from capsule_nav.planning.forecast import forecast, forecast_notes
from capsule_nav.planning.optimizer import ROUGH_PASS
from capsule_nav.planning.reach import out_of_reach
from capsule_nav.planning.scene import build_scene
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.settings.scan import ScanOptions

ASIDE = {"array": {"position": [-0.56, 0.1, -0.04]}}


def chambers(rig, profile):
    """A solid of revolution about the bench's y axis, from pairs of radius and y."""
    mesh = trimesh.creation.revolve(profile, sections=32).subdivide_to_size(0.008)
    mesh.merge_vertices()
    vertices = mesh.vertices[:, [1, 2, 0]] + np.add(rig.bench.stomach_position, [0, 0, 0.03])
    stomach = Stomach.from_mesh(vertices, mesh.faces)
    return stomach, build_wall(stomach)


def test_a_good_rig_has_nothing_to_tell(rig, stomach, wall):
    assert forecast_notes(forecast(build_scene(rig, rig.profiles.fast, stomach, wall))) == []


@pytest.mark.parametrize(("neck", "passable"), [(0.003, False), (0.012, True)])
def test_a_roomy_pouch_behind_a_narrow_neck_is_out_of_reach(rig, neck, passable):
    outline = [
        (0, -0.12),
        (0.03, -0.1),
        (0.03, -0.03),
        (neck, -0.01),
        (neck, 0.01),
        (0.03, 0.03),
        (0.03, 0.05),
        (0, 0.07),
    ]
    scene = build_scene(rig, rig.profiles.fast, *chambers(rig, outline))
    expected, pouch = forecast(scene), scene.points.positions[:, 1] > 0
    share = 0.0 if passable else pouch.mean()
    assert expected["out_of_reach"]["share"] == pytest.approx(share, abs=0.02)
    assert expected["out_of_reach"]["by_cause"]["narrow"] == pytest.approx(share, abs=0.02)
    if not passable:
        assert "too narrow" in forecast_notes(expected)[0]
        from_inside = out_of_reach(scene, np.ones_like(pouch), scene.points.positions[pouch].mean(axis=0))
        assert from_inside[pouch].mean() < 0.05 and from_inside[~pouch].mean() > 0.95


def test_a_pouch_is_not_seen_through_a_fold_thinner_than_the_distance_field(rig):
    half = 0.00015
    outline = [
        (0, -0.06),
        (0.03, -0.06),
        (0.03, -half),
        (0.001, -half),
        (0.001, half),
        (0.03, half),
        (0.03, 0.012),
        (0, 0.012),
    ]
    stomach, wall = chambers(rig, outline)
    points, times = sample_wall(stomach, 3000), np.linspace(0, 3, 100)
    centres = np.column_stack([0.018 * np.cos(times) - 0.56, 0 * times - 0.025, 0.018 * np.sin(times) + 0.03])
    poses, behind = (times, centres, np.tile([0.0, 1.0, 0.0], (100, 1))), points.positions[:, 1] > 0
    rough, exact = first_seen(rig, wall, points, *poses), ThinFolds(rig, stomach, wall, points).first_seen(poses, [])
    assert np.isfinite(rough[behind]).sum() > 100 and not np.isfinite(exact[behind]).any()
    np.testing.assert_array_equal(exact[~behind], rough[~behind])


def test_an_array_that_lies_aside_is_named_for_the_far_end(rig, stomach, wall):
    expected = forecast(build_scene(rig.changed(ASIDE), rig.profiles.fast, stomach, wall))
    far, near = sorted(("fundus", "antrum"), key=lambda name: getattr(stomach, name)[1])
    assert expected["out_of_reach"]["share"] == 0
    assert expected["poorly_located"]["by_region"][far] > 0.1 > 0.001 > expected["poorly_located"]["by_region"][near]
    assert f"of the {far}" in forecast_notes(expected)[0]


def test_saturation_and_noise_each_worsen_the_forecast(rig):
    def sigma(**array):
        return PrecisionForecast(rig.changed({"array": array})).hovering(np.array([-0.56, 0, 0.02, 0, 0]), 0.0)

    assert sigma(full_scale=2e-4) > 1.5 * sigma() < sigma(noise=2e-6)


@pytest.fixture(scope="module")
def aside(rig, stomach):
    """A job with the array to one side, and the first of its steps."""
    job = ScanJob(rig.changed(ASIDE), stomach, ScanOptions(seed=1, perception=False), "test")
    return job, list(islice(fly(job, planner=job.planner(first_pass=partial(job.first_pass, effort=ROUGH_PASS))), 900))


def test_the_forecast_error_is_that_of_the_twin(rig, stomach, aside):
    precision, lever, pairs = PrecisionForecast(aside[0].rig), rig.capsule.half_length + rig.camera.range, []
    for step in aside[1][150::4]:
        (x, y, z), truth, estimate = step.truth[-1].heading, step.truth[-1], step.capsule
        error = estimate.position - truth.position + lever * (estimate.heading - truth.heading)
        pose = np.array([*truth.position, np.arctan2(y, x), np.arcsin(z)])
        pairs.append((precision.hovering(pose, stomach.top + rig.epm.clearance), np.linalg.norm(error)))
    thirds = np.array([np.sqrt(np.square(part).mean(axis=0)) for part in np.array_split(sorted(pairs), 3)])
    assert thirds[2, 1] > 2 * thirds[0, 1]
    assert np.abs(np.log(thirds[:, 0] / thirds[:, 1])).max() < np.log(2.5)


@pytest.mark.parametrize(("changes", "counts"), [({}, True), ({"camera": {"pose_tolerance": 0.0001}}, False)])
def test_live_coverage_leaves_out_what_uncertain_poses_show(rig, stomach, aside, changes, counts):
    live = LiveCoverage(ScanJob(rig.changed(changes), stomach, aside[0].options, "test"))
    for step in aside[1][:300]:
        live.add(step)
    live.update()
    assert live.seen.any() == counts
