"""Sends a goal to a running scan, as rviz2's Publish Point does, and waits for the answer."""

import time
from collections.abc import Sequence

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Point, PointStamped
from rclpy.node import Node
from rclpy.publisher import Publisher
from std_msgs.msg import Header

from capsule_nav.bags.topics import GOAL, GOAL_ANSWER
from capsule_nav.errors import InputError
from capsule_nav.nodes.port import qos, topic_name
from capsule_nav.nodes.services import ANSWERING, FINDING, operator_node

POLL = 0.05


def send(namespace: str, point: Sequence[float], frame: str) -> str:
    """Returns the answer. Raises InputError if the goal is refused, or no scan is there."""
    with operator_node(namespace) as node:
        answers: list[DiagnosticArray] = []
        node.create_subscription(DiagnosticArray, GOAL_ANSWER.name, answers.append, qos(GOAL_ANSWER))
        publisher = node.create_publisher(PointStamped, topic_name(GOAL, namespace), qos(GOAL))
        deadline = time.monotonic() + FINDING
        while not _is_heard(node, publisher):
            if time.monotonic() > deadline:
                raise InputError(f"no scan takes goals in {namespace}; is it running, on this host and ROS_DOMAIN_ID?")
            time.sleep(POLL)
        header, (x, y, z) = Header(stamp=node.get_clock().now().to_msg(), frame_id=frame), map(float, point)
        publisher.publish(PointStamped(header=header, point=Point(x=x, y=y, z=z)))
        deadline = time.monotonic() + ANSWERING
        while not (ours := [answer.status[0] for answer in answers if answer.header.stamp == header.stamp]):
            if time.monotonic() > deadline:
                raise InputError("the scan did not answer the goal, and may yet fly to it")
            rclpy.spin_once(node, timeout_sec=POLL)
        if ours[0].level != DiagnosticStatus.OK:
            raise InputError(ours[0].message)
        return ours[0].message


def _is_heard(node: Node, publisher: Publisher) -> bool:
    """By the planner, and by the recorder, so that the goal is in the bag."""
    listeners = {"planner", "recorder"}
    found = {info.node_name for info in node.get_subscriptions_info_by_topic(publisher.topic_name)}
    return listeners <= found and publisher.get_subscription_count() >= len(listeners)
