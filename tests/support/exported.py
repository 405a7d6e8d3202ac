"""Runs an exported model."""

import onnxruntime


def run_onnx(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Its fused 8-bit kernels saturate on x86 CPUs without VNNI.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)})
