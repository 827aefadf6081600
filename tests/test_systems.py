"""Machines unlike the one that the package was written on."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from threadpoolctl import ThreadpoolController

import covshift_nb as cs
from covshift_nb.core import blocks


def test_filters_work_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "covshift_nb"
    shutil.copytree(Path(cs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder should be stops even an administrator, as permissions would not.
    for blocked in (package / "filters" / "__pycache__", home := tmp_path / "home"):
        blocked.touch()
    names = ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]
    environment = os.environ | dict.fromkeys(names, str(home)) | {"PYTHONPATH": str(tmp_path)}
    program = (
        "import covshift_nb as cs, covshift_nb.filters.neighbors;"
        "print(cs.s2n_score([[0], [2], [4], [6]], [0, 0, 1, 1]))"
    )
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "[4.]", done.stderr


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({}, 8), ({"VECLIB_MAXIMUM_THREADS": "2"}, 2), ({"OMP_NUM_THREADS": "3"}, 3)],
)
def test_pools_get_the_cores_where_no_blas_can_be_seen(monkeypatch, limits, expected):
    monkeypatch.setattr(blocks, "_blas", lambda: ThreadpoolController().select(user_api=[]))
    monkeypatch.setattr(blocks, "cpu_count", lambda: 8)
    for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, limits.get(name, ""))
    with blocks.own_threads() as threads:
        assert threads == expected
