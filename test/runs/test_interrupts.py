import subprocess
import sys

INTERRUPTED_OFTEN = """
import os, signal, threading
import numpy as np
from capsule_nav.arm.kinematics import arm_model, forward
from capsule_nav.runs.interrupts import interrupt_safely
from capsule_nav.settings.rig import load_rig

arm, angles = arm_model(load_rig()), np.ones(6)
forward(arm, angles)
interrupt_safely()
for number in [signal.SIGINT, signal.SIGTERM] * 10:
    try:
        threading.Timer(0.003, os.kill, [os.getpid(), number]).start()
        while True:
            forward(arm, angles)
    except KeyboardInterrupt:
        print(end=".")
"""


def test_ctrl_c_is_never_lost_and_never_crashes_a_kernel_that_returns_a_named_tuple():
    ended = subprocess.run([sys.executable, "-c", INTERRUPTED_OFTEN], capture_output=True, text=True, timeout=300)
    assert (ended.returncode, ended.stdout) == (0, "." * 20)
