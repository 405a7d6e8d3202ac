"""The ways in which fastlite can run a model."""

import fastlite
from support.invocation import outputs_of

_SETUPS = {
    "reference": ("BUILTIN_REF", ()),
    "builtin": ("BUILTIN_WITHOUT_DEFAULT_DELEGATES", ()),
    "xnnpack": ("BUILTIN_WITHOUT_DEFAULT_DELEGATES", (fastlite.XNNPackDelegate,)),
    "fused": ("BUILTIN_WITHOUT_DEFAULT_DELEGATES", (fastlite.FusedDelegate,)),
    "default": ("AUTO", ()),
}
BACKENDS = tuple(_SETUPS)


def interpreter(model, backend="default", **arguments):
    resolver, delegates = _SETUPS[backend]
    return fastlite.Interpreter(
        model_content=model,
        experimental_delegates=[make() for make in delegates],
        experimental_op_resolver_type=fastlite.OpResolverType[resolver],
        **arguments,
    )


def run(case, backend="default", **arguments):
    return outputs_of(interpreter(case.model, backend, **arguments), case.inputs, case.calls)
