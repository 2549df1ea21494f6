"""The topics of a scan, live and in its bag."""

from dataclasses import dataclass

NAMESPACE = "/capsule_nav"
DEPTH = 1000


@dataclass(frozen=True)
class Topic:
    name: str  # relative to the namespace, unless it starts with a slash
    type: str
    latched: bool = False
    stream: bool = True  # each message starts with its stamp, and the stamps rise

    @property
    def depth(self) -> int:
        return 1 if self.latched else DEPTH

    @property
    def full_name(self) -> str:
        return self.name if self.name.startswith("/") else f"{NAMESPACE}/{self.name}"


CLOCK = Topic("/clock", "rosgraph_msgs/msg/Clock")
JOINTS = Topic("joint_states", "sensor_msgs/msg/JointState")
FIELD = Topic("array/field", "sensor_msgs/msg/PointCloud2")
COMMAND = Topic("joint_command", "trajectory_msgs/msg/JointTrajectory")
CYCLE = Topic("cycle", "sensor_msgs/msg/TimeReference")
TRUTH = Topic("truth", "geometry_msgs/msg/PoseArray")
CAPSULE = Topic("capsule/odometry", "nav_msgs/msg/Odometry")
TRACKING = Topic("capsule/tracking", "diagnostic_msgs/msg/DiagnosticArray")
REFERENCE = Topic("reference", "trajectory_msgs/msg/JointTrajectory", stream=False)
STATUS = Topic("status", "diagnostic_msgs/msg/DiagnosticArray")
TWIST = Topic("epm/twist", "geometry_msgs/msg/TwistStamped")
RECORDED = Topic("recorded", "std_msgs/msg/Header")
CONFIGURATION = Topic("configuration", "std_msgs/msg/String", latched=True, stream=False)
STOMACH = Topic("stomach", "visualization_msgs/msg/Marker", latched=True, stream=False)
PATH_MARKER = Topic("markers/path", "visualization_msgs/msg/Marker", latched=True, stream=False)
CAPSULE_MARKER = Topic("markers/capsule", "visualization_msgs/msg/Marker")
TF = Topic("/tf", "tf2_msgs/msg/TFMessage", stream=False)
