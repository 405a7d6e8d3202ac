"""Runs a case on any interpreter. As a script, it serves the oracles' answers over its standard streams."""

import os
import pickle
import sys

import numpy as np


def outputs_of(interpreter, inputs, calls=1):
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    outputs = []
    for _ in range(calls):
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        outputs += [np.asarray(interpreter.get_tensor(d["index"])) for d in interpreter.get_output_details()]
    return outputs


def litert_outputs(resolver, model, inputs, calls):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType[resolver])
    return outputs_of(interpreter, inputs, calls)


def replies_of(interpreter, calls):
    """For a list of (signature, inputs by name): all the outputs, each call's by name."""
    replies = [interpreter.get_signature_runner(key)(**inputs) for key, inputs in calls]
    return [reply[name] for reply in replies for name in sorted(reply)]


def genai_replies(model, calls):
    from ai_edge_litert.interpreter import InterpreterWithCustomOps
    from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer

    return replies_of(InterpreterWithCustomOps([GenAIOpsRegisterer], model_content=model), calls)


def onnx_outputs(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Its fused 8-bit kernels saturate on x86 CPUs without VNNI.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = globals()[function](*arguments)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
