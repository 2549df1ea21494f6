"""Publishes points as another ROS program would. Each line of its input is a goal, and it prints the scan's answer."""

import json
import sys
import time

from capsule_nav.nodes.network import on_loopback

(namespace,) = sys.argv[1:]
with on_loopback():
    import rclpy
    from diagnostic_msgs.msg import DiagnosticArray
    from geometry_msgs.msg import Point, PointStamped
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from rclpy.time import Time

    rclpy.init()
    node, answers = rclpy.create_node("clicker", namespace=namespace), []
    latched = QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(DiagnosticArray, "goal/answer", answers.append, latched)
    topic = "/clicked_point" if namespace == "/capsule_nav" else "clicked_point"
    publisher = node.create_publisher(PointStamped, topic, latched)
    while publisher.get_subscription_count() < 2:
        time.sleep(0.05)
    for line in sys.stdin:
        (x, y, z), frame, age = json.loads(line)
        goal = PointStamped(point=Point(x=x, y=y, z=z))
        goal.header.frame_id = frame
        if age is not None:
            goal.header.stamp = Time(nanoseconds=time.time_ns() - int(age * 1e9)).to_msg()
        publisher.publish(goal)
        deadline = time.monotonic() + 300
        while not (ours := [answer for answer in answers if answer.header == goal.header]):
            assert time.monotonic() < deadline
            rclpy.spin_once(node, timeout_sec=0.1)
        print(ours[0].status[0].message, flush=True)
    rclpy.shutdown()
