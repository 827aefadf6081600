"""The package's layers, and what importing it loads."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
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
    "filters": 4,
    "assess": 4,
    "report": 5,
    "workflow": 6,
    "experiments": 6,
    "io": 7,
    "cli": 8,
}


def imported_folders(source, package):
    """The folders of this package that some source imports from, however it spells that."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        for parts in (name.split(".") for name in names):
            if parts[0] == "covshift_nb" and parts[1:2] != ["__version__"]:
                # The top of the package offers every folder's names.
                yield parts[1] if parts[1:2] and parts[1] in LAYERS else "io"


@pytest.mark.parametrize(
    "source",
    [
        "from ..io.tables import Inputs",
        "from covshift_nb.io.tables import Inputs",
        "from .. import io",
        "import covshift_nb.io.tables",
        "def late():\n    import covshift_nb as cs",
    ],
)
def test_every_spelling_of_an_import_is_seen(source):
    assert list(imported_folders(source, "covshift_nb.core")) == ["io"]


def test_imports_point_one_way():
    for module in PACKAGE.glob("*/*.py"):
        folder = module.parent.name
        source = module.read_text(encoding="utf-8")
        for imported in imported_folders(source, f"covshift_nb.{folder}"):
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
