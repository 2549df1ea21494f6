"""Another ROS program on the host, until its input ends: a `joystick`, or a `stranger` that sends joint commands."""

import select
import sys
import time

from capsule_nav.nodes.network import on_loopback

role, namespace = sys.argv[1:]
with on_loopback():
    import rclpy
    from sensor_msgs.msg import Joy
    from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

    rclpy.init()
    node = rclpy.create_node(role, namespace=namespace)
    if role == "joystick":
        publisher = node.create_publisher(Joy, "/joy" if namespace == "/capsule_nav" else "joy", 10)
        message = Joy(axes=[0.0, 0.0, 0.0, 0.6, 0.0, 0.0, 0.0, 0.0], buttons=[0] * 8)  # turn to the left
    else:
        publisher = node.create_publisher(JointTrajectory, "joint_command", 10)
        names = [
            f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
        ]
        message = JointTrajectory(joint_names=names, points=[JointTrajectoryPoint(velocities=[1.0] + [0.0] * 5)])
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        if role == "joystick":  # the button counts only after a release, and a held-up scan needs another
            message.buttons[4] = int(time.monotonic() % 3.0 > 0.3)
        message.header.stamp = node.get_clock().now().to_msg()
        publisher.publish(message)
    rclpy.shutdown()
