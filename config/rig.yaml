# The rig. A file given with --rig needs only the keys that differ from these.
# Units are SI (m, s, kg, rad, T, N), and poses are in the arm's DH `base` frame, z up.
format_version: 1

arm:
  # Standard DH lengths of a UR5 CB3.
  d1: 0.089159
  a2: -0.425
  a3: -0.39225
  d4: 0.10915
  d5: 0.09465
  d6: 0.0823
  joint_range: 6.283185       # each joint, either side of zero
  joint_speed: 3.141592
  joint_acceleration: 15.0
  min_manipulability: 0.04    # |det J| in SI units; a UR5 peaks at 0.12

epm:                          # the external permanent magnet, a cube on the flange
  moment: 119.36              # A·m², along the flange's x axis
  edge: 0.05
  mount_distance: 0.1         # centre, along the flange's z axis
  max_speed: 1.0
  clearance: 0.063            # centre, above the stomach's highest point
  wrist_clearance: 0.08       # wrist joints, above the same point

capsule:                      # a cylinder with round ends; the camera looks along +x from the front tip
  diameter: 0.012
  length: 0.035
  mass: 0.006
  volume: 3.506e-6
  moment: 0.55                # A·m², along the camera axis
  mass_offset: 0.0005         # centre of mass, below the axis

tether:                       # a cable from the capsule's tail, taken to be untwisted when a scan starts
  length: null                # the most that can be paid out beyond the entry; null is a capsule with no tether
  entry: null                 # where it enters the stomach; null is the cardia
  stiffness: 31.4             # the pull that would double its length: 10 MPa over a diameter of 2 mm
  twist_stiffness: 1.273e-5   # N·m/rad: 0.04 N·mm at 180°
  damping: 1.0e-7             # N·m·s/rad against any turning: a rubber's loss factor of 0.15, at 3 Hz
  twist_limit: 3.141592       # how far the capsule may turn about the vertical, either way from its start

medium: water                 # water or air

wall:
  friction: 0.3
  friction_spread: 0.1        # how far regions differ from the mean
  max_pull: 0.5
  max_penetration: 0.002

camera:
  field_of_view: 1.780236     # 102°, across the round image that fills the frame's shorter side
  width: 256                  # pixels, up to 1280 x 720
  height: 144
  frame_rate: 30.0
  range: 0.03                 # wall further from the lens is not seen
  sharp_speed: 0.08           # frames are blurred above this speed ...
  sharp_turn_rate: 3.141592   # ... or this turn rate
  pose_tolerance: 0.0015      # wall is "uncertain", not seen, from an estimate that places the view worse than this
  templates: null             # a file from `capsule-nav templates`, relative to this file; null is the shipped one
  depth_network: null         # likewise from `capsule-nav train depth`

loop:
  rate: 50.0                  # commands per second
  latency: 0.03               # from a measurement to the arm acting on its answer
  critics: null               # a file from `capsule-nav train controller`, relative to this file; null is the shipped one

bench:
  stomach_position: [-0.56, 0.0, 0.0]   # simulation: under the stomach's middle, at its lowest point
  start_distance: 0.3                   # the EPM's height above the resting capsule
  registration: null                    # a file from `capsule-nav register`, relative to this file

devices:                      # hardware
  robot_address: null         # the controller's IP address or host name; there is no default
  robot_model: ur5            # or ur5e, with the lengths of config/ur5e.yaml
  payload_mass: 1.2           # the EPM and its holder
  payload_centre: [0.0, 0.0, 0.085]   # their centre of mass, in the flange's frame
  serial_port: /dev/capsule-array     # the udev rule gives the array this name
  serial_baud: 921600
  camera_source: null         # an index, a path under /dev/v4l/by-id or a URL
  camera_calibration: null    # a ROS camera calibration file, relative to this file
  camera_delay: 0.0           # from a frame's exposure to its arrival

safety:
  stale_after: 0.06           # an older command or array frame makes the EPM retreat, an older joint reading stops it
  clearance: 0.01             # of every link and the EPM, from obstacles and from the arm itself
  array_field: 5.0e-3         # the most at any sensor; beyond it a LIS3MDL's offset changes for good
  transit_speed: 0.5          # of any joint on the way to the start pose ...
  transit_epm_speed: 0.15     # ... and of the EPM
  obstacles: {}               # boxes along the base's axes, e.g. table: {low: [-1, -1, -0.1], high: [1, 1, -0.05]}

joystick:                     # indices into sensor_msgs/Joy; these fit an Xbox pad under ROS's joy_node
  dead_man: 4                 # the button that must be held: left bumper
  axes: {forward: 1, left: 0, up: 7, yaw: 3, pitch: 4}
  inverted: []                # names of axes that work the other way round
  dead_band: 0.1              # share of an axis's travel that does nothing
  timeout: 0.25               # an older message counts as released

array:                        # the magnetometers
  rows: 5
  columns: 5
  pitch: 0.04
  sensors: null               # any other layout: a list of [x, y, z] in the array's frame
  position: null              # the array's origin; null puts it `depth` under bench.stomach_position
  rotation: [0.0, 0.0, 0.0]   # rotation vector, array to base
  depth: 0.04
  rate: 150.0                 # frames per second
  sensor_rate: 155.0          # each sensor's own, free-running
  full_scale: 1200.0e-6
  resolution: 4.384e-8        # one count
  noise: 0.4e-6
  earth_field: [20.0e-6, 0.0, -45.0e-6]
  calibration: null           # a file from `capsule-nav calibrate`, relative to this file
  network: null               # likewise from `capsule-nav train pose`; null is the shipped one

hidden_errors:                # simulation: drawn per run, as standard deviations, and unknown to the controller
  epm_position: 0.0005
  epm_angle: 0.00349          # 0.2°
  epm_moment: 0.005           # relative
  capsule_mass: 0.01          # relative
  array_clock: 0.0005
  sensor_gain: 0.001          # relative, left after calibration
  sensor_offset: 0.2e-6       # left after calibration

disturbances:                 # simulation: all off by default
  field: 0.0                  # the magnetic wrench varies uniformly by this share; the paper: 0.02
  position_noise: 0.0         # uniform, per array frame and axis; the paper: 0.003
  heading_noise: 0.0          # likewise; the paper: 0.0349 (2°)
  latency_jitter: 0.0         # commands arrive up to this much later
  dropped_frames: 0.0         # share of array frames that never arrive
  dead_sensors: []            # indices, row by row
  capsule_mass: 0.0           # the true mass is off by this share
  epm_moment: 0.0             # the true moment is off by this share
  bubbles: 0                  # how many cling to the wall
  markers: 0                  # how many coloured dots are on the wall
  tissue_markers: 0           # how many lumps of tissue, as in the paper's ex vivo protocol, which has 12
  occlusions: []              # [start, duration] of each time that something covers the lens
  true_bench: null            # a calibration file that the simulated bench follows in place of array.calibration
  peristalsis:
    depth: 0.0                # a typical wave: 0.007
    period: 20.0
    speed: 0.0027

profiles:                     # how fast the capsule may be flown
  # bounded_pull keeps the EPM so high that wall.max_pull holds even if the arm freezes.
  fast: {speed: 0.08, turn_rate: 3.141592, bounded_pull: false}
  gentle: {speed: 0.025, turn_rate: 1.047197, bounded_pull: true}
