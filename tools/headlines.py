"""The README's table of figures, from the last stored output of each page that it names."""

import json
from pathlib import Path

NOTEBOOKS = Path(__file__).parent.parent / "nbs"
PAGES = {
    "Real shifts": "benchmarks/14_real_shifts.ipynb",
    "A hundred labels": "benchmarks/16_target_labels.ipynb",
    "Monitoring": "benchmarks/17_streams.ipynb",
    "Adapting": "benchmarks/06_adaptation.ipynb",
    "Weight error": "benchmarks/05_weight_error.ipynb",
    "Self-training": "benchmarks/07_transductive.ipynb",
    "The paper's results": "experiments/09_spam.ipynb",
    "Speed": "benchmarks/01_breadth.ipynb",
}


def headline(page):
    """The line that a page's last cell printed."""
    cells = json.loads((NOTEBOOKS / page).read_text(encoding="utf-8"))["cells"]
    return "".join(cells[-1]["outputs"][-1]["text"]).strip()


def headline_table():
    """The table, as Markdown."""
    lines = [f"| [{title}]({page}) | {headline(page)} |" for title, page in PAGES.items()]
    return "\n".join(["| What | Result |", "|---|---|", *lines])
