"""Save and Restore: the format, the path rule, and files that are not what they should be."""

import pickle
import random
from collections import Counter

import numpy as np
import pytest

import fastlite
from fastlite.builder import ModelBuilder
from fuzz.checkpoints import CHANGED, damaged_checkpoint, restore
from support.checkpoints import WEIGHTS, call, checkpoint, saving_model, weights_of
from support.flex import flex

INITIAL = {name: value.tolist() for name, value in WEIGHTS.items()}
RESTORED = {name: value.tolist() for name, value in CHANGED.items()}


def load(**arguments):
    return fastlite.Interpreter(model_content=saving_model(**arguments))


def test_save_writes_the_format_and_nothing_else(tmp_path):
    (tmp_path / "weights").write_bytes(b"old")
    call(load(), "save", tmp_path / "weights")
    assert [path.name for path in tmp_path.iterdir()] == ["weights"]
    assert (tmp_path / "weights").read_bytes() == checkpoint(WEIGHTS, whole_keys=True)


def test_save_replaces_the_file_and_does_not_write_into_it(tmp_path):
    (tmp_path / "weights").write_bytes(b"old")
    (tmp_path / "link").hardlink_to(tmp_path / "weights")
    call(load(), "save", tmp_path / "weights")
    assert (tmp_path / "link").read_bytes() == b"old"


@pytest.mark.parametrize("name", ["missing/weights", "folder"])
def test_a_save_that_fails_leaves_nothing_behind(tmp_path, name):
    (tmp_path / "folder").mkdir()
    with pytest.raises(RuntimeError, match=f'cannot save to ".*{(tmp_path / name).name}": .'):
        call(load(), "save", tmp_path / name)
    assert [path.name for path in tmp_path.rglob("*")] == ["folder"]


@pytest.mark.parametrize("per_block", [1, 3, 100])
@pytest.mark.parametrize("declares_shapes", [True, False])
def test_restore_reads_the_format(tmp_path, per_block, declares_shapes):
    (tmp_path / "weights").write_bytes(checkpoint({"unused": np.float32(1), **CHANGED}, per_block))
    interpreter = load(declares_shapes=declares_shapes)
    call(interpreter, "restore", tmp_path / "weights")
    for each in (interpreter, interpreter.clone(), pickle.loads(pickle.dumps(interpreter))):
        assert weights_of(each) == RESTORED


GOOD = checkpoint(CHANGED)
BAD_FILES = {
    "it has only 0 bytes": b"",
    "cut short": GOOD[:-1],
    "checksum of the block at byte 0 is wrong": b"\1" + GOOD[1:],
    "cannot lie at byte": GOOD[:20] + GOOD[-48:],
    'no tensor named "none"': checkpoint({name: value for name, value in CHANGED.items() if name != "none"}),
    r'"on" has shape \[3\] there, but the model expects \[2\]': checkpoint(CHANGED | {"on": np.ones(3, bool)}),
    '"half" has type float32 there, but the model expects float16': checkpoint(CHANGED | {"half": np.ones(1, "f4")}),
}


@pytest.mark.parametrize("cause", BAD_FILES)
@pytest.mark.parametrize("declares_shapes", [True, False])
def test_a_bad_file_is_named_and_changes_no_variable(tmp_path, cause, declares_shapes):
    path = tmp_path / "weights"
    path.write_bytes(BAD_FILES[cause])
    interpreter = load(declares_shapes=declares_shapes)
    with pytest.raises(RuntimeError, match=f'cannot restore from ".*weights": .*{cause}'):
        call(interpreter, "restore", path)
    assert weights_of(interpreter) == INITIAL
    path.write_bytes(GOOD)
    call(interpreter, "restore", path)
    assert weights_of(interpreter) == RESTORED


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), (".", "directory"), ("a\0b", "zero byte")])
def test_what_is_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(RuntimeError, match=cause):
        call(load(), "restore", tmp_path / name)


def test_damaged_files_are_refused_or_read_whole():
    stages = Counter(restore(damaged_checkpoint(random.Random(seed))) for seed in range(100))
    assert stages["refused"] > 20 and stages["restored"] > 5


@pytest.mark.parametrize("signature", ["save", "restore"])
def test_a_model_cannot_choose_its_own_path(tmp_path, signature):
    (tmp_path / "other").write_bytes(GOOD)
    interpreter = load(path_of=lambda graph, given: graph.constant(str(tmp_path / "other")))
    with pytest.raises(RuntimeError, match="only a path that is passed to it as an input"):
        call(interpreter, signature, tmp_path / "weights")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [GOOD]
    assert weights_of(interpreter) == INITIAL


@pytest.mark.parametrize("passes_it_on", [True, False])
def test_a_called_subgraph_may_use_only_the_caller_s_path(tmp_path, passes_it_on):
    model = ModelBuilder()
    branch = model.subgraph()
    flex(branch, "Save", [branch.input((), "string"), branch.constant(["x"]), branch.constant(1.0)], [])
    branch.signature("also_a_signature", {"path": branch.inputs[0]}, {})
    given = model.input((), "string")
    path = given if passes_it_on else model.constant(str(tmp_path / "other"))
    model.op("IF", [model.constant(True), path], [], then_subgraph_index=1, else_subgraph_index=1)
    interpreter = fastlite.Interpreter(model_content=model.build(given))
    path = np.array(bytes(tmp_path / "weights"), object)
    if passes_it_on:
        interpreter.run(path)
    else:
        with pytest.raises(RuntimeError, match="only a path that is passed"):
            interpreter.run(path)
    assert [each.name for each in tmp_path.iterdir()] == ["weights"] * passes_it_on
