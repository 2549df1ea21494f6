import magpylib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from capsule_nav.magnetics.array_layout import array_pose, sensor_points
from capsule_nav.magnetics.cube import cube_field
from capsule_nav.sim.magnetometers import SimulatedArray
from capsule_nav.vectors import as_vec

EXACT = {"hidden_errors": {"sensor_gain": 0, "sensor_offset": 0}}


def cube(moment, **placement):
    return magpylib.magnet.Cuboid(dimension=[0.05] * 3, magnetization=(moment / 0.05**3, 0, 0), **placement)


def history(epm_height, epm_speed=0.0):
    capsule = [-0.55, 0.02, 0.05, 0, 0.55, 0]
    times = np.arange(-0.05, 2, 0.01)
    return np.array([[t, *capsule, -0.56 + epm_speed * t, 0, epm_height, 119.36, 0, 0, 0, 0, -1] for t in times])


def expected_field(rig, epm_height, epm_shifts=0.0):
    sensors = array_pose(rig)[1] + sensor_points(rig)
    capsule = magpylib.misc.Dipole(moment=(0, 0.55, 0), position=(-0.55, 0.02, 0.05)).getB(sensors)
    epm = cube(119.36, position=(-0.56, 0, epm_height)).getB(sensors - np.outer(epm_shifts, (1, 0, 0)))
    return capsule + epm + rig.array.earth_field


def test_cube_field_agrees_with_magpylib_near_and_far():
    rng = np.random.default_rng(0)
    on_face_planes = [(0.025, 0.025, -0.1), (-0.1, 0.025, -0.025), (0, 0, 0.03), (0.03, 0, 0)]
    points = [p for p in rng.normal(0, 0.08, (100, 3)) if np.abs(p).max() > 0.026]
    on_face_planes += [p * 0.0251 / np.abs(p).max() for p in rng.normal(size=(500, 3))]  # where the phase wraps
    for turn, offsets in ((Rotation.identity(), on_face_planes), (Rotation.from_rotvec((0.4, -1, 2)), points)):
        moment, z_axis = as_vec(turn.apply((100, 0, 0))), as_vec(turn.apply((0, 0, 1)))
        fields = [cube_field(as_vec(offset), moment, z_axis, 0.05) for offset in offsets]
        np.testing.assert_allclose(fields, cube(100, orientation=turn).getB(offsets), rtol=1e-6, atol=1e-10)


def test_readings_are_the_field_with_noise_in_whole_counts(rig):
    array = SimulatedArray(rig.changed(EXACT), np.random.default_rng(0))
    fields = np.array([array.read(t, history(0.3)).field for t in np.arange(100) / 150])
    np.testing.assert_allclose(fields.mean(axis=0), expected_field(rig, 0.3), atol=0.2e-6)
    assert fields.std(axis=0).mean() == pytest.approx(rig.array.noise, rel=0.05)
    np.testing.assert_allclose(fields / rig.array.resolution, np.rint(fields / rig.array.resolution), atol=1e-6)


def test_each_sensor_sees_the_moving_epm_at_its_own_time(rig):
    array = SimulatedArray(rig.changed(EXACT), np.random.default_rng(0))
    frame = array.read(0.0, history(0.25, epm_speed=0.5))
    assert frame.time == array.errors.clock != 0
    assert np.ptp(frame.age) > 0.004
    assert np.abs(frame.field - expected_field(rig, 0.25, -0.5 * frame.age)).max() < 2e-6
    assert np.abs(frame.field - expected_field(rig, 0.25)).max() > 10e-6


def test_an_array_of_more_sensors_than_lanes_reads_alike_frame_by_frame_and_at_once(rig):
    large = rig.changed(EXACT).changed({"array": {"rows": 7, "columns": 7}})
    singly, at_once = (SimulatedArray(large, np.random.default_rng(0)) for _ in range(2))
    for time, frame in zip((0.0, 0.003, 0.01), at_once.frames((0.0, 0.003, 0.01), history(0.3)), strict=True):
        assert np.array_equal(frame.field, singly.read(time, history(0.3)).field)
        assert np.abs(frame.field - expected_field(large, 0.3)).max() < 2e-6


def test_a_sample_is_held_until_the_next(rig):
    array = SimulatedArray(rig, np.random.default_rng(0))
    first, second = (array.read(t, history(0.3)).field for t in (0.0, 0.003))
    assert 5 < (first == second).all(axis=1).sum() < 20


def test_sensors_saturate_and_dead_ones_read_zero(rig):
    array = SimulatedArray(rig.changed({"disturbances": {"dead_sensors": [7]}}), np.random.default_rng(0))
    field = array.read(0.0, history(0.12)).field
    assert np.abs(field).max() == pytest.approx(rig.array.full_scale, abs=rig.array.resolution)
    assert np.flatnonzero(~field.any(axis=1)).tolist() == [7]
