"""The interpreter's part of `tf.lite.experimental`."""

from fastlite.interpreter import OpResolverType

__all__ = ["OpResolverType"]
