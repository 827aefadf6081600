"""The book's order, its examples and the README's figures agree with what they are made from."""

import json
import re
import runpy
from pathlib import Path

import covshift_nb as cs

ROOT = Path(__file__).parent.parent
NOTEBOOKS = ROOT / "nbs"
SIDEBAR = re.findall(r"[\w/*]+\.ipynb$", (NOTEBOOKS / "_quarto.yml").read_text(), re.MULTILINE)


def prose(name):
    cells = json.loads((NOTEBOOKS / name).read_text(encoding="utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def test_the_sidebar_has_every_notebook_once():
    listed = [path for pattern in SIDEBAR for path in NOTEBOOKS.glob(pattern)]
    assert sorted(listed) == sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("[a-z]*/*.ipynb")])


def test_the_start_page_has_the_sidebars_order():
    table = "".join(line for line in prose("contents.ipynb").splitlines() if line.startswith("|"))
    chapters = SIDEBAR[SIDEBAR.index("notation.ipynb") + 1 : SIDEBAR.index("glossary.ipynb")]
    assert re.findall(r"\(([\w/]+\.ipynb)\)", table) == chapters


def test_every_public_name_has_an_example():
    shown = ", ".join(re.findall(r"^## (.*)", prose("examples.ipynb"), re.MULTILINE)).split(", ")
    assert set(shown) == {*cs.__all__, *cs.datasets.__all__} - {"datasets"}


def test_the_readme_has_the_stored_figures():
    tool = runpy.run_path(str(ROOT / "tools" / "headlines.py"))
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").replace("’", "'").split())
    for page in tool["PAGES"].values():
        assert tool["headline"](page) in readme, page
