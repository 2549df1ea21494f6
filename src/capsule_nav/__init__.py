"""Autonomous stomach examination with a magnetically flown camera capsule."""
