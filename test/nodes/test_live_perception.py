"""Which poses the perception node takes on the wall clock."""

from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")

from capsule_nav.bags import topics
from capsule_nav.nodes import messages, perception
from capsule_nav.signals import CameraFrame, CapsuleState


def test_it_takes_no_pose_before_the_arming_and_skips_none_after():
    def arrive(state, *times):
        capsules = [
            CapsuleState(time, np.ones(3), np.eye(3), np.ones(3), np.ones(3), np.eye(6), False) for time in times
        ]
        heard[topics.TRACKING] = [messages.write_tracking(each.time, each) for each in capsules]
        heard[topics.CAPSULE] = list(map(messages.write_odometry, capsules))
        heard[topics.OPERATION] = state and messages.diagnostics(
            times[0], "safety", state, messages.OK, {"state": state}
        )
        heard[topics.IMAGE] = messages.write_image(CameraFrame(times[0], np.zeros((8, 8, 3), np.uint8)))
        return next(percepts)

    heard, poses = {}, []
    port = SimpleNamespace(
        wait=heard.get,
        arrived=heard.get,
        newest=lambda topic, *_: heard[topic],
        at=lambda topic, _: heard[topic].pop(0),
    )
    percepts = perception._live(port, SimpleNamespace(add_pose=poses.append, update=lambda frame: frame.time))
    assert [arrive(None, 1.0), arrive("idle", 2.0), arrive("arming", 3.0), arrive(None, 4.0, 5.0)] == [1, 2, 3, 4]
    assert [pose.time for pose in poses] == [3, 4, 5]
