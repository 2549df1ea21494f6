# docker compose -f docker/compose.yaml run --rm sim stomach:=stomach.stl rviz:=true
# What follows a service's name are launch arguments. Paths are inside CAPSULE_NAV_DATA, by default the checkout.
name: capsule_nav

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

x-scan: &scan
  build: *build
  init: true
  network_mode: host  # for the robot, for X authority, and for ROS tools on the host; the nodes keep to loopback
  user: ${HOST_UID:-1000}:${HOST_GID:-1000}
  # As Ctrl-C, with time for the magnet's retreat and the report.
  stop_signal: SIGINT
  stop_grace_period: 5m
  environment:
    DISPLAY:
    ROS_DOMAIN_ID:
    XAUTHORITY: /run/xauthority
    QT_X11_NO_MITSHM: "1"
  volumes:
    - ${CAPSULE_NAV_DATA:-..}:/data
    - cache:/cache
    - /tmp/.X11-unix:/tmp/.X11-unix:ro
    - ${XAUTHORITY:-/dev/null}:/run/xauthority:ro

services:
  sim:
    <<: *scan
    entrypoint: [/opt/capsule_nav/src/capsule_nav/docker/entrypoint, ros2, launch, capsule_nav, sim.launch.py]

  gazebo:
    <<: *scan
    build:
      <<: *build
      target: gazebo
    entrypoint: [/opt/capsule_nav/src/capsule_nav/docker/entrypoint, ros2, launch, capsule_nav, gazebo.launch.py]

  hardware:
    <<: *scan
    profiles: [hardware]  # so that `up` never starts it
    devices:
      - ${CAPSULE_NAV_ARRAY:-/dev/capsule-array}:/dev/capsule-array
      - ${CAPSULE_NAV_CAMERA:-/dev/video0}:/dev/video0
    group_add: [dialout, video]
    ulimits:
      rtprio: 99  # ur_rtde's receiving thread asks for it
    entrypoint: [/opt/capsule_nav/src/capsule_nav/docker/entrypoint, ros2, launch, capsule_nav, hardware.launch.py]

volumes:
  cache:  # compiled kernels and shaders
