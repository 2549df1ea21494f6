"""UR kinematics, motion and limits."""
