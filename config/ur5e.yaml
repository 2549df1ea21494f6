# A UR5e in place of the UR5 CB3. Give this file with --rig, or copy its lines into your own.
arm: {d1: 0.1625, a2: -0.425, a3: -0.3922, d4: 0.1333, d5: 0.0997, d6: 0.0996}
devices: {robot_model: ur5e}
