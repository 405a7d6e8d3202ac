"""Runs a case on any interpreter. As a script, it serves LiteRT's answers over its standard streams."""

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


def serve_litert():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    while sys.stdin.buffer.peek():
        resolver, model, inputs, calls = pickle.load(sys.stdin.buffer)
        try:
            interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType[resolver])
            reply = outputs_of(interpreter, inputs, calls)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve_litert()
