"""Opening the networks that a scan runs."""

from pathlib import Path

import onnxruntime

from capsule_nav.errors import InputError


def open_network(path: Path) -> onnxruntime.InferenceSession:
    """On one thread: the networks are small, and the loop has other uses for the cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise InputError(f"{path}: not a readable ONNX model: {' '.join(str(error).split())}") from error
