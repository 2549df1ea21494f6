"""A node's topics as queues that it can wait on, so that what it does never depends on the order of arrival."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, Self

import rclpy
from builtin_interfaces.msg import Time
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from capsule_nav.nodes.lifeline import BEAT, Lifeline
from capsule_nav.nodes.messages import nanoseconds
from capsule_nav.nodes.table import NAMESPACE, Graph, Topic

Tap = Callable[[Topic, int | None, bytes], None]  # a serialised message, with its stamp if it is part of a stream


class Stopped(Exception):
    """Raised out of any wait once the node has been told to stop."""


class Port:
    """Stamps are nanoseconds on the ROS clock."""

    def __init__(self, name: str, graph: Graph, namespace: str, lifeline: Lifeline) -> None:
        self.lifeline, self.spec, self._graph = lifeline, graph[name], graph
        self.tap: Tap | None = None  # sees all that the node receives
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        self._node = node = rclpy.create_node(name, namespace=namespace, start_parameter_services=False)
        self._queues: dict[Topic, deque[tuple[int, bytes]]] = {topic: deque() for topic in self.spec.subscribes}
        self._newest = dict.fromkeys(self.spec.subscribes, 0)
        self._publishers = {
            topic: node.create_publisher(_message_type(topic), _name(topic, namespace), _qos(topic))
            for topic in self.spec.publishes
        }
        self._subscriptions = {
            topic: node.create_subscription(_message_type(topic), _name(topic, namespace), lambda _: None, _qos(topic))
            for topic in self.spec.subscribes
        }
        # Waits on the one topic that is needed, as rclpy.wait_for_message does. An executor would wake for every
        # message, at more cost than the node's own work.
        self._wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._node.destroy_node()
        rclpy.shutdown()

    def connect(self) -> None:
        """Returns once every node of the graph has matched all its topics."""
        self._wait(self._matched)
        self.lifeline.pulse.connected = True
        self._wait(lambda: self.lifeline.started)

    def publish(self, topic: Topic, message: Any) -> None:
        self._publishers[topic].publish(message)
        self.lifeline.pulse.published += 1

    def next(self, topic: Topic) -> Any:
        """Waits for the oldest message not yet taken."""
        queue = self._queues[topic]
        self._wait(lambda: bool(queue), topic)
        return deserialize_message(queue.popleft()[1], self._subscriptions[topic].msg_type)

    def through(self, topic: Topic, stamp: int) -> list[Any]:
        """Waits for a stream to reach the stamp, and takes its messages up to there."""
        self._wait(lambda: self._newest[topic] >= stamp, topic)
        return [self.next(topic) for _ in range(sum(own <= stamp for own, _ in self._queues[topic]))]

    def at(self, topic: Topic, stamp: int) -> Any:
        """Waits for a stream's first message at or after the stamp, and drops the earlier ones."""
        self._wait(lambda: self._newest[topic] >= stamp, topic)
        queue = self._queues[topic]
        while queue[0][0] < stamp:
            queue.popleft()
        return self.next(topic)

    def discard(self, topics: Iterable[Topic]) -> None:
        """Shows the tap what has arrived on these topics, and drops it."""
        for topic in topics:
            self._collect(topic)
            self._queues[topic].clear()

    def _wait(self, done: Callable[[], bool], topic: Topic | None = None) -> None:
        self.lifeline.pulse.waiting = True
        while self.lifeline.stop is None and not done():
            if topic is None:
                time.sleep(BEAT)
            else:
                self._wait_set.clear_entities()
                self._wait_set.add_subscription(self._subscriptions[topic].handle)
                self._wait_set.wait(round(BEAT * 1e9))
                self._collect(topic)
        self.lifeline.pulse.waiting = False
        if self.lifeline.stop is not None:
            raise Stopped

    def _collect(self, topic: Topic) -> None:
        subscription = self._subscriptions[topic]
        while taken := subscription.handle.take_message(subscription.msg_type, True):
            self._receive(topic, taken[0])

    def _receive(self, topic: Topic, data: bytes) -> None:
        stamp = nanoseconds(deserialize_message(data, Time)) if topic.stream else None
        if stamp is not None:
            if stamp <= self._newest[topic]:
                text = f"{topic.name}: dropped a message whose stamp is zero or not after the last"
                self._node.get_logger().warning(text, throttle_duration_sec=5.0)
                return
            self._newest[topic] = stamp
        self._queues[topic].append((stamp or 0, data))
        if self.tap:
            self.tap(topic, stamp, data)

    def _matched(self) -> bool:
        for topic, publisher in self._publishers.items():
            wanted = {name for name, spec in self._graph.items() if topic in spec.subscribes}
            # By name too, as a viewer also counts as a subscriber.
            found = {info.node_name for info in self._node.get_subscriptions_info_by_topic(publisher.topic_name)}
            if not wanted <= found or publisher.get_subscription_count() < len(wanted):
                return False
        return all(subscription.get_publisher_count() for subscription in self._subscriptions.values())


def _name(topic: Topic, namespace: str) -> str:
    """Only the host's first scan has the global topics."""
    return topic.name if namespace == NAMESPACE else topic.name.lstrip("/")


def _message_type(topic: Topic) -> Any:
    package, _, name = topic.type.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def _qos(topic: Topic) -> QoSProfile:
    durability = DurabilityPolicy.TRANSIENT_LOCAL if topic.latched else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=topic.depth, durability=durability)
