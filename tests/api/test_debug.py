"""`fastlite.debug`, and the arguments that steer delegation."""

import dataclasses
import re

import numpy as np
import pytest

import fastlite
from api import models
from api.models import allocated
from fastlite.builder import ModelBuilder
from fastlite.debug import DelegationMetadata, delegation_metadata, fallback_reasons, print_interpreter_state

PLAIN = {"experimental_op_resolver_type": fastlite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
X = np.array([[1, 2, 3, 4]], np.float32)


def with_xnnpack(content, **arguments):
    return allocated(content, experimental_delegates=[fastlite.XNNPackDelegate()], **PLAIN, **arguments)


@pytest.mark.parametrize("allocate_first", [False, True])
def test_metadata_before_and_after_a_delegate(allocate_first):
    interpreter = fastlite.Interpreter(model_content=models.chain(2), **PLAIN)
    if allocate_first:
        interpreter.run(X)
    assert delegation_metadata(interpreter) == DelegationMetadata([False, False], [-1, -1], False)
    interpreter.modify_graph_with_delegate(fastlite.XNNPackDelegate())
    metadata = delegation_metadata(interpreter)
    assert metadata == DelegationMetadata([True, True, False], [2, 2, -1], True)
    assert interpreter._get_ops_details()[2]["op_name"] == "DELEGATE"
    np.testing.assert_array_equal(interpreter.run(X)[0], 3 * X)
    with pytest.raises(dataclasses.FrozenInstanceError):
        metadata.has_delegate_applied = False


def test_default_delegates_apply_at_allocation_and_after_the_users():
    interpreter = fastlite.Interpreter(model_content=models.mlp())
    assert not delegation_metadata(interpreter).has_delegate_applied
    interpreter.allocate_tensors()
    assert delegation_metadata(interpreter).has_delegate_applied
    interpreter.modify_graph_with_delegate(fastlite.XNNPackDelegate())
    assert [node["delegate"] for node in fastlite._core.plan_details(interpreter, 0)["nodes"][2:]] == ["xnnpack"]


def test_a_folded_node_is_neither_delegated_nor_a_fallback():
    interpreter = with_xnnpack(models.mixed())
    assert delegation_metadata(interpreter).replaced_by_node[:4] == [-1, 5, -1, 6]
    reasons = fallback_reasons(interpreter)
    assert list(reasons) == [2]
    assert reasons[2].startswith("xnnpack: ")


def test_flags_that_shape_partitions():
    def replaced_by(content, **flags):
        return [node for node in delegation_metadata(with_xnnpack(content, **flags)).replaced_by_node if node != -1]

    model = ModelBuilder()
    x = model.input((1, 4))
    sums = model.op("CUMSUM", [model.op("NEG", [x], model.tensor((1, 4))), model.constant(1)], model.tensor((1, 4)))
    content = model.build(*(model.op("MUL", [y, y], model.tensor((1, 4))) for y in (x, sums)))
    assert replaced_by(content) == [4, 4, 5]
    assert replaced_by(content, experimental_disable_delegate_clustering=True) == [4, 5, 5]
    assert replaced_by(content, experimental_disable_delegate_node_fusion=True) == [4, 5, 6]


def test_the_state_prints_at_every_stage(capsys):
    def printed():
        print_interpreter_state(interpreter)
        return capsys.readouterr().out

    interpreter = fastlite.Interpreter(model_content=models.mlp(), **PLAIN)
    assert "not allocated" in printed()
    interpreter.run(X)
    assert re.search(r"hidden +float32 +arena +12 +\[1, 3\] +\[\d+, \d+\)", printed())
    interpreter.modify_graph_with_delegate(fastlite.XNNPackDelegate())
    for expected in ["FULLY_CONNECTED (delegated, replaced by node 2)", "Execution plan: [2]", "Memory in bytes"]:
        assert expected in printed()


def test_column_widths(capsys):
    print_interpreter_state(allocated(models.mlp()), 6, 8, 9)
    assert " ...hts float32  constant  " in capsys.readouterr().out


def test_a_bad_subgraph_or_interpreter():
    with pytest.raises(ValueError, match="subgraph index 1"):
        delegation_metadata(allocated(models.mlp()), 1)
    with pytest.raises(TypeError, match=r"fastlite\.Interpreter"):
        delegation_metadata(object())
