import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from capsule_nav.arm.kinematics import arm_model, epm_twist, forward, inverse, joint_speeds_for, manipulability
from capsule_nav.vectors import heading_of

ANGLES = np.random.default_rng(0).uniform(-np.pi, np.pi, (10, 6))


def flange_rotation(pose):
    return Rotation.from_matrix(np.column_stack([pose.x, pose.y, pose.z]))


def jacobian(pose):
    return np.array([np.concatenate(epm_twist(pose, speeds)) for speeds in np.eye(6)]).T


@pytest.mark.parametrize("angles", ANGLES)
def test_forward_is_the_product_of_the_dh_transforms(rig, angles):
    arm, frame = rig.arm, np.eye(4)
    table = [(0, arm.d1, 90), (arm.a2, 0, 0), (arm.a3, 0, 0), (0, arm.d4, 90), (0, arm.d5, -90), (0, arm.d6, 0)]
    for angle, (a, d, alpha) in zip(angles, table, strict=True):
        link = np.eye(4)
        link[:3, :3] = Rotation.from_euler("ZX", [angle, np.radians(alpha)]).as_matrix()
        link[:3, 3] = a * np.cos(angle), a * np.sin(angle), d
        frame = frame @ link
    pose = forward(arm_model(rig), angles)
    np.testing.assert_allclose(np.column_stack([pose.x, pose.y, pose.z, pose.flange]), frame[:3], atol=1e-12)


@pytest.mark.parametrize("angles", ANGLES)
def test_jacobian_matches_finite_differences(rig, angles):
    arm = arm_model(rig)
    pose, columns = forward(arm, angles), []
    for nudge in np.eye(6) * 1e-7:
        moved = forward(arm, angles + nudge)
        turn = (flange_rotation(moved) * flange_rotation(pose).inv()).as_rotvec()
        columns.append(np.concatenate([np.subtract(moved.epm, pose.epm), turn]) / 1e-7)
    np.testing.assert_allclose(jacobian(pose), np.transpose(columns), atol=1e-6)


@pytest.mark.parametrize("angles", ANGLES)
def test_closed_forms_match_the_jacobians_inverse_and_determinant(rig, angles):
    pose, speeds = forward(arm_model(rig), angles), np.zeros(6)
    joint_speeds_for(pose, (0.1, -0.2, 0.3), (0.4, 0.5, -0.6), speeds)
    np.testing.assert_allclose(jacobian(pose) @ speeds, [0.1, -0.2, 0.3, 0.4, 0.5, -0.6], atol=1e-8)
    assert manipulability(pose) == pytest.approx(abs(np.linalg.det(jacobian(pose))))


@pytest.mark.parametrize("yaw", [-3.0, -1.0, 0.5, 2.0])
@pytest.mark.parametrize("pitch", [-0.7, 0.0, 0.7])
def test_inverse_reaches_the_pose_with_the_elbow_up(rig, yaw, pitch):
    arm, epm, moment = arm_model(rig), (-0.5, 0.1, 0.2), heading_of(yaw, pitch)
    pose = forward(arm, inverse(arm, epm, moment))
    np.testing.assert_allclose([pose.epm, pose.x], [epm, moment], atol=1e-9)
    assert pose.origins[2][2] > 0.3


def test_inverse_is_nan_out_of_reach(rig):
    assert np.isnan(inverse(arm_model(rig), (-1.5, 0.0, 0.2), (1.0, 0.0, 0.0))).any()
