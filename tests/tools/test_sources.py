"""How the build gets its pinned archives."""

import hashlib
import importlib
from pathlib import Path
from types import ModuleType

import pytest

CONTENT = b"pinned bytes"
NAME = "highway_1.0~x.orig.tar.gz"


@pytest.fixture
def sources(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "third_party")
    monkeypatch.setenv("FASTLITE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("FASTLITE_SOURCES", raising=False)
    module = importlib.import_module("sources")
    monkeypatch.setattr(module, "BUNDLED", tmp_path / "bundled")
    monkeypatch.setattr(module, "APT_HELPER", tmp_path / "no-apt")
    return module


def fetch(sources: ModuleType) -> Path:
    return sources.fetch(sources.Archive(NAME, hashlib.sha256(CONTENT).hexdigest()))


def put(path: Path, content: bytes = CONTENT) -> Path:
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("as_url", "folder"), [(False, "."), (False, "pool/main/h/highway"), (True, "pool/main/h/highway")]
)
def test_a_folder_or_a_mirror_fills_the_cache(sources, tmp_path, monkeypatch, as_url, folder):
    original = put(tmp_path / "mirror" / folder / NAME)
    monkeypatch.setenv("FASTLITE_SOURCES", f"{(tmp_path / 'mirror').as_uri() if as_url else tmp_path / 'mirror'}/")
    assert fetch(sources).read_bytes() == CONTENT
    original.unlink()
    assert fetch(sources) == tmp_path / "cache" / "archives" / NAME


def test_an_sdist_needs_no_other_source(sources, tmp_path):
    bundled = put(tmp_path / "bundled" / NAME)
    assert fetch(sources) == bundled


def test_other_bytes_are_refused(sources, tmp_path, monkeypatch):
    put(tmp_path / "mirror" / NAME, b"something else")
    monkeypatch.setenv("FASTLITE_SOURCES", str(tmp_path / "mirror"))
    with pytest.raises(sources.SourceError, match="SHA-256 is not the pinned one"):
        fetch(sources)
    assert not list((tmp_path / "cache" / "archives").iterdir())


def test_without_apt_the_error_says_what_to_set(sources):
    with pytest.raises(sources.SourceError, match="Set FASTLITE_SOURCES") as error:
        fetch(sources)
    assert all(archive.pool_path in str(error.value) for archive in sources.pinned_archives())


def test_a_patch_applies_only_where_it_fits(sources, tmp_path):
    diff = "Notes\n--- a/src/f.c\n+++ b/src/f.c\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n@@ -4 +4,2 @@\n four\n+five\n"
    target = put(tmp_path / "src" / "f.c", b"one\ntwo\nthree\nfour\n")
    sources.apply_patch(diff, tmp_path)
    assert target.read_text() == "one\n2\nthree\nfour\nfive\n"
    with pytest.raises(sources.SourceError, match="does not fit"):
        sources.apply_patch(diff, tmp_path)
