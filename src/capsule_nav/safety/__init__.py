"""The last stage before the arm, and the rules of operating it."""
