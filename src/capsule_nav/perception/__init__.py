"""From camera frames to landmarks, depth, and where the stomach really lies."""
