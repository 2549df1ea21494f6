"""Autonomous stomach examination with a magnetically flown camera capsule."""

import os

# onnxruntime otherwise starts to report usage to its maker as soon as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
