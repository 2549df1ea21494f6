"""Keeps the capsule on its reference."""
