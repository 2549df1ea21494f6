"""Bags and what they hold, without ROS: labs evaluate them offline."""
