"""Subscribes as rviz2 would with our layout, until its input is closed. Prints the last that each display got."""

import json
import select
import sys
from pathlib import Path

import numpy as np
import rclpy
import yaml
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from capsule_nav.nodes.viewer import LAYOUT

# What rviz_default_plugins declares for each class of display.
TYPES = {"Image": Image, "Marker": Marker, "MarkerArray": MarkerArray, "PointCloud2": PointCloud2}


def described(message):
    if isinstance(message, MarkerArray):
        parts = [described(marker) for marker in message.markers]
        return {"frames": [part["frames"][0] for part in parts], "texts": [part["text"] for part in parts]}
    facts = {"frames": [message.header.frame_id]}
    if isinstance(message, Marker):
        return facts | {"text": message.text, "points": len(message.points)}
    if isinstance(message, Image):
        return facts | {"mean": np.frombuffer(message.data, np.uint8).reshape(message.height, message.step).mean()}
    offset = next(field.offset for field in message.fields if field.name == "rgb")
    blue, _, red = (np.frombuffer(message.data, np.uint8)[offset + byte :: message.point_step] for byte in range(3))
    return facts | {"seen": np.mean(blue > red)}


def main(result):
    rclpy.init()
    node, last = rclpy.create_node("listener"), {}
    # Other tests' scans decide which namespace ours gets, but they are in another domain.
    while not (spaces := [space for name, space in node.get_node_names_and_namespaces() if name == "recorder"]):
        if select.select([sys.stdin], [], [], 0.1)[0]:
            return
    for display in yaml.safe_load(LAYOUT.read_text())["Visualization Manager"]["Displays"]:
        if topic := display.get("Topic"):
            kind = TYPES[display["Class"].removeprefix("rviz_default_plugins/")]
            qos = QoSProfile(
                depth=topic["Depth"],
                reliability=ReliabilityPolicy[topic["Reliability Policy"].upper().replace(" ", "_")],
                durability=DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")],
            )

            def keep(data, name=display["Name"], kind=kind):
                last[name] = data, kind

            node.create_subscription(kind, topic["Value"].replace("/capsule_nav", spaces[0]), keep, qos, raw=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        rclpy.spin_once(node, timeout_sec=0.1)
    Path(result).write_text(json.dumps({name: described(deserialize_message(*got)) for name, got in last.items()}))


if __name__ == "__main__":
    main(sys.argv[1])
