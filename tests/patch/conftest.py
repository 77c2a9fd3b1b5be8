import subprocess
import sys
import textwrap

import pytest

import hornbeam as hb


@pytest.fixture
def patched():
    """Patches and unpatches at will, in a process that may already have imported LightGBM."""
    import lightgbm

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in sys.modules if name.partition(".")[0] == "lightgbm"]:
            patch.delitem(sys.modules, name)
        hb.patch_lightgbm()
        assert sys.modules["lightgbm"] is not lightgbm
        yield sys.modules["lightgbm"]
        hb.unpatch_lightgbm()
        for name in [name for name in sys.modules if name.partition(".")[0] == "lightgbm"]:
            del sys.modules[name]


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder that holds the given source files."""

    def run(*arguments, **sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    return run
