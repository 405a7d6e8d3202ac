"""`run` and `run_batch`."""

import numpy as np
import pytest

import fastlite
from api import models
from api.models import allocated
from fastlite.builder import ModelBuilder

A = np.array([[5, 7, 9]], np.float32)
B = np.array([[1, 2, 3]], np.float32)
SAMPLES = np.random.default_rng(0).standard_normal((7, 1, 4)).astype(np.float32)


def test_inputs_go_by_position_or_name_and_need_no_allocation():
    interpreter = fastlite.Interpreter(model_content=models.two_inputs())
    for outputs in (interpreter.run(A, B), interpreter.run(A, b=B), interpreter.run(b=B, a=A)):
        assert isinstance(outputs, list)
        np.testing.assert_array_equal(outputs, [A - B])


def test_signature_names_work_too():
    interpreter = allocated(models.mlp())
    np.testing.assert_array_equal(interpreter.run(features=SAMPLES[0]), interpreter.run(x=SAMPLES[0]))


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ((A,), {}, r"takes 2 inputs \('a', 'b'\), but got 1"),
        ((A,), {"a": B}, "'a'.*twice"),
        ((A,), {"c": B}, "no input named 'c'"),
        ((A, B.astype(np.int32)), {}, "int32.*float32.*'b'"),
        ((A[0], B), {}, r"\[3\].*\[1, 3\].*'a'"),
        ((A[None], B), {}, "run_batch"),
    ],
)
def test_bad_inputs(inputs, named, message):
    with pytest.raises(ValueError, match=message):
        allocated(models.two_inputs()).run(*inputs, **named)


def test_it_resizes_and_outputs_are_copies():
    interpreter = allocated(models.mlp())
    rows = [interpreter.run(sample)[0] for sample in SAMPLES]
    np.testing.assert_allclose(interpreter.run(SAMPLES[:, 0])[0], np.concatenate(rows), atol=1e-5)


def test_a_fixed_batch_names_the_node_and_points_to_run_batch():
    interpreter = allocated(models.fixed_batch())
    interpreter.resize_tensor_input(0, [7, 4])
    with pytest.raises(RuntimeError, match=r"(?s)node 0 \(RESHAPE\).*run_batch"):
        interpreter.allocate_tensors()
    np.testing.assert_array_equal(interpreter.run_batch(SAMPLES)[0], SAMPLES.reshape(7, 2, 2))


def test_refused_shapes_leave_shapes_and_state_as_they_were():
    interpreter, twin = allocated(models.recurrent()), allocated(models.recurrent())
    interpreter.run(SAMPLES[0])
    twin.run(SAMPLES[0])
    with pytest.raises(fastlite.ResizeError):
        interpreter.run(np.ones((1, 5), np.float32))
    interpreter.invoke()
    twin.invoke()
    np.testing.assert_array_equal(interpreter.run(SAMPLES[1]), twin.run(SAMPLES[1]))


def sequence_model():
    model = ModelBuilder()
    x = model.input((1, 4, 1))
    operands = [x, *(model.constant(np.ones(shape, np.float32)) for shape in ((1, 1), (1, 1), (1,)))]
    y = model.op("UNIDIRECTIONAL_SEQUENCE_RNN", [*operands, model.tensor((1, 1), is_variable=True)], model.tensor())
    model.signature("serve", {"x": x}, {"y": y})
    return model.build(y)


def test_a_shorter_chunk_keeps_the_state_in_run_but_not_in_the_calls_of_litert():
    def last_step(interpreter, call):
        interpreter.run(np.zeros((1, 4, 1), np.float32))
        return call(np.zeros((1, 2, 1), np.float32)).ravel()[-1]

    def three_calls(x):
        third.resize_tensor_input(0, x.shape)
        third.allocate_tensors()
        return third.run(x)[0]

    first, second, third = (allocated(sequence_model()) for _ in range(3))
    assert last_step(first, lambda x: first.run(x)[0]) == 6
    assert last_step(second, lambda x: second.get_signature_runner()(x=x)["y"]) == 2
    assert last_step(third, three_calls) == 2


@pytest.mark.parametrize("threads", [1, 3])
def test_run_batch_stacks_each_samples_outputs(threads):
    interpreter = allocated(models.mlp(), num_threads=threads)
    expected = np.stack([interpreter.run(sample)[0] for sample in SAMPLES])
    np.testing.assert_array_equal(interpreter.run_batch(SAMPLES)[0], expected, strict=True)
    np.testing.assert_array_equal(interpreter.run_batch(features=SAMPLES[:2])[0], expected[:2], strict=True)
    np.testing.assert_array_equal(interpreter.run_batch(SAMPLES[:0])[0], expected[:0], strict=True)


@pytest.mark.parametrize("model", [models.accumulator, models.recurrent])
@pytest.mark.parametrize("earlier_runs", [0, 2])
def test_each_sample_starts_from_the_interpreters_state(model, earlier_runs):
    interpreter = allocated(model(), num_threads=2)
    for _ in range(2):
        for _ in range(earlier_runs):
            interpreter.run(SAMPLES[0])
        expected = [interpreter.clone().run(sample)[0] for sample in SAMPLES]
        np.testing.assert_array_equal(interpreter.run_batch(SAMPLES)[0], expected)
    np.testing.assert_array_equal(interpreter.run(SAMPLES[0])[0], expected[0])


def test_run_batch_follows_a_change_of_rank():
    interpreter = allocated(models.identity("float32", (1, 4)))
    interpreter.run_batch(SAMPLES)
    interpreter.resize_tensor_input(0, [4])
    np.testing.assert_array_equal(interpreter.run_batch(SAMPLES[:, 0])[0], SAMPLES[:, 0], strict=True)


def test_run_batch_of_scalars_and_strings():
    assert allocated(models.identity("int32", ())).run_batch(np.arange(3, dtype=np.int32))[0].tolist() == [0, 1, 2]
    assert allocated(models.identity("string", ())).run_batch(["a", "bc"])[0].tolist() == [b"a", b"bc"]


def test_run_batch_reports_bad_inputs():
    interpreter = allocated(models.two_inputs(), num_threads=2)
    with pytest.raises(ValueError, match="leading axis of one length"):
        interpreter.run_batch(np.stack([A, A]), B[None])
    with pytest.raises(ValueError, match="float64"):
        interpreter.run_batch(np.stack([A, A]), np.ones((2, 1, 3)))
