"""Defining a kernel again stands in for a new run: it can only load from the disk."""

import os
import runpy
import sys
from contextlib import contextmanager
from types import ModuleType

import numba
import numpy as np
import pytest

SOURCE = """
import numpy as np
from xocluster.kernels.compiling import kernel, lean_kernel

@{decorator}
def tiny(x):
    return {result}
"""
DAMAGES = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
}


@pytest.fixture
def define(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    # Numba imports a kernel's module by name when it loads the kernel.
    monkeypatch.setitem(sys.modules, "tiny", ModuleType("tiny"))
    path = tmp_path / "tiny.py"

    def define(result="x + 1", decorator="kernel"):
        source = SOURCE.format(result=result, decorator=decorator)
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        return runpy.run_path(str(path), run_name="tiny")["tiny"]

    return define


@contextmanager
def files_of_at_most(n_bytes):
    """A limit on the size of files stands in for a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def is_loaded_from_disk(tiny):
    assert tiny(1) == 2
    return bool(tiny.stats.cache_hits)


def test_a_kernel_is_compiled_once(define):
    assert not is_loaded_from_disk(define())
    assert is_loaded_from_disk(define())


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_heals(define, tmp_path, files, damage):
    define()(1)
    (path,) = tmp_path.rglob(files)
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert not is_loaded_from_disk(define())
    assert is_loaded_from_disk(define())


def test_a_full_disk_with_a_damaged_cache_stops_no_kernel(define, tmp_path):
    define()(1)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    with files_of_at_most(0):
        assert not is_loaded_from_disk(define())
    assert not is_loaded_from_disk(define())
    assert is_loaded_from_disk(define())


def test_a_full_disk_does_not_bring_back_an_older_kernel(define):
    """There is room for the new index, but not for the code that it names."""
    assert define("x + 100")(1) == 101
    tiny = define()
    with files_of_at_most(2000):
        assert tiny(1) == 2
    assert define()(1) == 2


def test_code_that_was_imported_before_an_upgrade_is_not_kept_as_the_new(define):
    older = define("x + 100")
    define()
    assert older(1) == 101
    assert define()(1) == 2


def refuse(*arguments, **options):
    raise PermissionError


def test_a_kernel_with_no_folder_for_its_cache_runs_and_says_so(define, monkeypatch):
    monkeypatch.setattr("os.makedirs", refuse)
    with pytest.warns(RuntimeWarning, match="NUMBA_CACHE_DIR"):
        assert not is_loaded_from_disk(define())


@pytest.mark.parametrize("is_beside_source", [False, True])
def test_a_cache_that_cannot_be_written_is_read(define, monkeypatch, is_beside_source):
    if is_beside_source:
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    define()(1)
    monkeypatch.setattr("os.makedirs", refuse)
    assert is_loaded_from_disk(define())


def test_what_a_read_only_cache_lacks_is_kept_elsewhere(define, monkeypatch):
    define()(1)
    make = os.makedirs

    def make_elsewhere(path, **options):
        (refuse if path.startswith(numba.config.CACHE_DIR) else make)(path, **options)

    monkeypatch.setattr("os.makedirs", make_elsewhere)
    assert define()(1.5) == 2.5
    tiny = define()
    assert (tiny(1), tiny(1.5), len(tiny.stats.cache_hits)) == (2, 2.5, 2)


def test_a_lean_kernel_counts_no_references(define):
    """Numba cannot allocate without counting, so this shows that `_nrt` still acts."""
    assert define("x[0] + 1", "lean_kernel")(np.ones(1)) == 2
    with pytest.raises(numba.TypingError, match="empty"):
        define("np.empty(x)", "lean_kernel")(1)
