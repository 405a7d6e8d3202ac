"""The interpreter's part of `tf.lite`, so that `import fastlite as tf` works."""

from fastlite.interpreter import Interpreter, OpResolverType
from fastlite.lite import experimental

__all__ = ["Interpreter", "OpResolverType", "experimental"]
