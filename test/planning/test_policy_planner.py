import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from capsule_nav.anatomy.coverage import first_seen
from capsule_nav.anatomy.wall import wall_gap
from capsule_nav.errors import InputError
from capsule_nav.learning.choices import Algorithm, Task
from capsule_nav.learning.recipe import load_recipe
from capsule_nav.localization.pose_network import SHIPPED_NETWORK
from capsule_nav.magnetics.flight import flight_model
from capsule_nav.planning.limits import hover_floor
from capsule_nav.planning.optimizer import FIRST_PASS
from capsule_nav.planning.pacing import reference_rows
from capsule_nav.planning.path import load_shares
from capsule_nav.planning.policy_chart import build_chart
from capsule_nav.planning.policy_file import PolicyFile
from capsule_nav.planning.policy_flight import FLIGHT, begin, decide
from capsule_nav.planning.policy_planner import INTERFACE, SHIPPED_POLICY, load_policy, policy_paths, proposals
from capsule_nav.planning.scene import build_scene
from capsule_nav.reference import STEP, Reference
from capsule_nav.runs.job import ScanJob
from capsule_nav.settings.scan import SHIPPED, PlannerName, ScanOptions
from capsule_nav.vectors import as_vec, heading_of


@pytest.fixture(scope="module")
def job(rig, stomach):
    return ScanJob(rig, stomach, ScanOptions(planner=PlannerName.POLICY, perception=False), "")


@pytest.fixture(scope="module")
def start(job):
    return np.array([*job.twin().at_rest().truth[0].position, job.scene.limits.yaw_middle, 0.0])


def gaps(scene, poses):
    model = flight_model(scene.rig)
    return np.array([wall_gap(scene.wall, model, as_vec(p), heading_of(p[3], p[4]), 0.0)[0] for p in poses])


@pytest.mark.parametrize(
    ("profile", "medium", "share"), [("fast", "water", 0.985), ("gentle", "water", 0.985), ("fast", "air", 0.9)]
)
def test_the_shipped_policy_sees_the_wall_within_the_limits(job, start, profile, medium, share):
    rig = job.rig.changed({"medium": medium})
    scene = build_scene(rig, getattr(rig.profiles, profile), job.stomach, job.wall)
    path = policy_paths(scene, job.policy, start, np.random.default_rng(0), count=8)[0]
    flight, limits = Reference(0.0, reference_rows(scene, path)), scene.limits
    poses = flight.samples
    assert poses[0, :5] == pytest.approx(start, abs=1e-4)
    assert (
        np.isfinite(first_seen(rig, job.wall, scene.points, flight.times, poses[:, :3], flight.headings)).mean() > share
    )
    assert load_shares(limits, poses, np.gradient(poses, STEP, axis=0)).max() < 1.05
    assert np.abs(poses[:, 3] - limits.yaw_middle).max() <= limits.yaw_range
    assert np.abs(poses[:, 4]).max() <= limits.pitch
    airborne = poses[flight.times > 8 * path.span]
    assert gaps(scene, airborne).min() > 0.0
    assert (airborne[:, 2] - hover_floor(limits, airborne[:, 4])).min() > -0.003


def test_proposals_are_cut_shorter_than_the_policys_own_path(job, start):
    own = policy_paths(job.scene, job.policy, start, np.random.default_rng(0))[0]
    proposed = proposals(job.scene, job.policy, start, np.random.default_rng(0))
    assert 0 < len(proposed) < FIRST_PASS.rounds[0].paths
    assert all(0.3 * own.duration < path.duration < 0.9 * own.duration for path in proposed)


def test_a_seed_repeats_its_path(job, start):
    first, again, other = (
        policy_paths(job.scene, job.policy, start, np.random.default_rng(s), count=3)[0] for s in (0, 0, 1)
    )
    assert np.array_equal(first.controls, again.controls)
    assert not np.array_equal(first.controls, other.controls)


def test_no_action_takes_a_flight_through_the_wall_or_past_an_angle_limit(job, start):
    rng, limits = np.random.default_rng(0), job.scene.limits
    chart, flight, poses = build_chart(job.scene, rng), np.zeros(1, FLIGHT)[0], []
    begin(chart, flight, start)
    for action in np.repeat(rng.choice([-1, 1], (60, 5)), 20, axis=0).astype(np.float32):
        decide(chart, flight, action)
        poses.append(flight["controls"][-1].copy())
    poses = np.array(poses)
    assert 0.0015 < gaps(job.scene, poses[2:]).min() < 0.003
    assert 0.99 * limits.yaw_range < np.abs(poses[:, 3] - limits.yaw_middle).max() <= limits.yaw_range + 1e-9
    assert 0.99 * limits.pitch < np.abs(poses[:, 4]).max() <= limits.pitch + 1e-9


def test_the_shipped_policy_is_small_and_made_by_the_default_recipe():
    made, recipe = load_policy(SHIPPED).training, load_recipe(Task.COVERAGE, Algorithm.PPO).model_dump()
    assert SHIPPED_POLICY.stat().st_size < 2e6
    assert made["steps"] >= recipe.pop("steps")
    assert made["seed"] == 0
    assert all(made[key] == value for key, value in recipe.items() if key != "boundary_is_final")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"task": "paper"}, "its task is 'coverage', and 'paper' is needed"),
        ({"observation": INTERFACE.observation | {"wall": 20}}, r"its observation is .*wall\[18\].*wall\[20\]"),
        ({"actions": ("forward",)}, "its actions"),
    ],
)
def test_a_policy_with_another_layout_is_refused_by_name(change, named):
    with pytest.raises(InputError, match=named):
        PolicyFile(SHIPPED_POLICY, INTERFACE._replace(**change))


@pytest.mark.parametrize(("path", "cause"), [(SHIPPED_NETWORK, "not a policy"), (__file__, "not a readable ONNX")])
def test_a_file_that_is_no_policy_is_refused_before_the_scan(job, path, cause):
    with pytest.raises(InputError, match=cause):
        replace(job, options=ScanOptions(policy=str(path))).check()


def test_running_a_policy_needs_no_training_library():
    code = (
        "import sys, capsule_nav.cli, capsule_nav.runs.job as job; job.load_policy('shipped');"
        "print(*sys.modules.keys() & {'torch', 'gymnasium', 'stable_baselines3', 'onnx'})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout == "\n"
