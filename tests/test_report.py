"""The HTML report, read as text and opened in a browser."""

import json
import re
import shutil
import subprocess
from base64 import b64decode
from html import escape, unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import covshift_nb as cs
from covshift_nb.report.html import render_report

HOSTILE = ["<script>alert(1)</script>", '"><img src=x>', "$x_$ {{ 7*7 }}", "收入", "long" * 40]
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), 0
)
# The report allows no script of its own, so a page around it takes the measurements.
FRAME = """<!DOCTYPE html><meta charset="utf-8"><pre></pre>{frames}<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({{contentDocument: page}}) => ({{
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    headline: page.querySelector("h1").getBoundingClientRect().bottom,
    drawn: [...page.images].map(image => image.naturalWidth > 0),
    lefts: [...page.images].map(image => image.x),
    scripts: page.scripts.length,
    text: page.body.innerText,
  }})));
</script>"""


@pytest.fixture(scope="module")
def page():
    X, X_target, _ = cs.datasets.make_shift("mean", 400, n_columns=5)
    X, X_target = (pd.DataFrame(rows, columns=HOSTILE) for rows in (X, X_target))
    X["kind"], X_target["kind"] = "old", np.where(np.arange(400) < 8, "<i>new</i>", "old")
    found = cs.diagnose(X, X_target=X_target)
    assert "<script" not in found._repr_html_() and escape(HOSTILE[0]) in found._repr_html_()
    model = cs.make_pipeline(cs.FrameEncoder(), Ridge())
    score = cs.estimate_score(model, X, X["收入"] ** 2, X_target=X_target, diagnosis=found)
    return render_report(
        found, title=HOSTILE[0], label="收入", scores=[score], actions=HOSTILE, notes=HOSTILE
    )


def test_the_decision_comes_first_and_nothing_is_fetched(page):
    order = [
        "<h1>Predicting 收入: ",
        "<img",
        "How sure that is",
        "What to do next",
        "<h2>A shift in columns that weights can balance",
        "p &lt; 0.001",
        "What was done",
        "What this report cannot see",
    ]
    assert (places := [page.index(text) for text in order]) == sorted(places)
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert "<script" not in page and "<i>" not in page


def test_names_stay_text_in_the_pictures(page):
    pictures = [ElementTree.fromstring(b64decode(s)) for s in re.findall(r'base64,([^"]+)', page)]
    elements = [element for picture in pictures for element in picture.iter()]
    assert set(HOSTILE[:4]) <= {element.text for element in elements}
    assert not any(element.tag.endswith("script") for element in elements)


def test_to_html_works_with_a_ratio_that_cannot_weigh_new_rows(tmp_path):
    X, X_target, _ = cs.datasets.make_shift("mean", 60, n_columns=1, strength=0.3)
    found = cs.diagnose(X, X_target=X_target, ratio=cs.KMM(smooth=False))
    found.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == found.to_html()
    assert found.summary in unescape(found.to_html())


def in_browser(page, tmp_path):
    if not BROWSER:
        pytest.skip("no Chromium or Chrome is installed")
    frames = (
        f'<iframe width={w} height=700 srcdoc="{escape(page)}"></iframe>' for w in (340, 1300)
    )
    (tmp_path / "frame.html").write_text(FRAME.format(frames="".join(frames)), encoding="utf-8")
    offline = ["--disable-background-networking", "--no-proxy-server"]
    offline += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    # Containers seldom allow the browser's sandbox.
    command = [BROWSER, "--headless", "--no-sandbox", *offline, f"--user-data-dir={tmp_path}/user"]
    command += ["--dump-dom", (tmp_path / "frame.html").as_uri()]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300)
    phone, desktop = json.loads(unescape(re.search("<pre>(.*?)</pre>", result.stdout, re.S)[1]))
    for view in (phone, desktop):
        assert (view["overflow"], view["scripts"]) == (0, 0)
        assert view["headline"] < 250
        assert all(view["drawn"])
        assert all(name in view["text"] for name in HOSTILE[:4])
    return phone, desktop


def test_the_report_fits_a_phone_and_a_desktop(page, tmp_path):
    phone, desktop = in_browser(page, tmp_path)
    assert len(phone["drawn"]) == 10
    assert (len(set(phone["lefts"][1:])), len(set(desktop["lefts"][1:]))) == (1, 3)


def test_the_monitors_report_opens_on_its_picture(tmp_path):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"p": generator.random(1000), "at": HOSTILE * 200})
    rows[HOSTILE[0]] = np.where(generator.random(1000) < rows["p"], HOSTILE[2], HOSTILE[1])
    page = cs.monitor(rows[:500], rows[500:], label=HOSTILE[0], probability="p", by="at").to_html()
    assert page.index("<img") < page.index("<table") and "<script" not in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert len(in_browser(page, tmp_path)[0]["drawn"]) == 2
