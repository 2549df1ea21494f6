"""The twin: the only package that holds the true state."""
