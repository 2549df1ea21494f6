"""The loop as ROS 2 nodes, one process each. The only package that imports rclpy."""
