"""An arm that moves as the twin's does behind a supervisor, with its own measure of the limits."""

import itertools

import numpy as np
import pytest

from capsule_nav.arm.kinematics import arm_model, epm_twist, forward, inverse, joint_speeds_for, lowest_wrist
from capsule_nav.arm.motion import empty_queue, enqueue, follow
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.safety.supervisor import Supervisor
from capsule_nav.signals import ArmState, CapsuleState, JointCommand

TOP = 0.09
OUTLINE = np.array(list(itertools.product((-0.63, -0.49), (-0.11, 0.11), (0.0, TOP))))


@pytest.fixture(scope="session")
def capsule_at():
    def make(position, yaw=0.0):
        rotation = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
        return CapsuleState(0.0, np.array(position), rotation, np.zeros(3), np.zeros(3), np.eye(6) * 1e-8, False)

    return make


@pytest.fixture(scope="session")
def supervised():
    return SupervisedArm


class SupervisedArm:
    outline = OUTLINE

    def __init__(self, rig, angles=None, height=0.25):
        self.rig, self.model, self.supervisor = rig, arm_model(rig), Supervisor(rig, OUTLINE)
        self.angles = inverse(self.model, (-0.56, 0.0, height), (1.0, 0.0, 0.0)) if angles is None else np.array(angles)
        self.speeds, self.time, self.past = np.zeros(6), 0.0, []
        self._queue = empty_queue()

    @property
    def state(self):
        return ArmState(self.time, self.angles.copy(), self.speeds.copy())

    @property
    def pose(self):
        return forward(self.model, self.angles)

    @property
    def epm_path(self):
        return np.array([forward(self.model, state.angles).epm for state in self.past])

    def moving(self, *velocity):
        """A command that moves the EPM at this velocity."""
        speeds = np.zeros(6)
        joint_speeds_for(self.pose, tuple(map(float, velocity)), (0.0, 0.0, 0.0), speeds)
        return JointCommand(self.time, speeds)

    def step(self, command, arm="own", **more):
        sent = self.supervisor.update(command, self.state if arm == "own" else arm, self.time, **more)
        enqueue(self._queue, self.time, sent.time + self.rig.loop.latency, sent.speeds)
        for _ in range(2):
            follow(self.model, self._queue, self.time, self.time + 0.01, self.angles, self.speeds)
            self.time += 0.01
            self.past.append(self.state)
        return sent

    def worst(self):
        """The extremes of everything that has a limit, over the motion so far."""
        poses = [forward(self.model, state.angles) for state in self.past]
        epm = np.array([pose.epm for pose in poses])
        joints = np.array([(*pose.origins[2:], pose.flange, pose.epm) for pose in poses])
        axis = np.linspace(joints[:, :-1], joints[:, 1:], 12).reshape(-1, 3)
        boxes = self.rig.safety.obstacles.values()
        to_boxes = [np.linalg.norm(axis - axis.clip(box.low, box.high), axis=1).min() for box in boxes]
        rays = load_calibration(self.rig).sensor_positions - epm[:, None]
        distance = np.linalg.norm(rays, axis=2)
        cosine = np.einsum("nsd,nd->ns", rays, [pose.moment for pose in poses]) / distance
        return {
            "epm": epm[:, 2].min() - TOP,
            "wrist": min(map(lowest_wrist, poses)) - TOP,
            "obstacle": min(to_boxes, default=np.inf),
            "base": np.linalg.norm(epm - (0, 0, self.rig.arm.d1), axis=1).min(),
            "field": (1e-7 * self.rig.epm.moment * np.sqrt(1 + 3 * cosine**2) / distance**3).max(),
            "angle": max(np.abs(state.angles).max() for state in self.past),
            "joint speed": max(np.abs(state.speeds).max() for state in self.past),
            "speed": max(np.linalg.norm(epm_twist(p, s.speeds)[0]) for p, s in zip(poses, self.past, strict=True)),
        }
