from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from capsule_nav.arm.description import robot_description
from capsule_nav.arm.kinematics import JOINT_NAMES, arm_model, forward
from capsule_nav.bags.readers import BASE, CAPSULE_FRAME, OPTICAL_FRAME
from capsule_nav.optics import lens_pose
from capsule_nav.settings.rig import load_rig

UR5E = {"arm": {"d1": 0.1625, "a3": -0.3922, "d4": 0.1333, "d5": 0.0997, "d6": 0.0996}, "epm": {"mount_distance": 0.12}}


def pose_of(robot, link, angles):
    """As the URDF specification has it, in the root's frame."""
    joint = robot.find(f"joint/child[@link='{link}']/..")
    if joint is None or joint.get("type") == "floating":
        return np.eye(4)
    xyz, rpy = (np.array(joint.find("origin").get(name).split(), float) for name in ("xyz", "rpy"))
    rotation = Rotation.from_euler("xyz", rpy)
    if joint.get("type") == "revolute":
        axis = np.array(joint.find("axis").get("xyz").split(), float)
        rotation = rotation * Rotation.from_rotvec(axis * angles[JOINT_NAMES.index(joint.get("name"))])
    step = np.block([[rotation.as_matrix(), xyz[:, None]], [np.eye(4)[3:]]])
    return pose_of(robot, joint.find("parent").get("link"), angles) @ step


@pytest.fixture(scope="module")
def robot(rig):
    return ElementTree.fromstring(robot_description(rig))


@pytest.mark.parametrize("changes", [{}, UR5E])
def test_the_description_agrees_with_our_kinematics(changes):
    rig = load_rig().changed(changes, "test")
    robot = ElementTree.fromstring(robot_description(rig))
    for angles in np.random.default_rng(0).uniform(-6, 6, (20, 6)):
        ours = forward(arm_model(rig), angles)
        tool, epm = (np.linalg.solve(pose_of(robot, BASE, angles), pose_of(robot, x, angles)) for x in ("tool0", "epm"))
        np.testing.assert_allclose(tool[:3].T, [ours.x, ours.y, ours.z, ours.flange], atol=1e-12)
        np.testing.assert_allclose(epm[:3].T[[0, 3]], [ours.moment, ours.epm], atol=1e-12)


def test_frames_lie_as_the_ur_drivers_do(robot):
    base_link, base, flange, tool = (pose_of(robot, x, np.ones(6)) for x in ("base_link", BASE, "flange", "tool0"))
    np.testing.assert_allclose(np.linalg.solve(base_link, base), np.diag([-1, -1, 1, 1]), atol=1e-12)
    np.testing.assert_allclose(flange[:, [0, 3]], tool[:, [2, 3]], atol=1e-12)  # x points out of the flange
    assert pose_of(robot, "tool0", np.zeros(6))[:3, 3] @ base_link[:3, 0] > 0.8  # stretched out forwards


def test_the_optical_frame_is_the_one_that_perception_uses(rig, robot):
    lens = lens_pose(rig, np.zeros(3), np.eye(3))
    optical = pose_of(robot, OPTICAL_FRAME, None)
    np.testing.assert_allclose(optical[:3], np.column_stack([lens.rotation, lens.position]), atol=1e-12)


def test_it_is_one_tree_in_which_the_capsule_floats(rig, robot):
    children = [joint.find("child").get("link") for joint in robot.findall("joint")]
    assert sorted([*children, "world"]) == sorted(link.get("name") for link in robot.findall("link"))
    floating = robot.find("joint[@type='floating']")
    assert (floating.find("parent").get("link"), floating.find("child").get("link")) == (BASE, CAPSULE_FRAME)
    limits = {(float(x.get("upper")), float(x.get("velocity"))) for x in robot.iter("limit")}
    assert limits == {(rig.arm.joint_range, rig.arm.joint_speed)}
