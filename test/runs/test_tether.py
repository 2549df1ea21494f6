import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from capsule_nav.anatomy.distance_field import Grid, sample
from capsule_nav.anatomy.tether import NO_WAY, paid_out, tether_lengths
from capsule_nav.anatomy.wall import Wall, build_wall
from capsule_nav.errors import InputError
from capsule_nav.planning.manual import ManualFlight
from capsule_nav.planning.optimizer import ROUGH_PASS
from capsule_nav.reference import YAW, Reference
from capsule_nav.runs import folder
from capsule_nav.runs.job import ScanJob
from capsule_nav.runs.loop import fly
from capsule_nav.settings.scan import ScanOptions
from capsule_nav.signals import Placement
from capsule_nav.sim.dynamics import advance, twin_model
from capsule_nav.sim.gazebo.install import check_gazebo
from capsule_nav.sim.start import start_states
from capsule_nav.sim.tether import SimulatedTether
from capsule_nav.sim.twin import Twin
from capsule_nav.vectors import as_vec, heading_of

LENGTH = 0.12  # which reaches about two thirds of the stomach's wall


def tethered(rig, **settings):
    return rig.changed({"tether": {"length": LENGTH} | settings})


@pytest.fixture(scope="module")
def job(rig, stomach):
    return ScanJob(tethered(rig), stomach, ScanOptions(seed=2, planner="optimizer", perception=False), "test")


@pytest.fixture(scope="module")
def drawn(job):
    lengths = tether_lengths(job.wall, job.rig.tether)
    return lambda pose: paid_out(lengths, as_vec(pose.position), as_vec(pose.heading), 0.0115, 0.006)[0]


def rough_planner(job):
    return job.planner(first_pass=partial(job.first_pass, effort=ROUGH_PASS))


def test_the_length_goes_round_corners_and_not_into_sealed_parts(rig):
    values = np.pad(np.ones((60, 60, 20), np.float32), 1, constant_values=-1)
    values[30, :41] = values[:, :, 15] = -1  # a partition as far as y = 80 mm, and a sealed attic
    grid = Grid(values, (0.0, 0.0, 0.0), 0.002)
    lengths = tether_lengths(Wall(grid, grid), tethered(rig, entry=[0.01, 0.01, 0.01]).tether)
    assert sample(lengths, (0.05, 0.11, 0.02))[0] == pytest.approx(math.hypot(0.04, 0.1, 0.01), rel=0.02)
    assert sample(lengths, (0.11, 0.01, 0.01))[0] == pytest.approx(2 * math.hypot(0.05, 0.071), rel=0.04)
    assert sample(lengths, (0.01, 0.01, 0.038))[0] == pytest.approx(NO_WAY)


def test_the_default_entry_is_on_the_wall_near_the_fundus(job):
    lengths = job.scene.leash.lengths
    entry = lengths.positions(np.argwhere((lengths.values == 0) & (job.wall.distance.values > 0))[0])
    assert sample(job.wall.distance, as_vec(entry))[0] < 0.004
    assert 0.02 < math.dist(entry, job.stomach.fundus) < 0.6 * math.dist(entry, job.stomach.antrum)


@pytest.fixture(scope="module")
def tank(rig, ball):
    wall = build_wall(ball(0.06), 0.004)
    exact = rig.changed({"hidden_errors": {"capsule_mass": 0.0}})
    return wall, start_states(exact, twin_model(rig), wall, np.random.default_rng(0)).view(np.ndarray)


@pytest.mark.parametrize("stiffness", [1.0, 1000.0])
def test_a_capsule_hangs_by_its_tail_and_stretches_the_tether_by_its_weight(rig, tank, stiffness):
    (wall, states), model, (x, y, _) = tank, twin_model(rig), rig.bench.stomach_position
    states, settings = states.copy(), tethered(rig, stiffness=stiffness, twist_stiffness=0, entry=[x, y, 0.115]).tether
    states["mass_centre"], states["wrench_gain"] = (x, y, 0.07), 0.0
    lengths = tether_lengths(wall, settings)
    tether = SimulatedTether(settings, 0.06, lengths, states)
    for _ in range(10_000):
        tether.act(model, states, 0.002)
        advance(model, wall, states[0], 0.002)
    centre, heading = states["mass_centre"][0], states["heading"][0]
    assert heading[2] < -0.99
    hanging = 0.115 - centre[2] - rig.capsule.half_length
    assert hanging - 0.06 == pytest.approx(model.flight.weight * 0.06 / stiffness, abs=0.0004)


def test_half_a_turn_takes_the_papers_torque(rig, tank):
    (wall, states), settings = tank, tethered(rig, length=1.0).tether
    states = states.copy()
    states["heading"] = heading_of(2.0, 0.0)
    tether = SimulatedTether(settings, 1.0, tether_lengths(wall, settings), states)
    for yaw in np.linspace(2.0, 2.0 + math.pi, 5):
        states["heading"], states["spin"] = heading_of(yaw, 0.0), 0.0
        tether.act(twin_model(rig), states, 0.01)
    assert states["spin"][0] / 0.01 == pytest.approx([0, 0, -0.04e-3], abs=1e-8)


def test_no_start_is_drawn_beyond_the_tether(rig, job, drawn):
    free, held = ([Twin(each, job.wall, seed).at_rest(1).truth[0] for seed in range(5)] for each in (rig, job.rig))
    assert max(map(drawn, held)) < LENGTH < max(map(drawn, free))


def test_a_tether_that_cannot_be_is_refused(rig, ball, monkeypatch):
    wall, (x, y, _) = build_wall(ball(0.06), 0.004), rig.bench.stomach_position
    monkeypatch.setattr("capsule_nav.sim.tether.START_DRAWS", 3)
    with pytest.raises(InputError, match=r"tether\.length is too short.*about 0\.1[34]"):
        Twin(tethered(rig, length=0.08, entry=[x, y, 0.12]), wall, 0)
    with pytest.raises(InputError, match=r"tether\.entry lies 8\d mm outside"):
        Twin(tethered(rig, entry=[x, y, 0.2]), wall, 0)
    with pytest.raises(InputError, match="Gazebo has no tether"):
        check_gazebo(tethered(rig))


@pytest.mark.parametrize("planner", ["optimizer", "policy"])
def test_a_scan_keeps_to_its_tether_and_sees_what_was_forecast(job, drawn, tmp_path, planner):
    job = replace(job, options=replace(job.options, planner=planner))
    folder.create(tmp_path, job, with_report=False)
    writer, poses = folder.RunWriter(tmp_path, job), []
    for step in fly(job, planner=rough_planner(job)):
        writer.add(step)
        poses.append(step.truth[-1])
    margins = {margin.name: margin.worst for margin in writer.finish()[1].margins}
    summary, expected = folder.read_summary(tmp_path), job.forecast["out_of_reach"]
    assert (summary["status"], summary["limits_broken"]) == ("finished", [])
    assert summary["self_scored_because"] == ["tether.length"]
    assert LENGTH - 0.04 < margins["tether paid out"] == pytest.approx(max(map(drawn, poses)), abs=0.001)
    yaws = np.unwrap([math.atan2(pose.heading[1], pose.heading[0]) for pose in poses])
    assert 2.0 < margins["tether twist"] == pytest.approx(np.abs(yaws - yaws[0]).max(), abs=0.02)
    assert 0.2 < expected["by_cause"]["tether"] == pytest.approx(summary["unreachable_share"], abs=0.02)
    assert summary["reachable_coverage"] > 0.95 > summary["coverage"]


def test_manual_flight_stops_at_the_tether_also_in_a_swollen_stomach(job):
    centre = job.stomach.mesh.center_mass
    scene = job.scene.starting_at(job.scene.limits.yaw_middle + 1).moved(Placement(scale=1.08, shift=-0.08 * centre))
    grid = scene.wall.distance
    start = [*grid.positions(np.unravel_index(grid.values.argmax(), grid.values.shape)), scene.leash.untwisted_yaw, 0]
    reference = Reference(0.0, np.array([[*start, 0.0]]))
    manual, way = ManualFlight(scene, reference), scene.stomach.antrum - start[:3]
    for step in range(400):
        reference = manual.steered(reference, 0.02 * step, np.array([*(0.3 * way), -1.0, 0.0]))
    end = reference.samples[-1]
    assert -0.015 < scene.leash.beyond(end[None, :3])[0] < 0.002
    assert end[YAW] - start[YAW] == pytest.approx(-scene.leash.twist)


def test_a_plan_that_ignores_the_length_is_held_by_the_twin_and_stopped_by_the_supervisor(rig, job, drawn):
    job = replace(job, rig=tethered(rig, twist_limit=100))
    steps = list(fly(job, planner=rough_planner(replace(job, rig=rig))))
    assert steps[-1].status.fault == "tether-taut"
    assert LENGTH - 0.002 < max(drawn(step.truth[-1]) for step in steps) < LENGTH + 0.002


def test_a_plan_that_ignores_the_twist_is_stopped_by_the_supervisor(rig, job):
    job = replace(job, rig=tethered(rig, length=1.0))
    steps = list(fly(job, planner=rough_planner(replace(job, rig=rig))))
    headings = np.array([step.truth[-1].heading for step in steps if not step.status.fault])
    yaws = np.unwrap(np.arctan2(headings[:, 1], headings[:, 0]))
    assert steps[-1].status.fault == "tether-twisted"
    assert abs(yaws[-1] - yaws[0]) == pytest.approx(math.pi, abs=0.1)
