"""One harness that holds every back end against LiteRT.

x = Input(noise(rng, (2, 3), "int8"), scale=0.1, zero_point=3)
check(one_op("MUL", [x, Const(np.int8([5]), scale=0.5)], Output("int8", scale=0.2)))
"""

from support.backends import BACKENDS, interpreter, run
from support.cases import Case, Const, Input, Output, noise, one_op
from support.comparison import assert_close, check
from support.oracle import litert

__all__ = [
    "BACKENDS",
    "Case",
    "Const",
    "Input",
    "Output",
    "assert_close",
    "check",
    "interpreter",
    "litert",
    "noise",
    "one_op",
    "run",
]
