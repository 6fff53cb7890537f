"""Whatever is wrong with the cache of compiled kernels, they are only compiled again."""

import errno
import importlib.util
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

SOURCE = """
from daskcorr.kernels.compiling import kernel

@kernel
def scaled(x):
    return x * {}
"""


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Install a kernel that multiplies by `factor`, and import it as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "scaling.py"

    def install(factor):
        if not path.exists() or path.read_text() != SOURCE.format(factor):
            path.write_text(SOURCE.format(factor))
        spec = importlib.util.spec_from_file_location("scaling", path)
        monkeypatch.setitem(sys.modules, "scaling", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.scaled

    return install


def assert_compiled_once_more(release, factor):
    for hits in (0, 1):
        scaled = release(factor)
        assert scaled(1.5) == 1.5 * factor
        assert scaled.stats.cache_hits.total() == hits


def test_a_save_that_fails_after_an_upgrade_leaves_no_old_code_in_use(release, monkeypatch):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert release(2)(1.5) == 3
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", disk_full)
        assert release(30)(1.5) == 45
    assert_compiled_once_more(release, 30)


def test_a_change_to_a_shared_file_compiles_every_kernel_again(release, monkeypatch):
    assert_compiled_once_more(release, 2)
    monkeypatch.setattr("daskcorr.kernels.compiling._SHARED_SOURCES", "edited")
    assert_compiled_once_more(release, 2)


def test_the_code_of_another_signature_is_not_used(release, tmp_path):
    scaled = release(2)
    assert (scaled(1.5), scaled(1)) == (3, 2)
    of_floats, of_integers = sorted(tmp_path.rglob("*.nbc"))
    of_floats.write_bytes(of_integers.read_bytes())
    assert_compiled_once_more(release, 2)


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "a hole": lambda data: data[:200] + bytes(100) + data[300:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_file_is_replaced(ending, damage, release, tmp_path):
    assert release(2)(1.5) == 3
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert_compiled_once_more(release, 2)
