<?xml version="1.0"?>
<package format="3">
  <name>capsule_nav</name>
  <version>0.1.0</version>
  <description>Autonomous stomach examination with a magnetically flown camera capsule</description>
  <maintainer email="maintainers@example.org">capsule_nav maintainers</maintainer>
  <license>Apache-2.0</license>
  <exec_depend>rclpy</exec_depend>
  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
