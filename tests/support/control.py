"""Builds subgraphs, and the operators that call them."""

from fastlite.builder import ModelBuilder


def like(graph, tensor, source=None):
    table = (source or graph).tensors[tensor]
    return graph.tensor(table["shape"], table["type"])


def apply(graph, name, *inputs, **options):
    return graph.op(name, inputs, like(graph, inputs[0]), **options)


def callee(model, caller, arguments, function):
    graph = model.subgraph()
    graph.inputs = [like(graph, tensor, caller) for tensor in arguments]
    graph.outputs = list(function(graph, *graph.inputs))
    return graph.index


def repeat(model, graph, turns, values, step):
    """Loops `turns` times, a tensor, over `step(body, counter, *values)`."""

    def condition(graph, counter, limit, *_):
        return [graph.op("LESS", [counter, limit], graph.tensor((), "bool"))]

    def body(graph, counter, limit, *values):
        following = apply(graph, "ADD", counter, graph.constant(1))
        graph.following = following
        return [following, limit, *step(graph, counter, *values)]

    arguments = [graph.constant(0), turns, *values]
    subgraphs = {
        "cond_subgraph_index": callee(model, graph, arguments, condition),
        "body_subgraph_index": callee(model, graph, arguments, body),
    }
    return graph.op("WHILE", arguments, [like(graph, tensor) for tensor in arguments], **subgraphs)[2:]


def composite(model, decomposition, *arguments):
    output = like(model, arguments[0])
    return model.op("STABLEHLO_COMPOSITE", arguments, output, name="mine", decomposition_subgraph_index=decomposition)


def handle(graph, name="total"):
    return graph.op("VAR_HANDLE", [], graph.tensor((), "resource"), shared_name=name)


def with_initializer(**values):
    model = ModelBuilder()
    setup = model.subgraph()
    for name, value in values.items():
        setup.op("ASSIGN_VARIABLE", [handle(setup, name), setup.constant(value)], [])
    model.op("CALL_ONCE", [], [], init_subgraph_index=setup.index)
    return model
