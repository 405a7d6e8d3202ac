"""Threads in one process. `make sanitize` also runs these under ThreadSanitizer."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastlite
from api import models
from api.models import allocated, image

THREADS = 4


def in_threads(work):
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


@pytest.mark.parametrize("own", [lambda shared: shared, fastlite.Interpreter.clone], ids=["shared", "cloned"])
@pytest.mark.parametrize("num_threads", [1, 2])
def test_each_thread_gets_its_own_answers(own, num_threads):
    shared = allocated(models.convnet(), num_threads=num_threads)
    inputs = [image(16 + 8 * thread, seed=thread) for thread in range(THREADS)]
    expected = [allocated(models.convnet()).run(x)[0] for x in inputs]

    def work(thread):
        interpreter = own(shared)
        runner = interpreter.get_signature_runner()
        for _ in range(10):
            np.testing.assert_array_equal(interpreter.run(inputs[thread])[0], expected[thread])
            np.testing.assert_array_equal(runner(image=inputs[thread])["features"], expected[thread])
        np.testing.assert_array_equal(interpreter.run_batch([inputs[thread]] * 3)[0], [expected[thread]] * 3)

    in_threads(work)


def test_any_mix_of_calls_leaves_it_whole():
    interpreter = allocated(models.convnet(), num_threads=2)
    calls = [
        interpreter.invoke,
        interpreter.allocate_tensors,
        interpreter.reset_state,
        interpreter.clone,
        interpreter.get_tensor_details,
        lambda: interpreter.resize_tensor_input(0, image(random.choice([8, 16, 24])).shape),
        lambda: interpreter.set_tensor(0, image(16)),
        lambda: interpreter.get_tensor(random.randrange(8)),
        lambda: interpreter.tensor(0)().shape,
        lambda: interpreter.run(image(24)),
    ]

    def work(thread):
        for call in random.Random(thread).choices(calls, k=100):
            with contextlib.suppress(ValueError, RuntimeError):
                call()

    in_threads(work)
    np.testing.assert_allclose(interpreter.run(image(16)), allocated(models.convnet()).run(image(16)), atol=1e-4)


def test_close_waits_for_a_running_call():
    interpreter = allocated(models.convnet())
    started = threading.Event()

    def loop():
        while True:
            interpreter.run(image(32))
            started.set()

    with ThreadPoolExecutor(1) as pool:
        looping = pool.submit(loop)
        started.wait()
        interpreter.close()
        with pytest.raises(ValueError, match="closed"):
            looping.result()


def test_a_call_from_inside_a_call_is_refused():
    interpreter = allocated(models.mlp())

    class Meddling:
        def __array__(self, dtype=None, copy=None):
            interpreter.close()

    with pytest.raises(RuntimeError, match="inside one of its own calls"):
        interpreter.run(Meddling())
    assert interpreter.run(np.ones((1, 4), np.float32))[0].shape == (1, 2)
