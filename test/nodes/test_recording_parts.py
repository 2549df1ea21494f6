"""The run folder's rows and the latency, from readings at the devices' own times."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

from capsule_nav.bags.steps import Resampler
from capsule_nav.signals import ArmState


def test_uneven_readings_become_even_rows_from_zero():
    rows, times = Resampler(0.02, has_truth=False), np.delete(np.arange(-0.021, 0.2, 0.008), [9, 10, 11])
    found = []
    for time in times:
        rows.arm.append(ArmState(time, np.full(6, 2 * time), np.full(6, 2.0)))
        found += [state for _, arm in rows.periods(lag=0.05) for state in arm]
    np.testing.assert_allclose([state.time for state in found], np.arange(29) * 0.005, atol=1e-12)
    np.testing.assert_allclose([state.angles[0] for state in found], np.arange(29) * 0.01, atol=1e-12)


def test_a_skipped_frame_counts_until_the_next_command():
    pytest.importorskip("rclpy")
    from capsule_nav.bags import readers, topics
    from capsule_nav.nodes import messages
    from capsule_nav.nodes.latency import Latency
    from capsule_nav.signals import JointCommand

    frames, answered = [-0.02, 0.02, 0.04, 0.06, 0.08], [-0.02, 0.02, 0.06]
    heard = {
        topics.ARRIVAL: [messages.write_cycle(time + 0.001, readers.stamp_of(time)) for time in frames],
        topics.CYCLE: [messages.write_cycle(time - 0.003, readers.stamp_of(time)) for time in frames],
        topics.SENT: [
            messages.write_command(JointCommand(time - 0.003, np.zeros(6)), now=time + 0.005) for time in answered
        ],
    }
    latency = Latency(readers.stamp_of(0.0))
    for topic in (topics.ARRIVAL, topics.SENT, topics.CYCLE):
        latency.take(SimpleNamespace(arrived=defaultdict(list, {topic: heard[topic]}).__getitem__))
    summary = latency.summary()
    assert (summary["cycles"], summary["median"], summary["max"]) == (3, pytest.approx(0.004), pytest.approx(0.024))
