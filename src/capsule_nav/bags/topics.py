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
    backlog: int = DEPTH

    @property
    def depth(self) -> int:
        return 1 if self.latched else self.backlog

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
MANIFEST = Topic("manifest", "std_msgs/msg/String", latched=True, stream=False)
SAMPLES = Topic("reference/samples", "sensor_msgs/msg/PointCloud2", stream=False, backlog=50)
WANTED = Topic("arm/wanted", "trajectory_msgs/msg/JointTrajectory")
OPERATION = Topic("operation", "diagnostic_msgs/msg/DiagnosticArray")
DIAGNOSTICS = Topic("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", stream=False)
JOY = Topic("/joy", "sensor_msgs/msg/Joy", stream=False, backlog=10)
GOAL = Topic("/clicked_point", "geometry_msgs/msg/PointStamped", stream=False, backlog=10)
# Latched, so that a sender who has only just been discovered still gets it.
GOAL_ANSWER = Topic("goal/answer", "diagnostic_msgs/msg/DiagnosticArray", latched=True, stream=False)

IMAGE = Topic("camera/image/compressed", "sensor_msgs/msg/CompressedImage", backlog=120)
CAMERA_INFO = Topic("camera/camera_info", "sensor_msgs/msg/CameraInfo", stream=False)
PERCEPT = Topic("percept", "diagnostic_msgs/msg/DiagnosticArray")
LANDMARKS = Topic("landmarks", "visualization_msgs/msg/MarkerArray", latched=True, stream=False)

# In lockstep, these say which image and which percept are a cycle's newest.
CAMERA_CYCLE = Topic("camera/cycle", "sensor_msgs/msg/TimeReference")
PERCEPT_CYCLE = Topic("percept/cycle", "sensor_msgs/msg/TimeReference")

# In real time alone.
ARRIVAL = Topic("array/arrival", "sensor_msgs/msg/TimeReference")
SENT = Topic("arm/sent", "trajectory_msgs/msg/JointTrajectory")
TRUE_JOINTS = Topic("truth/joints", "sensor_msgs/msg/JointState")
ZERO = Topic("scan/zero", "std_msgs/msg/Header", latched=True, stream=False)

# For viewers, and not bagged: they are bulky, and follow from the rest.
COVERAGE = Topic("markers/coverage", "sensor_msgs/msg/PointCloud2", latched=True, stream=False)
FLOWN = Topic("markers/flown", "visualization_msgs/msg/Marker", latched=True, stream=False)
NOTES = Topic("markers/notes", "visualization_msgs/msg/MarkerArray", latched=True, stream=False)
PREVIEW = Topic("camera/preview", "sensor_msgs/msg/Image", stream=False, backlog=2)
