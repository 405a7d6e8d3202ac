"""`CompiledModel` and its modules, held against LiteRT's."""

import dataclasses
import enum
import importlib
import inspect
import itertools

import numpy as np
import pytest
from ai_edge_litert import compiled_model as litert

import fastlite
from api import models
from fastlite import compiled_model as ours
from fastlite.builder import ModelBuilder
from fastlite.compiled_model import CompiledModel, HardwareAccelerator, TensorBuffer

MODULES = [
    "compiled_model",
    "cpu_kernel_mode",
    "cpu_options",
    "environment",
    "gpu_options",
    "hardware_accelerator",
    "intel_openvino_options",
    "options",
    "qualcomm_options",
    "tensor_buffer",
]


def doubled_bytes():
    """Not a product: with i8mm, LiteRT gets those of a few inputs wrong."""
    model = ModelBuilder()
    x = model.input((1, 4), "int8", scale=0.5, zero_point=-3)
    return model.build(model.op("ADD", [x, x], model.tensor((1, 4), "int8", scale=0.25, zero_point=5)))


MODELS = {"signatures": models.two_signatures, "none": models.two_inputs, "open": models.mlp, "int8": doubled_bytes}
WINDOWS_ONLY = "min_logger_severity"  # among LiteRT's wheels
X = np.float32([[1, -2, 3, 0.5]])


def contents(buffer):
    details = buffer.get_tensor_details()
    return buffer.read(int(np.prod(details["shape"])), details["dtype"]).reshape(details["shape"])


def filled(buffers):
    for seed, buffer in enumerate(buffers):
        details = buffer.get_tensor_details()
        buffer.write((models.noise(*details["shape"], seed=seed) * 4).astype(details["dtype"]))
    return buffers


def assert_same(script, content):
    """Both implementations give the same values to `script(api, model)`."""
    found, expected = (list(script(api, api.CompiledModel.from_buffer(content))) for api in (ours, litert))
    assert found
    for value, right in zip(found, expected, strict=True):
        if isinstance(right, np.ndarray):
            assert (value.dtype, value.shape) == (right.dtype, right.shape)
            np.testing.assert_allclose(value, right, rtol=1e-5, atol=1e-5)
        else:
            assert repr(value) == repr(right)


@pytest.mark.parametrize("module", MODULES)
def test_each_class_has_the_members_of_litert(module):
    theirs, mine = (importlib.import_module(f"{package}.{module}") for package in ("ai_edge_litert", "fastlite"))
    classes = [each for each in vars(theirs).values() if inspect.isclass(each) and "litert" in each.__module__]
    assert classes
    for right in classes:
        assert right.__name__ in mine.__all__
        found = getattr(mine, right.__name__)
        if issubclass(right, enum.Enum):
            assert dict(found.__members__) == dict(right.__members__)
            continue
        if issubclass(right, dict):
            assert found.__required_keys__ == right.__required_keys__
            continue
        made = found() if dataclasses.is_dataclass(found) else found
        for name, member in inspect.getmembers(right):
            if inspect.isroutine(member) and (name[0] != "_" or (name == "__init__" and made is not found)):
                parameters = (inspect.signature(each).parameters.values() for each in (getattr(found, name), member))
                names, right_names = ([(each.name, each.kind) for each in listed] for listed in parameters)
                assert [each for each in names if each in right_names or each[0] != WINDOWS_ONLY] == right_names
            elif name[0] != "_":
                assert hasattr(made, name), name
        if made is not found and right is not litert.Options:
            assert {WINDOWS_ONLY: None} | vars(made) == {WINDOWS_ONLY: None} | vars(right())


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_queries(build):
    def script(_, model):
        yield from (model.get_num_signatures(), model.get_signature_list(), model.is_fully_accelerated())
        for key in [*model.get_signature_list(), ""]:
            index = model.get_signature_index(key)
            yield from (index, signature := model.get_signature_by_index(index))
            yield from (model.get_input_tensor_details(key), model.get_output_tensor_details(key))
            yield [model.get_input_buffer_requirements(i, index) for i in range(len(signature["inputs"]))]
            yield [model.get_output_buffer_requirements(i, index) for i in range(len(signature["outputs"]))]
        yield model.get_signature_index("absent")

    assert_same(script, build())


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_runs_by_index_and_by_name(build):
    def script(_, model):
        for index, (key, names) in enumerate(model.get_signature_list().items()):
            inputs, outputs = filled(model.create_input_buffers(index)), model.create_output_buffers(index)
            model.run_by_index(index, inputs, outputs)
            yield from map(contents, inputs + outputs)
            inputs = {name: model.create_input_buffer_by_name(key, name) for name in sorted(names["inputs"])}
            outputs = {name: model.create_output_buffer_by_name(key, name) for name in sorted(names["outputs"])}
            filled(inputs.values())
            model.run_by_name(key, inputs | {"spare": next(iter(inputs.values()))}, outputs)
            yield from map(contents, outputs.values())

    assert_same(script, build())


def test_resizing_and_buffers_of_an_earlier_shape():
    def script(_, model):
        sets = []
        for resize in (
            lambda: model.resize_input_tensor(0, (5, 4)),
            lambda: model.resize_input_tensor_by_name("serve", "features", [2, 4]),
            lambda: model.resize_input_tensor(0, [3, 4], strict=False),
        ):
            resize()
            yield from (model.get_input_tensor_details("serve"), model.get_output_tensor_details("serve"))
            sets.append((filled(model.create_input_buffers(0)), model.create_output_buffers(0)))
        for inputs, outputs in sets:
            model.run_by_index(0, inputs, outputs)
            yield from (contents(outputs[0]), model.get_input_tensor_details("serve"))

    assert_same(script, models.mlp())


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int32", "int8", "uint8", "bool", "bfloat16"])
def test_writing_and_reading(dtype):
    def script(api, model):
        values = np.arange(6).astype(dtype).reshape(2, 3)
        for buffer in (model.create_input_buffers(0)[0], api.TensorBuffer.create_from_host_memory(values.copy())):
            buffer.write(values.T)
            buffer.write(values[1, :2])
            yield from (buffer.get_tensor_details(), buffer.read(6, dtype).tobytes(), buffer.read(2, dtype).dtype)
            yield buffer.read(values.nbytes, np.uint8)

    assert_same(script, models.identity(dtype, (2, 3)))


def test_delegation_metrics():
    model = CompiledModel.from_buffer(models.mixed())
    cpu = {"accelerator_name": "CpuAccelerator", "hardware_type": 1, "delegated_node_count": 3, "partition_count": 2}
    assert model.get_delegation_metrics() == {"total_node_count": 5, "accelerators": [cpu]}
    assert not model.is_non_cpu_fully_accelerated()


def test_a_severity_is_accepted_on_every_system():
    environment = ours.Environment.create(min_logger_severity=fastlite.environment.LogSeverity.ERROR)
    assert environment.options.min_logger_severity == 3


def test_options_environments_and_files(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(models.mlp())

    def script(api, _):
        with api.Environment.create(compiler_cache_dir=str(tmp_path)) as environment:
            yield environment.options.compiler_cache_dir
            for mode in api.CpuKernelMode:
                options = api.Options.create()
                options.cpu_options.num_threads, options.cpu_options.kernel_mode = 2, mode
                with api.CompiledModel.from_file(str(path), environment=environment, options=options) as model:
                    inputs, outputs = filled(model.create_input_buffers(0)), model.create_output_buffers(0)
                    model.run_by_index(0, inputs, outputs)
                    yield from (model.environment is environment, model.is_fully_accelerated(), contents(outputs[0]))

    assert_same(script, models.mlp())


def buffer_of(size, dtype="float32"):
    return TensorBuffer.create_from_host_memory(np.ones(size, dtype))


MISTAKES = {
    "no signature": lambda api, model: model.get_input_tensor_details("absent"),
    "no input": lambda api, model: model.get_input_buffer_requirements(1),
    "no name": lambda api, model: model.create_output_buffer_by_name("serve", "absent"),
    "negative index": lambda api, model: model.create_input_buffers(-1),
    "fixed size": lambda api, model: model.resize_input_tensor(0, [1, 5]),
    "no name to resize": lambda api, model: model.resize_input_tensor_by_name("serve", "absent", [1, 4]),
    "too few": lambda api, model: model.run_by_index(0, [], model.create_output_buffers(0)),
    "no output": lambda api, model: model.run_by_name("serve", {"features": model.create_input_buffers(0)[0]}, {}),
    "long write": lambda api, model: model.create_input_buffers(0)[0].write(np.ones(5, np.float32)),
    "long read": lambda api, model: model.create_input_buffers(0)[0].read(5, np.float32),
    "list": lambda api, model: model.create_input_buffers(0)[0].write([1.0]),
    "strided": lambda api, model: api.TensorBuffer.create_from_host_memory(np.ones((2, 3), np.float32).T),
    "no file": lambda api, model: api.CompiledModel.from_file("absent.tflite"),
    "no model": lambda api, model: api.CompiledModel.from_buffer(b"not a model at all"),
    "only an NPU": lambda api, model: api.CompiledModel.from_buffer(models.mlp(), api.HardwareAccelerator.NPU),
    "both": lambda api, model: api.CompiledModel.from_buffer(models.mlp(), 1, options=api.Options()),
    "two paths": lambda api, model: api.Environment.create("a", runtime_path="b"),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_mistakes_raise_what_litert_raises(mistake):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        mistake(litert, litert.CompiledModel.from_buffer(models.mlp()))
    with pytest.raises(theirs.type):
        mistake(ours, CompiledModel.from_buffer(models.mlp()))


def test_other_accelerators_need_the_cpu_beside_them():
    for other in (HardwareAccelerator.GPU, HardwareAccelerator.NPU):
        with pytest.raises(RuntimeError, match=f"only on the CPU.*{other.name}"):
            CompiledModel.from_buffer(models.mlp(), other)
        assert CompiledModel.from_buffer(models.mlp(), other | HardwareAccelerator.CPU).is_fully_accelerated()


def test_an_unknown_operator_is_refused_at_once():
    model = ModelBuilder()
    with pytest.raises(RuntimeError, match="Mystery"):
        CompiledModel.from_buffer(model.build(model.op("Mystery", [model.input((1,))], model.tensor((1,)))))


def test_an_unsuitable_buffer_changes_nothing():
    model = CompiledModel.from_buffer(models.accumulator())
    given, total, destroyed = buffer_of(4), buffer_of(4), buffer_of(4)
    destroyed.destroy()
    frozen = np.ones(4, np.float32)
    frozen.flags.writeable = False
    wrong = {"bytes": [buffer_of(3), buffer_of(5)], "type": [buffer_of(4, "int32")], "destroyed": [destroyed]}
    for message, buffers in wrong.items():
        for buffer in buffers:
            for inputs, outputs in (([buffer], [total]), ([given], [buffer])):
                with pytest.raises(ValueError, match=message):
                    model.run_by_index(0, inputs, outputs)
    with pytest.raises(RuntimeError, match="read-only"):
        model.run_by_index(0, [given], [TensorBuffer.create_from_host_memory(frozen)])
    with pytest.raises(TypeError, match="TensorBuffer"):
        model.run_by_index(0, [X], [total])
    with pytest.raises(ValueError, match="type float32, not int32"):
        given.write(np.zeros(4, np.int32))
    given.write(X)
    assert contents(total).tolist() == [1] * 4
    model.run_by_index(0, [given], [total])
    assert contents(total).tolist() == X[0].tolist()
    model.close()
    with pytest.raises(ValueError, match="closed"):
        model.get_signature_list()
    assert contents(total).tolist() == X[0].tolist()


def test_a_refused_output_undoes_the_resize():
    model = CompiledModel.from_buffer(models.mlp())
    small = model.create_output_buffers(0)
    model.resize_input_tensor(0, [3, 4])
    large = model.create_input_buffers(0)
    model.resize_input_tensor(0, [1, 4])
    with pytest.raises(RuntimeError, match="needs 24 bytes"):
        model.run_by_index(0, large, small)
    assert model.get_input_tensor_details("serve")["features"]["shape"] == [1, 4]


def test_an_output_whose_size_depends_on_the_data():
    builder = ModelBuilder()
    x = builder.input((4,), "bool")
    model = CompiledModel.from_buffer(builder.build(builder.op("WHERE", [x], builder.tensor((1, 1), "int64"))))
    given = TensorBuffer.create_from_host_memory(np.uint8([0, 7, 1, 0]).view(bool))
    short, long = buffer_of(1, "int64"), buffer_of(3, "int64")
    with pytest.raises(RuntimeError, match="needs 16 bytes"):
        model.run_by_index(0, [given], [short])
    model.run_by_index(0, [given], [long])
    assert (contents(short).tolist(), contents(long).tolist()) == ([1], [1, 2, 1])


@pytest.mark.parametrize("mode", ours.CpuKernelMode)
@pytest.mark.parametrize("size", [6, 1024])
def test_any_aliasing_gives_the_result_of_separate_buffers(mode, size):
    builder = ModelBuilder()
    a, b = builder.input((size,)), builder.input((size,))
    turned = builder.op("REVERSE_V2", [a, builder.constant([0])], builder.tensor((size,)))
    updated = builder.op(
        "DYNAMIC_UPDATE_SLICE", [b, builder.constant([9.0, 8.0]), builder.constant([1])], builder.tensor((size,))
    )
    content = builder.build(updated, builder.op("SUB", [turned, b], builder.tensor((size,))), a)
    model = CompiledModel.from_buffer(content, options=ours.Options(cpu_options=ours.CpuOptions(kernel_mode=mode)))
    interpreter, starts = models.allocated(content), [0, size // 2, size, 2 * size, 3 * size]
    for sources in itertools.product(starts[:3], repeat=2):
        for targets in itertools.permutations([0, size, 2 * size + 1]):
            memory = models.noise(4 * size)
            expected = memory.copy()
            for start, output in zip(targets, interpreter.run(*(memory[i : i + size] for i in sources)), strict=True):
                expected[start : start + size] = output
            buffers = [TensorBuffer.create_from_host_memory(memory[i : i + size]) for i in (*sources, *targets)]
            model.run_by_index(0, buffers[:2], buffers[2:])
            np.testing.assert_array_equal(memory, expected)


def test_a_cache_passes_between_signatures():
    content = models.cached(rows=64)

    def script(_, model):
        cache = model.create_input_buffer_by_name("one", "cache")
        cache.write(np.zeros((64, models.CACHE_WIDTH), np.float32))
        for key, start in (("four", 0), ("one", 4), ("four", 9), ("one", 2)):
            inputs = {name: model.create_input_buffer_by_name(key, name) for name in ("rows", "start")}
            filled([inputs["rows"]])
            inputs["start"].write(np.int32([start, 0]))
            total = model.create_output_buffer_by_name(key, "total")
            model.run_by_name(key, inputs | {"cache": cache}, {"cache": cache, "total": total})
            yield from (contents(cache), contents(total))

    assert_same(script, content)


def test_the_registerer_of_generative_operators_is_accepted():
    for package in ("ai_edge_litert", "fastlite"):
        registerer = importlib.import_module(f"{package}.pywrap_genai_ops").GenAIOpsRegisterer
        for given in (registerer, "GenAIOpsRegisterer"):
            assert fastlite.InterpreterWithCustomOps([given], model_content=models.mlp()).run(X)[0].shape == (1, 2)
