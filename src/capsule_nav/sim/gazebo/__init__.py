"""The bench in Gazebo, whose dynamics, contact and rendering are a check on the twin's."""
