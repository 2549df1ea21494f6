<?xml version="1.0"?>
<!-- A UR arm with the EPM on its flange, and the capsule. arm/description.py fills in the arguments from the rig.
     The arm's frames are named and placed as the UR driver's are. `world` lies where `base` does. -->
<robot name="capsule_nav" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <!-- Gazebo cannot read a floating joint, so it takes the parts `arm` and `capsule` as two models. -->
  <xacro:arg name="part" default="all"/>
  <xacro:arg name="camera" default="false"/>
  <xacro:property name="part" value="$(arg part)"/>
  <xacro:property name="d1" value="$(arg d1)"/>
  <xacro:property name="a2" value="$(arg a2)"/>
  <xacro:property name="a3" value="$(arg a3)"/>
  <xacro:property name="d4" value="$(arg d4)"/>
  <xacro:property name="d5" value="$(arg d5)"/>
  <xacro:property name="d6" value="$(arg d6)"/>
  <xacro:property name="mount_distance" value="$(arg mount_distance)"/>
  <xacro:property name="edge" value="$(arg edge)"/>
  <xacro:property name="radius" value="$(arg radius)"/>
  <xacro:property name="half_length" value="$(arg half_length)"/>
  <xacro:property name="half_span" value="${half_length - radius}"/>
  <xacro:property name="shoulder_offset" value="0.135"/>

  <material name="metal"><color rgba="0.72 0.74 0.76 1"/></material>
  <material name="cap"><color rgba="0.35 0.6 0.8 1"/></material>
  <material name="north"><color rgba="0.8 0.15 0.15 1"/></material>
  <material name="south"><color rgba="0.2 0.25 0.7 1"/></material>
  <material name="shell"><color rgba="0.95 0.95 0.9 1"/></material>

  <xacro:macro name="tube" params="radius length xyz rpy:='0 0 0' material:=metal">
    <visual>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <geometry><cylinder radius="${radius}" length="${fabs(length)}"/></geometry>
      <material name="${material}"/>
    </visual>
  </xacro:macro>

  <xacro:macro name="ball" params="x material">
    <visual>
      <origin xyz="${x} 0 0"/>
      <geometry><sphere radius="${radius}"/></geometry>
      <material name="${material}"/>
    </visual>
  </xacro:macro>

  <xacro:macro name="pole" params="side material">
    <visual>
      <origin xyz="${side * edge / 4} 0 0"/>
      <geometry><box size="${edge / 2} ${edge} ${edge}"/></geometry>
      <material name="${material}"/>
    </visual>
  </xacro:macro>

  <xacro:macro name="fixed" params="parent child xyz:='0 0 0' rpy:='0 0 0'">
    <joint name="${parent}-${child}" type="fixed">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="${xyz}" rpy="${rpy}"/>
    </joint>
  </xacro:macro>

  <xacro:macro name="frame" params="parent name xyz:='0 0 0' rpy:='0 0 0'">
    <link name="${name}"/>
    <xacro:fixed parent="${parent}" child="${name}" xyz="${xyz}" rpy="${rpy}"/>
  </xacro:macro>

  <!-- The drives hold their speeds whatever the load, as a UR's do, so masses and efforts are only rough. -->
  <xacro:macro name="segment" params="joint parent name mass xyz:='0 0 0' rpy:='0 0 0' **shape">
    <link name="${name}">
      <xacro:insert_block name="shape"/>
      <inertial>
        <mass value="${mass}"/>
        <inertia ixx="${mass / 300}" iyy="${mass / 300}" izz="${mass / 300}" ixy="0" ixz="0" iyz="0"/>
      </inertial>
    </link>
    <joint name="${joint}_joint" type="revolute">
      <parent link="${parent}"/>
      <child link="${name}"/>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <axis xyz="0 0 1"/>
      <limit lower="-$(arg joint_range)" upper="$(arg joint_range)" velocity="$(arg joint_speed)" effort="1000"/>
    </joint>
  </xacro:macro>

  <xacro:unless value="${part == 'capsule'}">
    <link name="world"/>
    <xacro:frame parent="world" name="base_link" rpy="0 0 ${pi}"/>
    <xacro:frame parent="base_link" name="base" rpy="0 0 ${pi}"/>
    <link name="base_link_inertia">
      <xacro:tube radius="0.075" length="0.025" xyz="0 0 0.0125"/>
      <inertial>
        <mass value="4"/>
        <inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>
      </inertial>
    </link>
    <xacro:fixed parent="base_link" child="base_link_inertia" rpy="0 0 ${pi}"/>

    <xacro:segment joint="shoulder_pan" parent="base_link_inertia" name="shoulder_link" mass="3.7" xyz="0 0 ${d1}">
      <shape><xacro:tube radius="0.06" length="${d1 + 0.04}" xyz="0 0 ${0.045 - d1 / 2}" material="cap"/></shape>
    </xacro:segment>
    <xacro:segment joint="shoulder_lift" parent="shoulder_link" name="upper_arm_link" mass="8.4" rpy="${pi / 2} 0 0">
      <shape>
        <xacro:tube radius="0.058" length="0.2" xyz="0 0 0.1" material="cap"/>
        <xacro:tube radius="0.043" length="${a2}" xyz="${a2 / 2} 0 ${shoulder_offset}" rpy="0 ${pi / 2} 0"/>
      </shape>
    </xacro:segment>
    <xacro:segment joint="elbow" parent="upper_arm_link" name="forearm_link" mass="2.3" xyz="${a2} 0 0">
      <shape>
        <xacro:tube radius="0.058" length="0.23" xyz="0 0 0.085" material="cap"/>
        <xacro:tube radius="0.036" length="${a3}" xyz="${a3 / 2} 0 0.015" rpy="0 ${pi / 2} 0"/>
      </shape>
    </xacro:segment>
    <xacro:segment joint="wrist_1" parent="forearm_link" name="wrist_1_link" mass="1.2" xyz="${a3} 0 ${d4}">
      <shape><xacro:tube radius="0.038" length="${d4 + 0.04}" xyz="0 0 ${-d4 / 2 - 0.02}" material="cap"/></shape>
    </xacro:segment>
    <xacro:segment joint="wrist_2" parent="wrist_1_link" name="wrist_2_link" mass="1.2" xyz="0 ${-d5} 0" rpy="${pi / 2} 0 0">
      <shape><xacro:tube radius="0.037" length="${d5 + 0.04}" xyz="0 0 ${-d5 / 2 - 0.02}"/></shape>
    </xacro:segment>
    <xacro:segment joint="wrist_3" parent="wrist_2_link" name="wrist_3_link" mass="0.2" xyz="0 ${d6} 0" rpy="${-pi / 2} 0 0">
      <shape>
        <xacro:tube radius="0.038" length="${d6 + 0.04}" xyz="0 0 ${-d6 / 2 - 0.02}" material="cap"/>
        <xacro:tube radius="0.015" length="${mount_distance}" xyz="0 0 ${mount_distance / 2}"/>
      </shape>
    </xacro:segment>
    <xacro:frame parent="wrist_3_link" name="flange" rpy="0 ${-pi / 2} ${-pi / 2}"/>
    <xacro:frame parent="flange" name="tool0" rpy="${pi / 2} 0 ${pi / 2}"/>

    <!-- x runs along the magnetic moment. -->
    <link name="epm">
      <xacro:pole side="1" material="north"/>
      <xacro:pole side="-1" material="south"/>
    </link>
    <xacro:fixed parent="tool0" child="epm" xyz="$(arg epm_xyz)" rpy="$(arg epm_rpy)"/>
  </xacro:unless>

  <xacro:unless value="${part == 'arm'}">
    <link name="capsule">
      <xacro:tube radius="${radius}" length="${2 * half_span}" xyz="0 0 0" rpy="0 ${pi / 2} 0" material="shell"/>
      <xacro:ball x="${-half_span}" material="shell"/>
      <xacro:ball x="${half_span}" material="cap"/>
      <xacro:if value="${part == 'capsule'}">
        <inertial>
          <origin xyz="0 0 -$(arg mass_offset)"/>
          <mass value="$(arg mass)"/>
          <inertia ixx="$(arg roll_inertia)" iyy="$(arg tumble_inertia)" izz="$(arg tumble_inertia)" ixy="0" ixz="0" iyz="0"/>
        </inertial>
        <!-- URDF has no capsule shape. -->
        <xacro:macro name="contact" params="x">
          <collision>
            <origin xyz="${x} 0 0"/>
            <geometry><sphere radius="${radius}"/></geometry>
          </collision>
        </xacro:macro>
        <xacro:contact x="${-half_span}"/>
        <xacro:contact x="0"/>
        <xacro:contact x="${half_span}"/>
      </xacro:if>
    </link>
    <xacro:frame parent="capsule" name="camera_link" xyz="${half_length} 0 0"/>
    <xacro:frame parent="camera_link" name="camera_optical" rpy="${-pi / 2} 0 ${-pi / 2}"/>

    <xacro:if value="$(arg camera)">
      <gazebo reference="capsule">
        <sensor name="camera" type="camera">
          <!-- A hair inside, or wall that presses on the lens would lie behind it. -->
          <pose>${half_length - 0.0002} 0 0 0 0 0</pose>
          <topic>camera</topic>
          <update_rate>$(arg frame_rate)</update_rate>
          <camera>
            <horizontal_fov>$(arg field_of_view)</horizontal_fov>
            <image>
              <width>$(arg side)</width>
              <height>$(arg side)</height>
              <format>R8G8B8</format>
              <anti_aliasing>0</anti_aliasing>
            </image>
            <clip><near>0.00005</near><far>0.5</far></clip>
          </camera>
        </sensor>
        <!-- The simulator sets its strength and falloff for each frame. -->
        <light name="lamp" type="point">
          <pose>${half_length - radius / 2} 0 0 0 0 0</pose>
          <diffuse>1 1 1 1</diffuse>
          <specular>1 1 1 1</specular>
          <cast_shadows>false</cast_shadows>
          <visualize>false</visualize>
        </light>
      </gazebo>
    </xacro:if>
  </xacro:unless>

  <!-- robot_state_publisher leaves this one to the scan's own /tf. -->
  <xacro:if value="${part == 'all'}">
    <joint name="base-capsule" type="floating">
      <parent link="base"/>
      <child link="capsule"/>
    </joint>
  </xacro:if>
</robot>
