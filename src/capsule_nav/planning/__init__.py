"""Decides where the capsule flies."""
