"""`fastlite.install` and `fastlite run`. LiteRT is installed for the tests, and TensorFlow is not."""

import importlib.util
import os

import pytest

import fastlite
from api import models
from emulation.plugin import needs_oracles
from fastlite.redirect import child_environment

RUN = ("-m", "fastlite", "run")
without_tensorflow = pytest.mark.skipif(bool(importlib.util.find_spec("tensorflow")), reason="TensorFlow is installed")

LITERT_SPELLINGS = """
    import importlib.util, sys
    assert importlib.util.find_spec("tflite_runtime") and importlib.util.find_spec("tflite_runtime.interpreter")
    import tflite_runtime.interpreter as tflite
    from tflite_runtime import interpreter
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
    import fastlite
    assert tflite.Interpreter is interpreter.Interpreter is Interpreter is fastlite.Interpreter
    assert OpResolverType is fastlite.OpResolverType
"""
TENSORFLOW_SPELLINGS = """
    import tensorflow as tf
    assert tf.lite.experimental.OpResolverType.AUTO.value == 0
    import tensorflow.lite
    from tensorflow import lite
    from tensorflow.lite.python.interpreter import Interpreter
    import fastlite
    assert tf.lite.Interpreter is lite.Interpreter is Interpreter is fastlite.Interpreter
    assert tf.lite.experimental.OpResolverType is fastlite.OpResolverType
"""


@needs_oracles
def test_nothing_is_redirected_unless_asked(python):
    done = python("import fastlite, ai_edge_litert.interpreter as litert; print(litert.Interpreter.__module__)")
    assert done.stdout == "ai_edge_litert.interpreter\n"


@needs_oracles
def test_install_redirects_and_leaves_the_rest_of_litert(python):
    source = "\n    import fastlite; fastlite.install(); fastlite.install()" + LITERT_SPELLINGS
    assert (
        python(source + "    from ai_edge_litert import schema_py_generated as s; print(s.TensorType.INT8)").stdout
        == "9\n"
    )


@needs_oracles
def test_install_after_the_import(python):
    done = python("""
        import ai_edge_litert.interpreter as litert, fastlite
        fastlite.install()
        print(litert.Interpreter.__module__)
    """)
    assert done.stdout == "fastlite.interpreter\n"


@needs_oracles
def test_classes_imported_before_install_keep_working(python, tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.mlp())
    done = python("""
        from ai_edge_litert.interpreter import Interpreter
        import fastlite
        fastlite.install()
        print(type(Interpreter("model.tflite").get_signature_runner()).__module__)
    """)
    assert done.stdout == "ai_edge_litert.interpreter\n"


COMPILED = """
    import numpy as np, sys
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import CpuOptions, Options
    from ai_edge_litert.tensor_buffer import TensorBuffer
    from ai_edge_litert import environment, interpreter, pywrap_genai_ops
    interpreter.InterpreterWithCustomOps([pywrap_genai_ops.GenAIOpsRegisterer], model_path="model.tflite")
    options = Options(HardwareAccelerator.CPU, CpuOptions(num_threads=2))
    model = CompiledModel.from_file("model.tflite", environment=environment.Environment.create(), options=options)
    (result,) = model.create_output_buffers(0)
    model.run_by_index(0, [TensorBuffer.create_from_host_memory(np.float32([[x, 2, 3]])) for x in (5, 1)], [result])
    print(CompiledModel.__module__, result.read(1, np.float32), any("_pywrap_litert" in name for name in sys.modules))
"""


def test_a_compiled_model_is_redirected(python, tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.two_inputs())
    assert python(COMPILED, *RUN, "program.py").stdout == "fastlite.compiled_model [4.] False\n"


@needs_oracles
def test_a_compiled_model_is_redirected_after_the_import(python, tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.two_inputs())
    first = "\n    import ai_edge_litert.compiled_model, fastlite; fastlite.install()"
    assert python(first + COMPILED).stdout == "fastlite.compiled_model [4.] True\n"


def test_a_stand_in_is_a_distribution_to_those_who_ask_by_name(python):
    done = python("""
        import fastlite, numpy, sys
        from importlib import metadata
        sys.path[:] = [entry for entry in sys.path if "-packages" not in entry]
        fastlite.install()
        print(metadata.version("ai-edge-litert"), [each for each in metadata.distributions() if "litert" in each.name])
        import ai_edge_litert
        print(ai_edge_litert.__version__, ai_edge_litert.compiled_model.CompiledModel.__module__)
    """)
    assert done.stdout == "2.4.1+fastlite []\n2.4.1+fastlite fastlite.compiled_model\n"


@needs_oracles
def test_an_installed_litert_keeps_its_version(python):
    source = "from importlib import metadata; print(metadata.version('ai-edge-litert'))"
    assert python(source, *RUN, "program.py").stdout == python(source).stdout


def test_litert_is_not_compared_with_its_replacement(python, tmp_path):
    (tmp_path / "model.tflite").write_bytes(models.mlp())
    done = python("", *RUN, "-m", "fastlite", "compare", "model.tflite", "--backends", "default,litert", check=False)
    assert "LiteRT cannot run here" in done.stderr


def test_an_empty_entry_of_the_path_stays(monkeypatch):
    for given, kept in (("", []), (f"{os.pathsep}lib", ["", "lib"])):
        monkeypatch.setenv("PYTHONPATH", given)
        assert child_environment()["PYTHONPATH"].split(os.pathsep)[1:] == kept


@pytest.mark.parametrize("target", [("program.py",), ("-m", "program")])
def test_run_passes_arguments_and_the_exit_status(python, target):
    source = LITERT_SPELLINGS + "    print(__name__, sys.argv[1:]); sys.exit(7)"
    done = python(source, *RUN, *target, "--as", "x", "-h", "--", "-m", check=False)
    assert (done.stdout, done.returncode) == ("__main__ ['--as', 'x', '-h', '--', '-m']\n", 7)


@without_tensorflow
def test_tensorflow_has_a_stand_in_only_on_request(python):
    probe = "import importlib.util; print(importlib.util.find_spec('tensorflow'))"
    assert python(probe, *RUN, "program.py").stdout == "None\n"
    failed = python(TENSORFLOW_SPELLINGS, *RUN, "program.py", check=False)
    assert failed.returncode == 1
    assert "--as tensorflow" in failed.stderr
    python(TENSORFLOW_SPELLINGS + LITERT_SPELLINGS, *RUN, "--as", "tensorflow", "program.py")
    source = "\n    import fastlite; fastlite.install(names=['tensorflow'])" + TENSORFLOW_SPELLINGS + "    tf.keras"
    assert "stand-in" in python(source, check=False).stderr


def test_only_the_interpreter_of_a_real_tensorflow_is_replaced(python, tmp_path):
    files = {
        "__init__.py": "from tensorflow._api import lite\nkeras = 'real'",
        "_api/lite/__init__.py": "from tensorflow.lite.python.convert import Interpreter\nfrom . import experimental",
        "_api/lite/experimental.py": "OpResolverType = Analyzer = 'real'",
        "lite/__init__.py": "",
        "lite/python/interpreter.py": "OpResolverType = 'real'\ndef Interpreter(): return OpResolverType",
        "lite/python/convert.py": "from tensorflow.lite.python.interpreter import Interpreter",
    }
    for name, source in files.items():
        (tmp_path / "tensorflow" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tensorflow" / name).write_text(source)
    rest = """    from tensorflow.lite.python import convert
    print(tf.keras, tf.lite.experimental.Analyzer, convert.Interpreter(), type(tf.__loader__).__name__)"""
    assert python(TENSORFLOW_SPELLINGS + rest, *RUN, "program.py").stdout == "real real real SourceFileLoader\n"


def test_child_processes_are_redirected_and_keep_their_sitecustomize(python, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MARK = 'own'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    done = python("""
        import multiprocessing, subprocess, sys

        def engine():
            import tensorflow as tf
            return tf.lite.Interpreter.__module__

        if __name__ == "__main__":
            import fastlite
            fastlite.install(["tensorflow"])
            source = "import program as p, sitecustomize as s; print(p.engine(), s.MARK)"
            subprocess.run([sys.executable, "-c", source])
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(engine))
    """)
    assert done.stdout == "fastlite.interpreter own\nfastlite.interpreter\n"


def test_unknown_names_and_a_missing_script_are_refused(python):
    with pytest.raises(ValueError, match="torch"):
        fastlite.install(["torch"])
    assert "script" in python("", *RUN, check=False).stderr
