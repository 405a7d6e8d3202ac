"""Damages models in seeded ways, and puts the results through an interpreter."""

import contextlib
import random
import struct

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

import fastlite

NUMBERS = [0, 1, 2, 3, 4, 5, 7, 8, 16, 17, 63, 255, 256, 65536, 2**24, 2**30, 2**31 - 1, -1, -2, -3, -129, -(2**31)]
REALS = [0.0, -1.0, 1e-38, 1e-12, 1e12, 3e38, float("inf"), float("nan")]
# Damage often asks for a vast tensor, and running that would only take time.
MOST_BYTES_TO_INVOKE = 4 << 20


def mutate(content: bytes, rng: random.Random) -> bytes:
    kind = rng.random()
    if kind < 0.02:
        return content[: rng.randrange(len(content))]
    if kind < 0.4:
        return damage_words(content, rng)
    model = schema.ModelT.InitFromPackedBuf(bytearray(content), 0)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        # An earlier change may have removed what this one picks.
        with contextlib.suppress(IndexError, TypeError, ValueError):
            rng.choice(CHANGES)(model, rng.choice(model.subgraphs), rng)
    builder = flatbuffers.Builder()
    try:
        builder.Finish(model.Pack(builder), b"TFL3")
    except (TypeError, OverflowError, struct.error):  # a number does not fit its field
        return damage_words(content, rng)
    return bytes(builder.Output())


def damage_words(content, rng):
    damaged = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        if rng.random() < 0.3:
            damaged[rng.randrange(len(content))] = rng.choice(NUMBERS) % 256
        else:
            struct.pack_into("<i", damaged, 4 * rng.randrange(len(content) // 4), rng.choice(NUMBERS))
    return bytes(damaged)


def changed_list(values, rng, pool):
    values = [] if values is None else list(values)
    action = rng.random()
    if action < 0.05:
        return []
    if action < 0.2 or not values:
        values.insert(rng.randint(0, len(values)), rng.choice(pool))
    elif action < 0.35:
        del values[rng.randrange(len(values))]
    elif action < 0.45:
        rng.shuffle(values)
    else:
        position = rng.randrange(len(values))
        value = np.asarray(values[position]).item()  # a Python number, which cannot overflow
        values[position] = rng.choice([rng.choice(pool), value + rng.choice([-1, 1])])
    return values


def change_shape(model, graph, rng):
    tensor = rng.choice(graph.tensors)
    tensor.shape = changed_list(tensor.shape, rng, rng.choice([NUMBERS, [0, 1, 2]]))
    tensor.shapeSignature = None
    # A buffer of the wrong size is refused at once, which would hide what a kernel makes of the shape.
    data = model.buffers[tensor.buffer].data
    if data is not None and rng.random() < 0.8:
        bits = {0: 32, 1: 16, 2: 32, 4: 64, 7: 16, 17: 4}.get(tensor.type, 8)
        size = (int(np.prod(tensor.shape, dtype=object)) * bits + 7) // 8
        if 0 <= size < 1 << 16:
            model.buffers[tensor.buffer].data = np.resize(data, size)


def change_type(model, graph, rng):
    old, new = rng.choice(graph.tensors).type, rng.randrange(24)
    share = rng.choice([0.3, 1])
    for tensor in graph.tensors:
        if tensor.type == old and rng.random() < share:
            tensor.type = new


def change_operands(model, graph, rng):
    holder = rng.choice([graph, *graph.operators, *graph.operators])
    side = rng.choice(["inputs", "inputs", "outputs"] + ["intermediates"] * (holder is not graph))
    setattr(holder, side, changed_list(getattr(holder, side), rng, range(-1, len(graph.tensors) + 1)))


def change_buffer(model, graph, rng):
    tensor = rng.choice(graph.tensors)
    if rng.random() < 0.15:
        tensor.buffer = rng.randrange(len(model.buffers) + 1)
    elif (data := model.buffers[tensor.buffer].data) is not None:
        element = {0: np.float32, 4: np.int64}.get(tensor.type, np.int32)
        values = np.array(data).view(element)
        pool = {np.float32: REALS, np.int64: [*NUMBERS, 2**32, 2**63 - 1, -(2**63)]}.get(element, NUMBERS)
        values[rng.randrange(len(values))] = rng.choice(pool)
        model.buffers[tensor.buffer].data = values.view(np.uint8)


def change_constness(model, graph, rng):
    index = rng.randrange(len(graph.tensors))
    tensor = graph.tensors[index]
    if rng.random() < 0.3:
        tensor.isVariable = not tensor.isVariable
    elif index in graph.inputs:
        buffer = schema.BufferT()
        size = int(np.prod(tensor.shape, dtype=object)) * {3: 1, 6: 1, 9: 1, 7: 2, 4: 8}.get(tensor.type, 4)
        buffer.data = np.ones(min(size, 1 << 16), np.uint8)
        tensor.buffer = len(model.buffers)
        model.buffers.append(buffer)
        graph.inputs = [other for other in graph.inputs if other != index]
    else:
        tensor.buffer = 0
        graph.inputs = [*graph.inputs, index]


def change_quantization(model, graph, rng):
    tensor = rng.choice(graph.tensors)
    if rng.random() < 0.15:
        tensor.quantization = None
        return
    quantization = tensor.quantization = tensor.quantization or schema.QuantizationParametersT()
    action = rng.randrange(4)
    if action == 0:
        quantization.scale = changed_list(quantization.scale, rng, REALS)
    elif action == 1:
        quantization.zeroPoint = changed_list(quantization.zeroPoint, rng, NUMBERS)
    else:
        axis = quantization.quantizedDimension = rng.randrange(len(tensor.shape))
        count = rng.choice([1, min(tensor.shape[axis], 4096)])
        quantization.scale, quantization.zeroPoint = [0.5] * count, [rng.choice([0, 0, 3])] * count


def change_option(model, graph, rng):
    operator = rng.choice(graph.operators)
    options = operator.builtinOptions or operator.builtinOptions2
    if options is None:
        operator.customOptions = list(damage_words(bytes(operator.customOptions), rng))
        return
    field, value = rng.choice(list(vars(options).items()))
    if isinstance(value, bool):
        value = not value
    elif isinstance(value, int | float):
        value = rng.choice(REALS if isinstance(value, float) else [*NUMBERS, value - 1, value + 1])
    elif not isinstance(value, str | bytes):
        value = changed_list(value, rng, NUMBERS)
    setattr(options, field, value)


def change_operator(model, graph, rng):
    operator = rng.choice(graph.operators)
    action = rng.random()
    if action < 0.2:
        operator.builtinOptions, operator.builtinOptionsType = None, 0
    elif action < 0.3:
        graph.operators = rng.choice([graph.operators[::-1], graph.operators[1:], graph.operators * 2])
    else:
        code = model.operatorCodes[operator.opcodeIndex]
        code.builtinCode = rng.randrange(215)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)


CHANGES = [
    *[change_shape] * 4,
    *[change_option] * 3,
    *[change_buffer] * 3,
    *[change_type, change_operands, change_quantization] * 2,
    change_constness,
    change_operator,
]


def exercise(content: bytes, rng: random.Random) -> str:
    """Loads, allocates and invokes, and names the stage that was reached. Only the documented errors may occur."""
    stage = "refused"
    resolver = rng.choice(list(fastlite.OpResolverType))
    delegates = [fastlite.XNNPackDelegate()] * (rng.random() < 0.2)
    with contextlib.suppress(ValueError, RuntimeError, MemoryError):
        interpreter = fastlite.Interpreter(None, content, delegates, rng.choice([1, 1, 1, 2]), resolver)
        stage = "loaded"
        interpreter.get_tensor_details()
        interpreter.get_signature_list()
        interpreter.allocate_tensors()
        stage = "allocated"
        plan = fastlite._core.plan_details(interpreter, 0)
        if plan["arena_bytes"] + sum(tensor["bytes"] for tensor in plan["tensors"]) > MOST_BYTES_TO_INVOKE:
            return stage
        for _ in range(2):
            interpreter.run(*[sample(details, rng) for details in interpreter.get_input_details()])
            stage = "invoked"
    return stage


def sample(details, rng):
    shape, dtype = details["shape"], np.dtype(details["dtype"])
    if dtype.kind == "S":
        return np.full(np.minimum(shape, 64), b"ab")
    pool = rng.choice([[0, 1], [1, 2, 3], REALS if dtype.kind == "f" else NUMBERS])
    with np.errstate(all="ignore"):
        return np.random.default_rng(rng.getrandbits(32)).choice(pool, shape).astype(dtype)
