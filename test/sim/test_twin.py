import numpy as np
import pytest

from capsule_nav.anatomy.wall import build_wall, wall_gap
from capsule_nav.arm.kinematics import inverse
from capsule_nav.magnetics.flight import hover_offset
from capsule_nav.signals import JointCommand
from capsule_nav.sim.dynamics import advance_all, capsule_centre, place_epm, twin_model
from capsule_nav.sim.start import start_states
from capsule_nav.sim.twin import Twin
from capsule_nav.vectors import as_vec

EXACT = {"hidden_errors": {"epm_position": 0, "epm_angle": 0, "epm_moment": 0, "capsule_mass": 0}}


@pytest.fixture(scope="module")
def tank(ball):
    stomach = ball(0.06)
    return build_wall(stomach), stomach.mesh.centroid


def released(rig, tank, position, epm=None):
    """A level capsule let go at a position, under an EPM or with none."""
    model = twin_model(rig)
    states = start_states(rig.changed(EXACT), model, tank[0], np.random.default_rng(0))
    states.mass_centre, states.velocity, states.spin = np.subtract(position, [0, 0, model.mass_offset]), 0, 0
    states.heading, states.keel, states.wrench_gain = (1, 0, 0), (0, 0, -1), epm is not None
    if epm is not None:
        states.angles = inverse(model.arm, as_vec(epm), (-1.0, 0.0, 0.0))
        place_epm(model, states[0])
    return model, states


@pytest.mark.parametrize("seed", range(3))
def test_a_scan_starts_at_rest_on_the_wall_under_a_distant_epm(rig, wall, seed):
    truth = Twin(rig, wall, seed).at_rest().truth[0]
    gap = wall_gap(wall, twin_model(rig).flight, as_vec(truth.position), as_vec(truth.heading), 0.0)[0]
    assert abs(gap) < 2e-4
    assert truth.epm - truth.position == pytest.approx([0, 0, 0.3], abs=0.004)


def test_it_sinks_by_the_closed_form_for_quadratic_drag(rig, tank):
    model, states = released(rig, tank, tank[1] + [0, 0, 0.04])
    advance_all(model, tank[0], states, 0.2)
    weight, inertia, drag = (0.006 - 0.003506) * 9.81, 0.006 + 0.003506 / 2, model.flight.drag
    terminal = np.sqrt(weight / drag)
    assert drag == pytest.approx(0.2, rel=0.05)
    assert -states.velocity[0, 2] == pytest.approx(terminal * np.tanh(0.2 * weight / inertia / terminal), rel=0.01)


def test_a_hover_left_alone_runs_away_at_its_unstable_pole(rig, tank):
    offset = np.array(hover_offset(twin_model(rig).flight, (1.0, 0.0, 0.0)))
    model, states = released(rig, tank, tank[1] + [0, 0, 1e-4], tank[1] - offset)
    advance_all(model, tank[0], states, 0.3)
    pole = np.sqrt(4 * model.flight.weight / model.flight.inertia / -offset[2])
    assert capsule_centre(model, states[0])[2] - tank[1][2] == pytest.approx(1e-4 * np.cosh(0.3 * pole), rel=0.05)


def test_the_greatest_allowed_pull_presses_less_than_the_allowed_depth(rig, tank):
    under_ceiling = tank[1] + [0, 0, 0.052]
    model, states = released(rig, tank, under_ceiling, under_ceiling + np.array([0, 0, 0.08]))
    advance_all(model, tank[0], states, 1.0)
    gap = wall_gap(tank[0], model.flight, capsule_centre(model, states[0]), as_vec(states.heading[0]), 0.0)[0]
    assert -rig.wall.max_penetration < gap < -1e-4


def test_friction_holds_a_capsule_on_a_slope_that_it_would_slide_down_without(rig, tank):
    def travel(friction):
        sticky = rig.changed({"wall": {"friction": friction, "friction_spread": 0}})
        slope = np.radians(10)
        model, states = released(sticky, tank, tank[1] + 0.0528 * np.array([np.sin(slope), 0, -np.cos(slope)]))
        states.heading, states.keel = (np.cos(slope), 0, np.sin(slope)), (np.sin(slope), 0, -np.cos(slope))
        start = states.mass_centre[0].copy()
        advance_all(model, tank[0], states, 0.4)
        return np.linalg.norm(states.mass_centre[0] - start)

    assert travel(0.3) < 0.001 < 0.008 < travel(0.0)


def test_a_rolled_capsule_swings_about_where_its_heavy_side_balances_the_slope_it_has_rolled_up(rig, tank):
    model, states = released(rig, tank, tank[1] - [0, 0, 0.0527])
    states.keel = 0, np.sin(0.8), -np.cos(0.8)
    sideways = []
    for _ in range(500):
        advance_all(model, tank[0], states, 0.02)
        sideways.append(states.keel[0, 1])
    keel, bowl = rig.capsule.mass * 9.81 * rig.capsule.mass_offset, model.flight.weight * rig.capsule.radius**2 / 0.0527
    assert np.mean(sideways[250:]) == pytest.approx(0.8 * bowl / (bowl + keel), abs=0.03)
    assert 0 < np.ptp(sideways[250:]) < np.ptp(sideways[:250])


def test_twins_in_a_batch_move_as_they_do_alone(rig, wall):
    model = twin_model(rig)
    batch = start_states(rig, model, wall, np.random.default_rng(0), 3)
    batch.queue[:, 0, 1:] = np.random.default_rng(1).uniform(-0.3, 0.3, (3, 6))
    alone, before = batch[1:2].copy(), batch.epm.copy()
    advance_all(model, wall, batch, 0.5)
    advance_all(model, wall, alone, 0.5)
    assert (batch.epm != before).all()
    np.testing.assert_array_equal(batch.mass_centre[1], alone.mass_centre[0])


@pytest.mark.parametrize("latency", [0.03, 0.06])
def test_a_command_acts_after_the_latency_and_within_the_joints_limits(rig, wall, latency):
    twin = Twin(rig.changed({"loop": {"latency": latency}}), wall, 0)
    command = JointCommand(0.0, np.array([0, 0, 0, 0, 0, 10.0]))
    arm = [state for step in range(20) for state in twin.step(None if step else command).arm]
    times, speeds = np.array([(state.time, state.speeds[5]) for state in arm]).T
    np.testing.assert_allclose(speeds, np.clip(15 * (times - latency), 0, np.pi), atol=1e-5)


def test_dropped_frames_and_jitter_happen_as_set(rig, wall):
    rough = rig.changed({"disturbances": {"dropped_frames": 0.3, "latency_jitter": 0.02}})
    twin = Twin(rough, wall, 0)
    command = JointCommand(0.0, np.array([0, 0, 0, 0, 0, 0.1]))
    start, readings = twin.at_rest().arm[-1], [twin.step(None if step else command) for step in range(200)]
    assert sum(len(each.frames) for each in readings) == pytest.approx(0.7 * 600, rel=0.1)
    began = 4.0 - (readings[-1].arm[-1].angles[5] - start.angles[5]) / 0.1 - 0.05 / 15
    assert 0.0301 < began < 0.05
