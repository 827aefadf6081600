"""How notebooks become pages: API entries, links between chapters, and the index of names.

nbdev runs `Pages` on every notebook (`doc_procs` in pyproject.toml) in place of its own API
entries. Those would repeat each helper's signature just above its source, and would execute every
cell that holds an import, benchmarks included. Here only public names get an entry, read from the
exported package, and no cell runs.
"""

import ast
import inspect
import re
from collections import Counter
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import docstring_parser
from fastcore.nbio import mk_cell, read_nb
from nbdev.config import nbpath2html
from nbdev.process import Processor

import covshift_nb
from covshift_nb import datasets

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
HEADINGS = {"param": "Parameters", "attribute": "Attributes"}
# In prose these more often mean scikit-learn's class, and the method of a ratio.
AMBIGUOUS = {"Pipeline", "predict_weights"}


@cache
def public_names():
    """Each public function and class, under the name that a user types."""
    return {
        prefix + name: value
        for prefix, module in [("cs.", covshift_nb), ("cs.datasets.", datasets)]
        for name in module.__all__
        if callable(value := getattr(module, name))
    }


@cache
def source_of(module):
    return Path(find_spec(module).origin).read_text(encoding="utf-8")


def chapter(module):
    """The address of the page that exports a module."""
    # nbdev's own index leaves out every notebook with "auto" in its name.
    notebook = re.search(r"File to edit: \S*?nbs/(\S+\.ipynb)", source_of(module))[1]
    return f"/{nbpath2html(notebook).as_posix()}"


def address(module, name):
    """Where on the site a name is defined."""
    return f"{chapter(module)}#api-{name}"


@cache
def link_targets():
    """The address of each module, and of each name that cannot be taken for another."""
    files = Path(covshift_nb.__file__).parent.glob("*/[a-z]*.py")
    modules = [f"covshift_nb.{file.parent.name}.{file.stem}" for file in files]
    defined = [
        (module, node.name)
        for module in modules
        for node in ast.parse(source_of(module)).body
        # A single lower-case word in prose is more often a variable.
        if isinstance(node, DEFINITIONS) and re.fullmatch(r"[A-Z]\w+|[a-z]+_\w+", node.name)
    ]
    counts = Counter(name for _, name in defined)
    targets = {name: address(module, name) for module, name in defined if counts[name] == 1}
    targets |= {module.removeprefix("covshift_nb."): chapter(module) for module in modules}
    for typed, value in public_names().items():
        for spelling in (typed, typed.replace("cs.", "covshift_nb.", 1), value.__name__):
            targets[spelling] = address(value.__module__, value.__name__)
    return {name: target for name, target in targets.items() if name not in AMBIGUOUS}


def add_links(text, page):
    """Link each name in backticks to its definition, unless that is on this very page."""

    def link(match):
        target = link_targets().get(match["name"])
        return f"[{match[0]}]({target})" if target and f"/{page}#" not in target else match[0]

    left_alone = r"```(?s:.*?)```|^#.*$|\[[^\]]*\]\([^)]*\)"
    return re.sub(left_alone + r"|`(?P<name>[^`(]+)[^`]*`", link, text, flags=re.MULTILINE)


def signature(name, value):
    """A call with its defaults; the types stand in the list of parameters."""
    try:
        found = inspect.signature(value)
    except ValueError:  # a warning class has none
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in found.parameters.values()
        if parameter.name != "self"
    ]
    return name + str(found.replace(parameters=parameters, return_annotation=found.empty))


def definition(term, description):
    """One item of a Markdown definition list."""
    return f"{term}\n:   " + (description or "<span></span>").replace("\n", "\n    ")


def describe(value):
    """A numpydoc docstring as Markdown blocks."""
    parsed = docstring_parser.parse(inspect.getdoc(value) or "", docstring_parser.Style.NUMPYDOC)
    blocks, heading = [parsed.description or ""], None
    for item in parsed.meta:
        if (section := HEADINGS.get(item.args[0], item.args[0].capitalize())) != heading:
            blocks.append(f"[{(heading := section)}]{{.api-section}}")
        name = getattr(item, "arg_name", None) or getattr(item, "return_name", None)
        kind = getattr(item, "type_name", None)
        if default := getattr(item, "default", None):
            kind = f"{kind}, default={default}"
        term = " ".join(filter(None, [name and f"**`{name}`**", kind and f"`{kind}`{{.kind}}"]))
        blocks.append(definition(term, item.description) if term else item.description or "")
    return blocks


def methods(cls):
    """The documented methods that a class has from this package, as Markdown blocks."""
    return [
        definition(f"`{signature(name, method)}`", inspect.getdoc(method).split("\n\n")[0])
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("covshift_nb")
        if method.__doc__
    ]


@cache
def examples():
    """For each name in a heading of examples.ipynb, its code and its references."""
    cells = read_nb(Path(__file__).parent.parent / "nbs" / "examples.ipynb").cells
    found = {}
    for text, code in pairwise(cells):
        if text.source.startswith("## "):
            heading, _, references = text.source.removeprefix("## ").partition("\n\n")
            found |= dict.fromkeys(heading.split(", "), (code.source, references))
    return found


def example_blocks(name):
    """A name's example and references, as Markdown blocks."""
    code, references = examples()[name]
    blocks = ["[Example]{.api-section}", "After [the shared set-up](/examples.html):"]
    cited = references.replace("References", "[References](/bibliography.html)")
    return [*blocks, f"```python\n{code}\n```", cited]


def api_entry(typed, value):
    """The reference entry of a public name."""
    blocks = [f"### `{value.__name__}` {{#api-{value.__name__}}}"]
    body = [f"```python\n{signature(typed, value)}\n```", *describe(value)]
    if inspect.isclass(value) and (found := methods(value)):
        body += ["[Methods]{.api-section}", *found]
    body += example_blocks(value.__name__)
    return "\n\n".join([*blocks, "::: {.api-entry}", *body, ":::"])


def without_parameter_lists(source):
    """Source whose long docstrings, which the entry above has just shown, keep their first line."""
    return re.sub(r'"""([^\n]*)\n\n(?:(?!""").)*?-{5,}.*?"""', r'"""\1"""', source, flags=re.DOTALL)


def tidy_example(cell):
    """Fold a cell that only imports, and keep outputs legible and free of remote scripts."""
    nodes = cell.parsed_()
    if nodes and all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
        cell.source = f"#| code-fold: true\n#| code-summary: Imports\n{cell.source}"
    # Printed sentences wrap, but a printed table would lose its columns.
    printed = "".join("".join(output.get("text", "")) for output in cell.outputs)
    if any(len(line) > 90 and len(re.findall(r"\S  +", line)) > 2 for line in printed.splitlines()):
        cell.source = f"#| classes: aligned\n{cell.source}"
    # Quarto loads jQuery for any HTML output, in case it is a widget. Markdown may hold HTML too.
    for data in (output.get("data", {}) for output in cell.outputs):
        if "text/html" in data:
            data["text/markdown"] = f"````{{=html}}\n{''.join(data.pop('text/html'))}\n````"
    return cell


class Pages(Processor):
    """Lay out one notebook for the site."""

    def begin(self):
        path = Path(self.nb.path_)
        exported = [c.directives_.get("default_exp") for c in self.nb.cells]
        module = f"covshift_nb.{next(filter(None, exported), '')}".strip()
        self.public = {
            value.__name__: api_entry(typed, value)
            for typed, value in public_names().items()
            if value.__module__ == module
        }
        self.nb.cells = [new for cell in self.nb.cells for new in self.lay_out(cell)]
        if path.name != "index.ipynb":  # it also becomes the README, which has no site to link to
            for cell in self.nb.cells:
                if cell.cell_type == "markdown":
                    page = f"{path.parent.name}/{nbpath2html(path).name}"
                    cell.source = add_links(cell.source, page)

    def lay_out(self, cell):
        """The cells that stand for one: `exports` shows its source, and `export` folds it."""
        directives = cell.directives_.keys() if cell.cell_type == "code" else set()
        if not directives & {"export", "exports", "exporti", "default_exp"}:
            return [tidy_example(cell) if cell.cell_type == "code" else cell]
        names = [node.name for node in cell.parsed_() or [] if isinstance(node, DEFINITIONS)]
        if not names and "exports" not in directives:
            return []
        entries = [self.public[name] for name in names if name in self.public]
        anchors = "".join(f"[]{{#api-{name}}}" for name in names if name not in self.public)
        options = "#| classes: exported\n"
        if "exports" not in directives:
            options += f'#| code-fold: true\n#| code-summary: "Source of `{"`, `".join(names)}`"\n'
        cell.source = options + (without_parameter_lists(cell.source) if entries else cell.source)
        return [*(mk_cell(text, "markdown") for text in [*entries, anchors] if text), cell]


def index_of_names(parts):
    """The page of all public names; `parts` gives each folder's heading."""
    rows = {folder: [] for folder in parts}
    for typed, value in sorted(public_names().items(), key=lambda item: item[0].lower()):
        summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
        link = f"[`{typed}`]({address(value.__module__, value.__name__)})"
        rows[value.__module__.split(".")[1]].append(definition(link, summary))
    return "\n\n".join(
        "\n\n".join([f"## {parts[folder]}", *items]) for folder, items in rows.items() if items
    )
