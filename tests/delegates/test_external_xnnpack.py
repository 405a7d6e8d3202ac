"""A library that others built against TensorFlow Lite's own headers: the XNNPACK delegate of tflite-runtime 2.14."""

import platform

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from numpy.testing import assert_array_equal

import fastlite
from fastlite.builder import ModelBuilder
from support import assert_close, noise
from support.invocation import outputs_of
from support.libraries import MODELS, Log, compile_library
from support.wheels import open_wheel

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="the wheel is for x86-64 Linux"
)

SUITE = MODELS / "suite.txt"
ROWS = [line.split() for line in SUITE.read_text().splitlines()] if SUITE.exists() else []
SUITE_MODELS = [row[1] for row in ROWS if row and row[0] in ("float", "int8")]
# Half-precision weights, and sparse ones.
MEDIAPIPE_MODELS = ["face_detection_short_range", "face_detection_full_range_sparse"]


@pytest.fixture(scope="module")
def plug_in(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    with open_wheel(request.config, "tflite-runtime==2.14.0") as wheel:
        module = wheel.extract("tflite_runtime/_pywrap_tensorflow_interpreter_wrapper.so", folder)
    return compile_library("xnnpack", folder), module


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log")


@pytest.fixture
def start(plug_in, log):
    def start(runtime, content, **arguments):
        library, module = plug_in
        return runtime.Interpreter(
            model_content=content,
            experimental_delegates=[runtime.load_delegate(library, {"module": module, "log": log})],
            # So that the nodes which the library leaves give the same integers in both.
            experimental_op_resolver_type=runtime.OpResolverType.BUILTIN_REF,
            **arguments,
        )

    return start


@pytest.fixture
def compare(start, log):
    def compare(content):
        theirs = start(litert, content)
        rng = np.random.default_rng(0)
        inputs = [noise(rng, detail["shape"], detail["dtype"]) for detail in theirs.get_input_details()]
        expected = outputs_of(theirs, inputs)
        (claims,) = log.take()
        ours = start(fastlite, content)
        outputs = outputs_of(ours, inputs)
        assert log.take() == [claims]

        claimed = {int(node) for node in claims.partition("=")[2].split(",")}
        nodes = [node for node in fastlite._core.plan_details(ours, 0)["nodes"] if node["op_name"] != "DELEGATE"]
        delegated = {node["index"] for node in nodes if node["replaced_by"] != -1}
        assert delegated == claimed - {node["index"] for node in nodes if node["folded"]}
        assert delegated
        assert_close(outputs, expected)

    return compare


def network(rng):
    """Two partitions that share half-precision weights, with an operator that XNNPACK lacks between them."""
    model = ModelBuilder()

    def half(*shape):
        return model.op("DEQUANTIZE", [model.constant(noise(rng, shape, "float16"))], model.tensor(shape), version=3)

    def layer(x):
        y = model.op("CONV_2D", [x, weights, bias], model.tensor((1, 5, 5, 4)), stride_w=1, stride_h=1)
        return model.op("ADD", [y, half(4)], model.tensor((1, 5, 5, 4)), fused_activation_function="RELU6")

    weights, bias = half(4, 3, 3, 4), half(4)
    x = layer(model.input((1, 5, 5, 4)))
    return model.build(layer(model.op("SIN", [x], model.tensor((1, 5, 5, 4)))))


def builtin(content):
    resolver = fastlite.OpResolverType.BUILTIN_REF
    return fastlite.Interpreter(model_content=content, experimental_op_resolver_type=resolver)


def delegated_count(interpreter):
    return sum(fastlite.debug.delegation_metadata(interpreter).is_node_delegated)


@pytest.mark.parametrize("path", SUITE_MODELS)
@pytest.mark.not_emulated("it takes too long")
def test_the_suite(compare, path):
    compare((MODELS / path).read_bytes())


@pytest.mark.parametrize("name", MEDIAPIPE_MODELS)
def test_packed_weights(compare, request, name):
    with open_wheel(request.config, "mediapipe==0.10.14") as wheel:
        compare(wheel.read(f"mediapipe/modules/face_detection/{name}.tflite"))


def test_partitions_that_share_weights(compare):
    compare(network(np.random.default_rng(1)))


def test_alternating_between_shapes(start, log):
    rng = np.random.default_rng(2)
    content = network(rng)
    interpreter = start(fastlite, content)
    for size in (5, 9, 5, 9):
        x = noise(rng, (1, size, size, 4))
        assert_close(interpreter.run(x), builtin(content).run(x))
        assert delegated_count(interpreter) == 4
    assert len(log.take()) == 2


@pytest.mark.parametrize(
    "argument", ["experimental_disable_delegate_node_fusion", "experimental_preserve_all_tensors", "num_threads"]
)
def test_plans_that_differ_from_the_librarys(start, argument):
    rng = np.random.default_rng(3)
    content, x = network(rng), noise(rng, (1, 5, 5, 4))
    interpreter, reference = start(fastlite, content, **{argument: 2}), builtin(content)
    assert_close(interpreter.run(x), reference.run(x))
    for node in reference._get_ops_details():
        assert_close([interpreter.get_tensor(node["outputs"][0])], [reference.get_tensor(node["outputs"][0])])
    assert_close(interpreter.run(-x), reference.run(-x))
    assert delegated_count(interpreter) == 4


def test_one_delegate_limited_in_two_ways(plug_in):
    rng = np.random.default_rng(5)
    content, x = network(rng), noise(rng, (1, 5, 5, 4))
    delegate = fastlite.load_delegate(plug_in[0], {"module": plug_in[1]})
    interpreter = builtin(content)
    for nodes in (range(5), range(5, 10)):
        interpreter.modify_graph_with_delegate(delegate.only(nodes=nodes))
    assert_close(interpreter.run(x), builtin(content).run(x))
    assert delegated_count(interpreter) == 4


def test_a_batch_on_several_threads(start):
    rng = np.random.default_rng(4)
    interpreter = start(fastlite, network(rng), num_threads=2)
    samples = noise(rng, (16, 1, 5, 5, 4))
    assert_array_equal(interpreter.run_batch(samples)[0], [interpreter.run(sample)[0] for sample in samples])
