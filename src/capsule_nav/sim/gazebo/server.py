"""Gazebo's server, stepped from outside. A script for Gazebo's own Python, so it imports nothing of this package.

Arguments: the world's folder, the descriptors of the step and image sockets, then the joints' names.
Before each step it sends the state and waits for the order. The layouts are those of `process.py`.
"""

import os
import shutil
import signal
import socket
import struct
import sys
import traceback
from array import array
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gz.math8 import Vector3d  # first: the other bindings use its types

# isort: split
from gz.msgs11.boolean_pb2 import Boolean
from gz.msgs11.image_pb2 import Image
from gz.msgs11.light_pb2 import Light
from gz.sim9 import Joint, Link, Model, TestFixture, World, world_entity
from gz.transport14 import Node

# Ogre divides a light by 0.5 + this × distance², so it must be large for an inverse square within millimetres.
FALLOFF = 1e6
REQUEST_TIMEOUT_MS = 60_000


class Stepper:
    def __init__(self, folder: str, steps: int, images: int, joint_names: list[str]) -> None:
        self._folder, self._joint_names = folder, joint_names
        self._steps, self._images = Connection(steps), Connection(images)
        self._joints: list[Joint] = []
        self._lamp = 0.0
        self._node = Node()
        _keep_discovery_on_loopback()
        self._node.subscribe(Image, "/camera", self._pass_on)

    def run(self) -> None:
        fixture = TestFixture(f"{self._folder}/world.sdf")
        fixture.on_pre_update(self._before_step)
        fixture.finalize()
        fixture.server().run(True, 0, False)
        self._end()

    def _before_step(self, _: Any, world: Any) -> None:
        try:
            if self._joints:
                self._steps.send_bytes(self._state(world))
                self._obey(world, array("d", self._steps.recv_bytes()))
            else:
                self._place_arm(world, array("d", self._steps.recv_bytes()))
        except (EOFError, ConnectionError):
            self._end()
        except Exception:
            traceback.print_exc()
            self._end()

    def _place_arm(self, world: Any, angles: "array[float]") -> None:
        arm, capsule = (Model(World(world_entity(world)).model_by_name(world, name)) for name in ("arm", "capsule"))
        self._flange, self._capsule = Link(arm.link_by_name(world, "wrist_3_link")), Link(capsule.canonical_link(world))
        self._capsule.enable_velocity_checks(world, True)
        self._joints = [Joint(arm.joint_by_name(world, name)) for name in self._joint_names]
        for joint, angle in zip(self._joints, angles, strict=True):
            joint.enable_position_check(world, True)
            joint.reset_position(world, [angle])
            joint.set_velocity(world, [0.0])

    def _state(self, world: Any) -> "array[float]":
        state = array("d", [joint.position(world)[0] for joint in self._joints])
        for link in (self._flange, self._capsule):
            pose = link.world_pose(world)
            turn = pose.rot()
            state.extend((pose.x(), pose.y(), pose.z(), turn.x(), turn.y(), turn.z(), turn.w()))
        for vector in (self._capsule.world_linear_velocity(world), self._capsule.world_angular_velocity(world)):
            state.extend((vector.x(), vector.y(), vector.z()))
        return state

    def _obey(self, world: Any, order: "array[float]") -> None:
        for joint, speed in zip(self._joints, order, strict=False):
            joint.set_velocity(world, [speed])
        self._capsule.add_world_wrench(world, Vector3d(*order[6:9]), Vector3d(*order[9:12]))
        if order[12] != self._lamp:
            self._lamp = order[12]
            # Light.set_intensity would zero the range and the falloff.
            light = Light(name="lamp", parent_id=self._capsule.entity(), type=Light.POINT, range=10.0)
            light.intensity, light.attenuation_quadratic = self._lamp * FALLOFF, FALLOFF
            for colour in (light.diffuse, light.specular):
                colour.r = colour.g = colour.b = colour.a = 1.0
            self._node.request("/world/bench/light_config", light, Light, Boolean, REQUEST_TIMEOUT_MS)

    def _pass_on(self, image: Image) -> None:
        stamp = image.header.stamp
        self._images.send_bytes(struct.pack("d", stamp.sec + stamp.nsec / 1e9) + image.data)

    def _end(self) -> None:
        """Also when the owner was killed: the folder holds a patient's anatomy."""
        shutil.rmtree(self._folder, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)  # the window too


def _keep_discovery_on_loopback() -> None:
    """Whatever GZ_IP says, it listens on every interface, and tells its topics to any host that asks."""
    for descriptor in list(Path("/proc/self/fd").iterdir()):
        # One may have been closed since. Before Linux 5.7, only root may do this.
        with suppress(OSError):
            if descriptor.is_socket():
                with socket.socket(fileno=os.dup(int(descriptor.name))) as opened:
                    if (opened.family, opened.type) == (socket.AF_INET, socket.SOCK_DGRAM):
                        opened.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


if __name__ == "__main__":
    Stepper(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]).run()
