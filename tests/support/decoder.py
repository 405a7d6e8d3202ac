"""A language model of one attention layer, with the signatures that litert-torch exports."""

import numpy as np

from fastlite.builder import ModelBuilder

VOCABULARY, CAPACITY, HEADS, DEPTH = 24, 20, 2, 8
WIDTH = HEADS * DEPTH
_rng = np.random.default_rng(0)
EMBEDDINGS, PLACES, QUERIES, KEYS, VALUES, SCORES = (
    _rng.normal(0, 0.6, (rows, WIDTH)).astype("float32")
    for rows in (VOCABULARY, CAPACITY, WIDTH, WIDTH, WIDTH, VOCABULARY)
)


def logits_after(tokens):
    """In float64, without a cache."""
    x = np.float64(EMBEDDINGS[tokens] + PLACES[: len(tokens)])
    query, keys, values = ((x @ weights.T).reshape(-1, HEADS, DEPTH) for weights in (QUERIES, KEYS, VALUES))
    odds = np.exp(np.einsum("hd,phd->hp", query[-1], keys) / DEPTH)
    return SCORES @ np.einsum("hp,phd->hd", odds / odds.sum(1, keepdims=True), values).ravel()


def likeliest(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_after(tokens).argmax()))
    return tokens[len(prompt) :]


def _add_signature(graph, key, length, mask_type, others):
    def op(name, *operands, shape, dtype="float32", **options):
        inputs = [each if each is None or isinstance(each, int) else graph.constant(each) for each in operands]
        return graph.op(name, inputs, graph.tensor(shape, dtype), **options)

    def project(weights):
        rows = op("FULLY_CONNECTED", x, weights, None, shape=(length, WIDTH))
        rows = op("RESHAPE", rows, (1, length, HEADS, DEPTH), shape=(1, length, HEADS, DEPTH))
        return op("TRANSPOSE", rows, (0, 2, 1, 3), shape=(1, HEADS, length, DEPTH))

    cache, square = (1, HEADS, CAPACITY, DEPTH), (1, HEADS, length, CAPACITY)
    inputs = {
        "tokens": graph.input((1, length), "int32"),
        "input_pos": graph.input((length,), "int32"),
        "mask": graph.input((1, 1, length, CAPACITY), mask_type),
        "kv_cache_k_0": graph.input(cache),
        "kv_cache_v_0": graph.input(cache),
        **{name: graph.input((1,)) for name in others},
    }
    words = op("GATHER", EMBEDDINGS, inputs["tokens"], shape=(1, length, WIDTH))
    x = op("ADD", words, op("GATHER", PLACES, inputs["input_pos"], shape=(length, WIDTH)), shape=(1, length, WIDTH))
    first = op("SLICE", inputs["input_pos"], [0], [1], shape=(1,), dtype="int32")
    start = op("MUL", first, [0, 0, 1, 0], shape=(4,), dtype="int32")
    outputs = {
        name: op("DYNAMIC_UPDATE_SLICE", inputs[name], project(weights), start, shape=cache)
        for name, weights in (("kv_cache_k_0", KEYS), ("kv_cache_v_0", VALUES))
    }
    if key == "decode":
        logits = op("BATCH_MATMUL", project(QUERIES / DEPTH), outputs["kv_cache_k_0"], shape=square, adj_y=True)
        if mask_type == "bool":
            logits = op("SELECT_V2", inputs["mask"], logits, -1e4, shape=square)
        else:
            logits = op("ADD", logits, inputs["mask"], shape=square)
        weights = op("SOFTMAX", logits, shape=square, beta=1.0)
        mixed = op("BATCH_MATMUL", weights, outputs["kv_cache_v_0"], shape=(1, HEADS, 1, DEPTH))
        outputs["logits"] = op("FULLY_CONNECTED", mixed, SCORES, None, shape=(1, VOCABULARY))
    graph.outputs = list(outputs.values())
    graph.signature(key, inputs, outputs)


def language_model(mask_type="float32", other_inputs=()):
    model = ModelBuilder()
    for key, length in (("prefill_8", 8), ("prefill_4", 4), ("decode", 1)):
        _add_signature(model.subgraph(key) if model.signatures else model, key, length, mask_type, other_inputs)
    return model.build()
