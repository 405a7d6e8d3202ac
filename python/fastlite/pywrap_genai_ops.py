"""LiteRT's way to add the cache operators of language models, which fastlite always has."""

__all__ = ["GenAIOpsRegisterer"]


def GenAIOpsRegisterer(resolver: int) -> None:
    """For `InterpreterWithCustomOps(custom_op_registerers=...)`, which accepts it and has nothing to add."""
