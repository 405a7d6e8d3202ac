"""The interface, dictionaries and exception types are LiteRT's."""

import inspect

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import fastlite
from api import models

PLAIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
NUMBER_TYPES = [
    *["float16", "float32", "float64", "complex64", "complex128", "bool"],
    *["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
]


def both(content, *, allocate=True, **arguments):
    pair = [
        module.Interpreter(
            model_content=content, experimental_op_resolver_type=module.OpResolverType[PLAIN], **arguments
        )
        for module in (fastlite, litert)
    ]
    for interpreter in pair if allocate else ():
        interpreter.allocate_tensors()
    return pair


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


def assert_same_result(call, pair):
    assert_same(*map(call, pair))


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, getattr(p.default, "name", p.default)) for p in found if p.name != "self"]


@pytest.mark.parametrize("name", ["Interpreter", "InterpreterWithCustomOps", "SignatureRunner"])
def test_public_methods_take_the_same_parameters(name):
    ours, theirs = getattr(fastlite.interpreter, name), getattr(litert, name)
    for method, function in inspect.getmembers(theirs, inspect.isfunction):
        if not method.startswith("_") or method == "__init__":
            expected = parameters(function)
            assert parameters(getattr(ours, method))[: len(expected)] == expected, method
            assert method == "__init__" or getattr(ours, method).__doc__, method


def test_resolver_types():
    assert {m.name: m.value for m in fastlite.OpResolverType} == {m.name: m.value for m in litert.OpResolverType}


def test_the_package_stands_for_tensorflow():
    assert fastlite.lite.Interpreter is fastlite.interpreter.Interpreter is fastlite.Interpreter
    assert fastlite.lite.experimental.OpResolverType is fastlite.OpResolverType


@pytest.mark.parametrize("allocate", [False, True])
@pytest.mark.parametrize("model", [models.mlp, models.quantized, models.two_signatures, models.sparse])
def test_details(model, allocate):
    pair = both(model(), allocate=allocate)
    count = len(pair[0].get_tensor_details())  # LiteRT's kernels add temporaries after these
    assert_same_result(lambda i: i.get_tensor_details()[:count], pair)
    for method in ["get_input_details", "get_output_details", "_get_ops_details", "num_subgraphs"]:
        assert_same_result(lambda i, method=method: getattr(i, method)(), pair)
    assert_same_result(lambda i: (i.get_signature_list(), i._get_full_signature_list()), pair)


def test_details_follow_a_resize_before_allocation():
    pair = both(models.two_inputs())
    for interpreter in pair:
        interpreter.resize_tensor_input(0, np.array([5, 3]))
    assert_same_result(lambda i: i.get_input_details() + i.get_output_details(), pair)


def test_compressed_zero_points():
    pair = both(models.quantized(), experimental_compress_quantization_zero_points=True)
    assert_same_result(lambda i: (i._get_tensor_details(1, 0), i.experimental_compress_quantization_zero_points), pair)


def test_a_sparse_constant_gives_its_stored_values():
    assert_same_result(lambda i: i.get_tensor(1), both(models.sparse()))


def round_trip(value):
    def call(interpreter):
        interpreter.set_tensor(0, value)
        interpreter.invoke()
        return interpreter.get_input_details(), interpreter.get_tensor(0)

    return call


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 2)])
@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_every_type_goes_in_and_out(dtype, shape):
    value = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    assert_same_result(round_trip(value), both(models.identity(dtype, shape)))


@pytest.mark.parametrize(
    "value",
    [
        np.array([[b"a\0b", b""], [b"\xff", b"d"]], object),
        np.array([["é", "bb"], ["", "d"]]).T,
        np.array([b"fixed", b"w"]),
        np.array(b"scalar"),
    ],
)
def test_strings(value):
    assert_same_result(round_trip(value), both(models.identity("string", value.shape)))


WIDE = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize(
    "value", [WIDE[::2, ::2], WIDE[:3, :2].T, WIDE[1::-1, :3], np.broadcast_to(WIDE[0, :3], (2, 3)), list(WIDE[:2, :3])]
)
def test_strided_inputs(value):
    assert_same_result(round_trip(value), both(models.identity("float32", (2, 3))))


@pytest.mark.not_emulated("LiteRT's aarch64 wheel crashes on resizing to a scalar", on="aarch64")
def test_signature_runners():
    pair = both(models.two_signatures(), allocate=False)
    for key, inputs in [("sum", {"b": WIDE, "a": WIDE + 1}), ("negate", {"x": WIDE[0]}), ("negate", {"x": WIDE[0, 1]})]:
        runners = [interpreter.get_signature_runner(key) for interpreter in pair]
        assert_same_result(lambda runner, inputs=inputs: runner(**inputs), runners)
        assert_same_result(lambda runner: (runner.get_input_details(), runner.get_output_details()), runners)


X = np.ones((1, 4), np.float32)
MISTAKES = {
    "wrong type": lambda i: i.set_tensor(0, X.astype(np.float64)),
    "python floats": lambda i: i.set_tensor(0, X.tolist()),
    "wrong rank": lambda i: i.set_tensor(0, X[0]),
    "wrong size": lambda i: i.set_tensor(0, X[:, :3]),
    "none": lambda i: i.set_tensor(0, None),
    "set index": lambda i: i.set_tensor(99, X),
    "get index": lambda i: i.get_tensor(99),
    "negative index": lambda i: i.get_tensor(-1),
    "float index": lambda i: i.get_tensor(0.0),
    "subgraph index": lambda i: i.get_tensor(0, 3),
    "view index": lambda i: i.tensor(99)(),
    "details index": lambda i: i._get_tensor_details(99, 0),
    "details subgraph": lambda i: i.get_tensor_details(1),
    "node index": lambda i: i._get_op_details(99),
    "resize index": lambda i: i.resize_tensor_input(99, [1]),
    "resize to a matrix": lambda i: i.resize_tensor_input(0, [[1, 4]]),
    "resize to a number": lambda i: i.resize_tensor_input(0, 4),
    "strict size": lambda i: i.resize_tensor_input(0, [2, 5], strict=True),
    "strict rank": lambda i: i.resize_tensor_input(0, [4], strict=True),
    "invoke unallocated": lambda i: (i.resize_tensor_input(0, [2, 4]), i.invoke()),
    "set unallocated": lambda i: (i.resize_tensor_input(0, [2, 4]), i.set_tensor(0, np.tile(X, (2, 1)))),
    "missing argument": lambda i: i.set_tensor(0),
    "unknown argument": lambda i: i.get_tensor(index=0),
    "repeated argument": lambda i: i.get_tensor(0, tensor_index=0),
    "extra argument": lambda i: i.tensor(0, 0),
    "signature key": lambda i: i.get_signature_runner("other"),
    "signature name": lambda i: i.get_signature_runner()(other=X),
    "signature count": lambda i: i.get_signature_runner()(),
    "signature position": lambda i: i.get_signature_runner()(X),
    "signature type": lambda i: i.get_signature_runner()(features=X.astype(np.int32)),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_mistakes_raise_the_same_type_and_leave_it_usable(mistake):
    ours, theirs = both(models.mlp())
    (expected,) = ours.run(X)
    with pytest.raises((ValueError, RuntimeError, TypeError)) as raised:
        mistake(theirs)
    with pytest.raises(raised.type):
        mistake(ours)
    assert_same(ours.run(X), [expected])


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"model_content": b""},
        {"model_content": b"not a model at all"},
        {"model_content": "text"},
        {"model_path": "missing.tflite"},
        {"model_path": "."},
        {"model_path": 3},
        {"model_path": "a", "model_content": b"b"},
        {"model_content": models.mlp(), "num_threads": 0},
        {"model_content": models.mlp(), "num_threads": 1.5},
        {"model_content": models.mlp(), "experimental_op_resolver_type": 1},
    ],
)
def test_bad_constructor_arguments(arguments):
    with pytest.raises((ValueError, TypeError)) as raised:
        litert.Interpreter(**arguments)
    with pytest.raises(raised.type):
        fastlite.Interpreter(**arguments)


def test_literts_resolver_types_serve_too():
    for resolver in litert.OpResolverType:
        interpreter = models.allocated(models.mlp(), experimental_op_resolver_type=resolver)
        assert fastlite.debug.delegation_metadata(interpreter).has_delegate_applied == (resolver.value < 2)


def test_an_empty_string_is_no_content(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(models.mlp())
    assert_same(*(runtime.Interpreter(path, "").get_input_details() for runtime in (fastlite, litert)))
    with pytest.raises(TypeError, match="model_path"):
        fastlite.Interpreter(model_content=str(path))


@pytest.mark.parametrize("call", [lambda i: i.invoke(), lambda i: i.get_tensor(0), lambda i: i.set_tensor(0, X)])
def test_use_before_allocation(call):
    ours, theirs = both(models.mlp(), allocate=False)
    with pytest.raises((ValueError, RuntimeError)) as raised:
        call(theirs)
    with pytest.raises(raised.type, match="allocate_tensors"):
        call(ours)


def test_keywords_and_numpy_indices_and_resizing_an_output():
    def call(interpreter):
        output = interpreter.get_output_details()[0]["index"]
        interpreter.resize_tensor_input(input_index=np.int32(0), tensor_size=(2, 3), strict=False)
        interpreter.resize_tensor_input(output, [2, 3])
        interpreter.allocate_tensors()
        interpreter.set_tensor(value=WIDE[:2, :3], tensor_index=np.int64(0))
        interpreter.tensor(tensor_index=1)().fill(2)
        interpreter.invoke()
        return interpreter.get_tensor(output, subgraph_index=0)

    assert_same_result(call, both(models.two_inputs()))


def test_reset_all_variables_resets_only_variable_tensors():
    def call(interpreter):
        outputs = []
        for step in range(4):
            if step == 2:
                interpreter.reset_all_variables()
            interpreter.set_tensor(0, X)
            interpreter.invoke()
            outputs.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
        return outputs

    assert_same_result(call, both(models.accumulator()))
    assert_same_result(call, both(models.recurrent()))
