"""Estimates the capsule's state from the magnetometer array."""
