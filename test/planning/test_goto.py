"""Goals in one process: the viewpoint and the way there, the command, and a goal in the middle of a scan."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.voxels import surface_of
from capsule_nav.cli import app
from capsule_nav.errors import InputError
from capsule_nav.planning.approach import plan_approach, ranked_viewpoints
from capsule_nav.planning.goals import Goal, goal_at, goal_frames, spot_near
from capsule_nav.planning.optimizer import ROUGH_PASS
from capsule_nav.planning.scan_planner import ScanPlanner
from capsule_nav.reference import PITCH, YAW, Reference
from capsule_nav.runs import folder
from capsule_nav.runs.goal_log import GoalLog
from capsule_nav.runs.goto import random_goals
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import Step, fly
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import ArmState, GoalStatus, Percept, Placement, Registration, ScanStatus, TrueState
from capsule_nav.studies.goto_study import findings

OPTIONS = ScanOptions(planner="optimizer", perception=False)


@pytest.fixture(scope="module")
def job(rig, stomach):
    return ScanJob(rig, stomach, OPTIONS, "")


def command(*words):
    return app([*map(str, words)], standalone_mode=False)


def is_seen(mesh, point, centre, heading):
    """By the benchmark's rule, on the mesh itself."""
    lens = centre + 0.0175 * heading
    distance = math.dist(point, lens)
    ray = (point - lens) / distance
    hit = mesh.ray.intersects_location([lens], [ray], multiple_hits=False)[0][0]
    return distance < 0.03 and ray @ heading > math.cos(math.radians(51)) and math.dist(hit, point) < 5e-4


def two_rooms(rig, neck):
    """Two balls, joined along y by a tube of this radius."""
    x, y, z = np.meshgrid(*(np.arange(-side, side, 0.002) for side in (0.05, 0.13, 0.05)), indexing="ij")
    rooms = 0.036 - np.sqrt(x**2 + (np.abs(y) - 0.075) ** 2 + z**2)
    mesh = surface_of(np.maximum(rooms, np.minimum(neck - np.hypot(x, z), 0.075 - np.abs(y))) - 1e-5, 0.002)
    mesh.apply_translation(np.add(rig.bench.stomach_position, [0, 0, 0.036]) - mesh.bounds.mean(axis=0))
    return ScanJob(rig, Stomach.from_mesh(mesh.vertices, mesh.faces), OPTIONS, "").scene


def test_each_viewpoint_has_its_point_in_view_and_each_route_keeps_the_limits(job, stomach):
    scene, limits = job.scene, job.scene.limits
    pose = ranked_viewpoints(scene, spot_near(stomach, stomach.fundus), limits.yaw_middle + limits.yaw_range)[0]
    ends = (
        stomach.fundus,
        stomach.antrum,
        stomach.antrum,
        *stomach.vertices[[stomach.vertices[:, 2].argmin(), stomach.vertices[:, 2].argmax()]],
    )
    for point in [*ends, *(goal.point for goal in random_goals(stomach, 6, np.random.default_rng(0)))]:
        approach = plan_approach(scene, pose, spot_near(stomach, point))
        way = Reference(0.0, approach.rows)
        np.testing.assert_allclose(way.samples[[0, -1], :5], [pose, approach.viewpoint], atol=1e-4)
        pose = approach.viewpoint
        assert is_seen(stomach.mesh, point, pose[:3], way.headings[-1])
        tips = way.samples[::4, None, :3] + [[-0.0175], [0.0175]] * way.headings[::4, None]
        assert stomach.mesh.contains(tips.reshape(-1, 3)).all()
        assert np.abs(way.samples[:, YAW] - limits.yaw_middle).max() < limits.yaw_range + 0.1
        assert np.abs(way.samples[:, PITCH]).max() < limits.pitch + 0.05
        assert np.linalg.norm(np.diff(way.samples[:, :3], axis=0), axis=1).max() < 0.08 * 0.02


def test_a_neck_that_is_too_narrow_to_turn_in_is_flown_lengthwise_and_a_narrower_one_refused(rig):
    middle = np.add(rig.bench.stomach_position, [0, 0, 0.036])
    scene = two_rooms(rig, 0.011)
    start = np.array([*middle - [0, 0.075, 0], scene.limits.yaw_middle, 0.0])
    beyond = middle + np.array([0.036, 0.075, 0])
    way = Reference(0.0, plan_approach(scene, start, spot_near(scene.stomach, beyond)).rows)
    assert np.abs(way.headings[np.abs(way.samples[:, 1]) < 0.02, 1]).min() > 0.9

    scene = two_rooms(rig, 0.004)
    with pytest.raises(InputError, match="no route"):
        plan_approach(scene, start, spot_near(scene.stomach, beyond))
    with pytest.raises(InputError, match="no viewpoint"):
        plan_approach(scene, start, spot_near(scene.stomach, middle + np.array([0.004, 0, 0])))


def test_a_point_of_base_link_lies_half_a_turn_away(rig):
    goal = goal_at(np.array([0.56, -0.02, 0.1]), "/base_link", goal_frames(rig, None))
    np.testing.assert_allclose(goal.point, [-0.56, 0.02, 0.1])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--point", "-0.56,0,0.3"], r"\d mm from the wall"),
        (["--point", "-560,0,100"], "check its frame and units"),
        (["--point", "nan,0,0"], "not finite"),
        (["--point", "0,0,0", "--frame", "map"], "'map': unknown frame; choose from base"),
        (["--point", "1,2"], "three numbers"),
        (["--random", "1", "--hold", "nan"], "--hold"),
        (["--point", "0,0,0", "--live"], "leave out --out"),
        ([], "give a --point"),
    ],
)
def test_a_refused_goal_names_the_cause_and_leaves_nothing(tmp_path, words, cause):
    with pytest.raises(InputError, match=cause):
        command("goto", "--out", tmp_path / "run", *words)
    assert not any(tmp_path.iterdir())


def test_a_goal_goes_to_a_running_scan_only_if_asked():
    with pytest.raises(InputError, match="or --live"):
        command("goto", "--point", "-0.56,0,0.1")


def test_points_in_the_files_own_coordinates_are_flown_to_and_reported(stomach, tmp_path):
    turn = Rotation.from_rotvec([0.5, -1.0, 2.0]).as_matrix()
    mesh = trimesh.Trimesh(1e3 * stomach.vertices @ turn.T + [40, -900, 7], stomach.faces)
    mesh.export(tmp_path / "in mm.stl")
    corners, out = [stomach.progress.argmin(), stomach.progress.argmax()], tmp_path / "run"
    points = [f"--point={','.join(map(str, mesh.vertices[corner]))}" for corner in corners]
    options = "--frame", "file", "--volume", 900, "--no-perception", "--hold", 0.5
    assert not command("goto", tmp_path / "in mm.stl", *points, *options, "--out", out)

    summary, flight = folder.read_summary(out), Trajectory.read(out / folder.TRAJECTORY)
    assert (summary["status"], summary["limits_broken"], flight.parked[-1]) == ("finished", [], 1.0)
    placed = folder.read_job(out).stomach
    for goal, end in zip(summary["goals"], (placed.fundus, placed.antrum), strict=True):
        assert goal["reached"] and math.dist(goal["point"], end) < 0.001
        row = np.searchsorted(flight.time, goal["asked_at"] + goal["seconds"] + 0.4)
        assert math.dist(flight.position[row], goal["viewpoint"][:3]) <= goal["position_error"] + 1e-5 < 0.003
        assert is_seen(placed.mesh, end, flight.position[row], flight.heading[row])
    report = (out / folder.REPORT).read_text("utf-8")
    assert "2 of 2 reached" in report and "never reached 97" not in report


def test_the_worst_moment_of_a_hold_counts_and_so_does_a_refusal(job, stomach):
    viewpoint = ranked_viewpoints(job.scene, spot_near(stomach, stomach.fundus), 0.0)[0]
    log, zeros = GoalLog(job), np.zeros(3)
    for time, (number, shift, turn) in enumerate([(1, 0, 0), (2, 0.0031, 0), (2, 0, 0), (3, 0, 0.1), (3, 0, 0)]):
        heading = Reference(0.0, viewpoint[None] + [0, 0, 0, 0, turn]).headings[0]
        truth = TrueState(time, viewpoint[:3] + np.array([0, 0, shift]), heading, zeros, zeros, zeros)
        held = GoalStatus(number, "", "holding", None, tuple(stomach.fundus), tuple(viewpoint))
        status = ScanStatus("goto", goals=(held, GoalStatus(4, "", "refused", "no route")))
        log.add(Step([truth], [ArmState(time, zeros, zeros)], None, None, status))
    lines = findings({"a": json.loads(json.dumps(log.summary())) | {"goals_asked": 5, "fault": None}})
    assert lines[0].startswith("1 of 5 targets (20.0%)")
    assert set(lines[1:4]) == {
        "Missed 2: held too far from the viewpoint",
        "Missed 1: refused: no route",
        "Missed 1: never sent",
    }


def operated(job, orders, until=math.inf, percept=None):
    """Flies a scan. `orders` maps cycles to what is then done to the planner; `percept` stands in for the camera."""
    first_pass, rng = partial(job.first_pass, effort=ROUGH_PASS), np.random.default_rng(0)
    planner, steps, log = ScanPlanner(job.scene, first_pass, rng, 0, watching=bool(percept)), [], GoalLog(job)
    if percept:
        update = planner.update
        planner.update = lambda capsule, arm, _: update(capsule, arm, percept(arm.time))
    for cycle, step in enumerate(fly(job, planner=planner)):
        steps.append(step)
        log.add(step)
        orders.get(cycle / 50, lambda _: None)(planner)
        if cycle / 50 >= until:
            break
    goals = [(goal["state"], goal["cause"], goal["reached"]) for goal in log.summary().get("goals", ())]
    return steps, goals


def going_to(point):
    return lambda planner: planner.go_to(Goal(point, ""))


def path(steps, start=0.0, end=1e3):
    return np.array([step.truth[-1].position for step in steps[round(50 * start) : round(50 * end)]])


def travel(steps, start, end):
    return np.ptp(path(steps, start, end), axis=0).max()


def test_a_refused_goal_changes_nothing_in_a_scan(job):
    steps, goals = operated(job, {3.0: going_to(np.array([-0.56, 0.0, 0.3]))}, until=5)
    assert goals[0][0] == "refused" and "from the wall" in goals[0][1]
    np.testing.assert_array_equal(path(steps), path(operated(job, {}, until=5)[0]))


def test_a_goal_interrupts_a_scan_gives_way_to_the_operator_and_never_to_a_landing(job, stomach):
    fundus, antrum = going_to(stomach.fundus), going_to(stomach.antrum)
    orders = {3.0: fundus, 10.0: antrum, 11.0: ScanPlanner.pause, 13.0: antrum, 13.2: ScanPlanner.resume}
    steps, goals = operated(job, orders | {20.0: ScanPlanner.abort, 20.5: fundus})
    assert goals == [
        ("left", "goal 2 took its place", True),
        ("dropped", "the operator paused", False),
        ("refused", "the scan was resumed", False),
        ("refused", "the fault aborted ends the scan", False),
    ]
    phases = [steps[round(50 * time)].status.phase for time in (3.4, 3.6, 9, 12, 14)]
    assert phases == ["scanning", "goto", "goto", "paused", "scanning"]
    assert max(travel(steps, 9, 10.5), travel(steps, 12.2, 16)) < 0.002 < 0.02 < travel(steps, 17, 20)
    goes = [step.reference.at(step.arm[-1].time).position for step in steps]
    assert np.linalg.norm(np.diff(goes, axis=0), axis=1).max() < 0.08 * 0.02


def test_a_blind_capsule_takes_no_goal_and_stops_on_its_way_to_one(job, stomach):
    def percept(time):
        trouble = "occluded" if 5.2 < time < 7.1 or time > 13 else None
        return Percept(time, trouble, {}, Registration(0, Placement(), stomach.top))

    orders = {3.0: going_to(stomach.antrum), 6.0: going_to(stomach.fundus)}
    steps, goals = operated(job, orders, until=15.5, percept=percept)
    assert goals == [("left", "the camera is blind", True), ("refused", "the camera is blind", False)]
    assert travel(steps, 6.8, 7.5) < 0.002 < 0.005 < travel(steps, 7.5, 12)
    assert steps[-1].status.phase == "paused"


def test_a_goal_moves_with_the_stomachs_registration(job, stomach):
    placement = Placement(shift=np.array([0.0, 0.006, 0.0]))

    def percept(time):
        registration = (
            Registration(1, placement, stomach.top) if time > 5 else Registration(0, Placement(), stomach.top)
        )
        return Percept(time, None, {}, registration)

    moved = replace(job, actual=stomach.moved(placement))
    steps, goals = operated(moved, {3.0: going_to(stomach.fundus)}, until=11, percept=percept)
    assert goals == [("holding", None, True)]
    np.testing.assert_allclose(steps[-1].status.goals[0].point, placement.apply(stomach.fundus), atol=1e-6)
