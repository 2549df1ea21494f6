"""A node's topics as queues that it can wait on, so that what it does never depends on the order of arrival."""

import math
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import rclpy
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from capsule_nav.bags.decoding import stamp_in
from capsule_nav.bags.readers import stamp_of
from capsule_nav.bags.topics import NAMESPACE, Topic
from capsule_nav.nodes.lifeline import BEAT, Lifeline
from capsule_nav.nodes.table import NO_LOG_FILES, OPEN_TOPICS, Graph

Tap = Callable[[Topic, int | None, bytes], None]  # a serialised message, with its stamp if it is part of a stream

POLL = 0.02
PRIORITY = 20  # under that of interrupt threads
OLDEST = 10 * 10**9  # ns before its start that a node on the wall clock takes a message from
CLOCK_SLACK = 0.05  # how far a device's stamp may run ahead of this host's clock


class Stopped(Exception):
    """Raised out of any wait once the node has been told to stop."""


class Port:
    """Stamps are nanoseconds on the ROS clock. A `live` port runs on the wall clock, and the others in lockstep."""

    def __init__(self, name: str, graph: Graph, namespace: str, lifeline: Lifeline, live: bool = False) -> None:
        self.name, self.lifeline, self.spec, self.live, self._graph = name, lifeline, graph[name], live, graph
        self.tap: Tap | None = None  # sees all that the node receives
        self.passwords: dict[Topic, bytes] = {}  # a message without its topic's is another scan's
        self._namespace, self._clock_offset = namespace, stamp_of(0.0)
        self._queues: dict[Topic, deque[tuple[int, bytes]]] = {topic: deque() for topic in self.spec.subscribes}
        self._newest = dict.fromkeys(self.spec.subscribes, self._now() - OLDEST if live else 0)
        self._senders = Counter(topic for spec in graph.values() for topic in spec.publishes)

    def open(self) -> None:
        """Starts rclpy, which holds up the process's other threads for a while."""
        rclpy.init(args=NO_LOG_FILES, signal_handler_options=SignalHandlerOptions.NO)
        namespace = self._namespace
        self.node = node = rclpy.create_node(self.name, namespace=namespace, start_parameter_services=False)
        self._publishers = {
            topic: node.create_publisher(message_type(topic), topic_name(topic, namespace), qos(topic))
            for topic in self.spec.publishes
        }
        self._subscriptions = {
            topic: node.create_subscription(
                message_type(topic), topic_name(topic, namespace), lambda _: None, qos(topic)
            )
            for topic in self.spec.subscribes
        }
        # Waits on the one topic that is needed, as rclpy.wait_for_message does. An executor would wake for every
        # message, at more cost than the node's own work.
        self._wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)

    def connect(self) -> None:
        """Returns once every node of the graph has matched all its topics."""
        if not rclpy.ok():
            self.open()
        self._wait(self._matched)
        if self.live and not self.spec.niceness:
            self.lifeline.note(real_time_priority=hurry())
        self.lifeline.pulse.connected = True
        self.lifeline.beat()
        self._wait(lambda: self.lifeline.started)

    def close(self) -> None:
        if rclpy.ok():
            self.node.destroy_node()
            rclpy.shutdown()

    def check(self) -> None:
        if self.lifeline.stop is not None:
            raise Stopped

    def idle(self, seconds: float = math.inf) -> None:
        self._wait(lambda: False, seconds=seconds)

    def publish(self, topic: Topic, message: Any) -> None:
        self._publishers[topic].publish(message)
        self.lifeline.pulse.published += 1

    def wait(self, topic: Topic, seconds: float = math.inf) -> bool:
        """Returns whether a message is there to be taken."""
        return self._wait(lambda: bool(self._queues[topic]), topic, seconds)

    def next(self, topic: Topic) -> Any:
        """Waits for the oldest message not yet taken."""
        self.wait(topic)
        return self._take(topic)

    def through(self, topic: Topic, stamp: int) -> list[Any]:
        """Waits for a stream to reach the stamp, and takes its messages up to there."""
        self._wait(lambda: self._newest[topic] >= stamp, topic)
        return self.arrived(topic, stamp)

    def at(self, topic: Topic, stamp: int) -> Any:
        """Waits for a stream's first message at or after the stamp, and drops the earlier ones."""
        self._wait(lambda: self._newest[topic] >= stamp, topic)
        queue = self._queues[topic]
        while queue and queue[0][0] < stamp:
            queue.popleft()
        return self.next(topic)

    def arrived(self, topic: Topic, until: float = math.inf) -> list[Any]:
        """Takes what is there up to that stamp, without waiting."""
        self._collect(topic)
        queue, taken = self._queues[topic], []
        while queue and queue[0][0] <= until:
            taken.append(self._take(topic))
        return taken

    def newest(self, topic: Topic, until: float = math.inf) -> Any:
        """The last of what `arrived` would give, or None."""
        self._collect(topic)
        queue = self._queues[topic]
        while len(queue) > 1 and queue[1][0] <= until:
            queue.popleft()
        return self._take(topic) if queue and queue[0][0] <= until else None

    def current(self, topic: Topic, stamp: int) -> Any:
        """A cycle's message, which is waited for in lockstep. On the wall clock: the newest up to then, or None."""
        return self.newest(topic, stamp) if self.live else self.at(topic, stamp)

    def upcoming(self, topic: Topic) -> Any:
        """Waits for the message to work on: the oldest in lockstep. On the wall clock, a late node skips ahead."""
        self.wait(topic)
        return self.newest(topic) if self.live else self._take(topic)

    def discard(self, topics: Iterable[Topic], until: float = math.inf) -> None:
        """Shows the tap what has arrived on these topics, and drops it up to that stamp."""
        for topic in topics:
            self._collect(topic)
            queue = self._queues[topic]
            while queue and queue[0][0] <= until:
                queue.popleft()

    def _take(self, topic: Topic) -> Any:
        return deserialize_message(self._queues[topic].popleft()[1], self._subscriptions[topic].msg_type)

    def _wait(self, done: Callable[[], bool], topic: Topic | None = None, seconds: float = math.inf) -> bool:
        deadline = time.monotonic() + seconds
        if topic is not None and not done():
            self._collect(topic)
        self.lifeline.pulse.waiting = True
        while self.lifeline.stop is None and not done() and (left := deadline - time.monotonic()) > 0:
            if topic is None:
                time.sleep(min(POLL, left))
            else:
                self._wait_set.clear_entities()
                self._wait_set.add_subscription(self._subscriptions[topic].handle)
                self._wait_set.wait(round(min(BEAT, left) * 1e9))
                self._collect(topic)
        self.lifeline.pulse.waiting = False
        self.check()
        return done()

    def _collect(self, topic: Topic) -> None:
        subscription = self._subscriptions[topic]
        shared = self.live and topic not in OPEN_TOPICS and subscription.get_publisher_count() > self._senders[topic]
        if shared:
            self._report_stranger(topic)
        while taken := subscription.handle.take_message(subscription.msg_type, True):
            if topic.stream or not shared:  # without a stamp there is no telling whose it is
                self._receive(topic, taken[0])

    def _receive(self, topic: Topic, data: bytes) -> None:
        if self.passwords.get(topic, b"") not in data:
            self._report_stranger(topic)
            return
        stamp = stamp_in(data) if topic.stream else None
        if stamp is not None:
            if stamp <= self._newest[topic] or (self.live and stamp > self._now() + CLOCK_SLACK * 1e9):
                text = f"{topic.name}: dropped a message whose stamp is zero, in the future or not after the last"
                self.node.get_logger().warning(text, throttle_duration_sec=5.0)
                return
            self._newest[topic] = stamp
        self._queues[topic].append((stamp or 0, data))
        if self.tap:
            self.tap(topic, stamp, data)

    def _report_stranger(self, topic: Topic) -> None:
        self.lifeline.report("second-publisher", f"another program publishes {topic.name}; end it")

    def _now(self) -> int:
        return self._clock_offset + time.monotonic_ns()

    def _matched(self) -> bool:
        for topic, publisher in self._publishers.items():
            wanted = {name for name, spec in self._graph.items() if topic in spec.subscribes}
            if publisher.get_subscription_count() < len(wanted):
                return False
            # By name too, as a viewer also counts as a subscriber.
            if not wanted <= {
                info.node_name for info in self.node.get_subscriptions_info_by_topic(publisher.topic_name)
            }:
                return False
        return all(each.get_publisher_count() >= self._senders[topic] for topic, each in self._subscriptions.items())


def hurry() -> bool:
    """Puts this process's threads ahead of all ordinary ones, where the user may (`ulimit -r`)."""
    for thread in Path("/proc/self/task").iterdir():
        try:
            os.sched_setscheduler(int(thread.name), os.SCHED_FIFO, os.sched_param(PRIORITY))
        except PermissionError:
            return False
        except ProcessLookupError:
            continue
    return True


def message_type(topic: Topic) -> Any:
    package, _, name = topic.type.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def topic_name(topic: Topic, namespace: str) -> str:
    """Only the host's first scan has the global topics."""
    return topic.name if namespace == NAMESPACE else topic.name.lstrip("/")


def qos(topic: Topic) -> QoSProfile:
    durability = DurabilityPolicy.TRANSIENT_LOCAL if topic.latched else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=topic.depth, durability=durability)
