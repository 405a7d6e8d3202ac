"""odml.scaled_dot_product_attention, which LiteRT runs only in XNNPACK."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from support import Output, assert_close, check, noise, one_op, run
from support.strategies import rngs

NAME = "odml.scaled_dot_product_attention"
few = st.integers(1, 3)
sizes = st.sampled_from([1, 4, 19])


def attention(query, key, value, mask=0, scale=None, logit_cap=None):
    key, value = (np.repeat(each, query.shape[2] // key.shape[2], axis=2) for each in (key, value))
    logits = np.einsum("bthd,bshd->bhts", query, key) * (scale or query.shape[3] ** -0.5)
    odds = np.exp((logit_cap * np.tanh(logits / logit_cap) if logit_cap else logits) + mask)
    return np.einsum("bhts,bshd->bthd", odds / odds.sum(-1, keepdims=True), value).astype("float32")


options = st.fixed_dictionaries({}, optional={"scale": st.just(0.75), "logit_cap": st.just(0.5)})


@given(rngs, few, sizes, sizes, few, few, sizes, sizes, st.booleans(), options)
def test_attention_equals_numpy(rng, batch, queries, keys, key_heads, group, depth, value_depth, masked, options):
    inputs = [
        noise(rng, (batch, queries, key_heads * group, depth)),
        noise(rng, (batch, keys, key_heads, depth)),
        noise(rng, (batch, keys, key_heads, value_depth)),
        *[noise(rng, (1, 1, queries, keys))] * masked,
    ]
    assert_close(run(one_op(NAME, inputs, custom_options=options)), [attention(*inputs, **options)])


@given(rngs, st.sampled_from([1, 2, 8]), options)
def test_attention(rng, key_heads, options):
    shapes = [(1, 1, 8, 4), (1, 16, key_heads, 4), (1, 16, key_heads, 4), (1, 1, 1, 16)]
    inputs = [noise(rng, shape) for shape in shapes]
    check(one_op(NAME, inputs, Output(shape=shapes[0]), custom_options=options), resolvers=["AUTO"])
