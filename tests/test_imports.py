"""The package's layers, and what importing it loads."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import covshift_nb

PACKAGE = Path(covshift_nb.__file__).parent
LAYERS = {
    "core": 0,
    "tables": 1,
    "ratios": 2,
    "datasets": 2,
    "learners": 3,
    "filters": 3,
    "assess": 4,
    "report": 5,
    "workflow": 6,
    "experiments": 6,
    "io": 7,
    "cli": 8,
}


def test_imports_point_one_way():
    for module in PACKAGE.glob("*/*.py"):
        folder = module.parent.name
        for node in ast.walk(ast.parse(module.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == 2 and node.module:
                imported = node.module.split(".")[0]
                assert imported == folder or LAYERS[imported] < LAYERS[folder], (module, imported)


@pytest.mark.parametrize("name", covshift_nb.__all__)
def test_public_name_loads(name):
    assert getattr(covshift_nb, name) is not None


def test_public_names_load_no_heavy_library():
    code = "from covshift_nb import *; import sys; print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"matplotlib", "numba", "nbdev", "fastcore"} & set(result.stdout.split())
