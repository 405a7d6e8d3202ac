"""TensorFlow's checkpoint format, written apart from the code under test, and a model that saves and restores."""

import struct

import numpy as np

from fastlite.builder import ModelBuilder
from support.flex import TYPE_CODES, Type, field, flex, shape_message, varint

MAGIC = bytes.fromhex("57fb808b247547db")
VALUE_FIELDS = {"float32": 5, "float64": 6, "string": 8, "complex64": 9, "int64": 10, "bool": 11, "float16": 13}
WEIGHTS = {
    "dense/kernel": np.arange(6, dtype="f4").reshape(2, 3),
    "steps": np.int64(-7),
    "bytes": np.int8([-128, 5]),
    "half": np.float16([-1.5]),
    "on": np.array([True, False]),
    "words": np.array([b"a\0b", b""], object),
    "none": np.zeros((0, 2), "f8"),
}


def type_name(value):
    return "string" if value.dtype == object else value.dtype.name


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def values_message(value):
    number = VALUE_FIELDS.get(type_name(value), 7)
    if value.dtype == object:
        return b"".join(field(number, item) for item in value.flat)
    if number in (5, 6, 9):
        return field(number, value.tobytes())
    return field(number, b"".join(varint(int(item)) for item in (value.view("u2") if number == 13 else value).flat))


def entries_of(tensors):
    contents, entries = b"", {}
    for name, value in tensors.items():
        named, extents = field(1, name.encode()), field(1, b"") * value.ndim
        kind = field(2, shape_message(value.shape)) + field(3, TYPE_CODES[type_name(value)])
        contents += field(1, named + kind + field(4, extents))
        rank = bytes([1, value.ndim]) if value.ndim else b"\0"
        key = b"\0" + name.encode() + b"\0\1" + rank + b"\x80\x7f" * value.ndim
        entries[key] = field(2, named + field(2, extents) + field(3, values_message(value)))
    return [(b"", field(1, contents + field(2, field(1, 1)))), *sorted(entries.items())]


def checkpoint(tensors, per_block=1, damage=lambda block: block, whole_keys=False):
    """`damage` may change each block before its checksum is taken."""
    file = bytearray()

    def add_block(entries):
        block, previous, restarts = b"", b"", [0]
        for key, value in entries:
            if whole_keys and block:
                previous = b""
                restarts.append(len(block))
            shared = next((i for i, (a, b) in enumerate(zip(key, previous, strict=False)) if a != b), 0)
            block += varint(shared) + varint(len(key) - shared) + varint(len(value)) + key[shared:] + value
            previous = key
        block = damage(block + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts)))
        handle = varint(len(file)) + varint(len(block))
        file.extend(block + b"\0" + struct.pack("<I", checksum(block + b"\0")))
        return handle

    entries = entries_of(tensors)
    groups = [entries[first : first + per_block] for first in range(0, len(entries), per_block)]
    index = [(group[-1][0], add_block(group)) for group in groups]
    footer = add_block([]) + add_block(index)
    return bytes(file) + footer.ljust(40, b"\0") + MAGIC


def saving_model(weights=WEIGHTS, path_of=lambda graph, given: given, declares_shapes=True):
    """The signatures `save` and `restore`, which take a path, and `read`. Restoring assigns as it goes."""
    model = ModelBuilder()
    start, save, restore = model.subgraph(), model.subgraph(), model.subgraph()

    def handle(graph, name):
        return graph.op("VAR_HANDLE", [], graph.tensor((), "resource"), shared_name=name)

    def like(graph, value):
        return graph.tensor(value.shape, type_name(value), has_rank=True)

    def read_all(graph):
        return {name: graph.op("READ_VARIABLE", [handle(graph, name)], like(graph, v)) for name, v in weights.items()}

    for graph in (model, save, restore):
        graph.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    for name, value in weights.items():
        start.op("ASSIGN_VARIABLE", [handle(start, name), start.constant(value, has_rank=True)], [])
    model.signature("read", {}, outputs := read_all(model))

    paths = {}
    for key, graph in (("save", save), ("restore", restore)):
        graph.outputs = [graph.input((), "string")]
        graph.signature(key, {"path": graph.inputs[0]}, {"path": graph.inputs[0]})
        paths[key] = path_of(graph, graph.inputs[0])
    flex(save, "Save", [paths["save"], save.constant(list(weights)), *read_all(save).values()], [])
    for name, value in weights.items():
        result = like(restore, value) if declares_shapes else restore.tensor((), type_name(value))
        operands = [paths["restore"], restore.constant(name)]
        flex(restore, "Restore", operands, result, dt=Type(type_name(value)), preferred_shard=-1)
        restore.op("ASSIGN_VARIABLE", [handle(restore, name), result], [])
    return model.build(*outputs.values())


def call(interpreter, signature, path):
    return interpreter.get_signature_runner(signature)(path=np.array(bytes(path), object))


def weights_of(interpreter):
    return {name: value.tolist() for name, value in interpreter.get_signature_runner("read")().items()}
