"""The three devices as the real drivers meet them, played by the twin."""
