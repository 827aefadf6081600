"""What release 0.1.0 promised: its guides still run, and its pickled models still open."""

import io
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released_models import answers

import covshift_nb as cs

RELEASE, TESTS = "fab12d3", Path(__file__).parent
GUIDES = ["01_two_files", "02_choosing", "03_pipelines", "04_text", "05_migrating"]
GUIDES += ["06_cluster", "08_contributing"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The released package and guides, from the repository's history."""
    command = ["git", "archive", "--format=zip", RELEASE, "covshift_nb", "nbs/guides"]
    archive = subprocess.run(command, cwd=TESTS.parent, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy lacks the project's history")
    folder = tmp_path_factory.mktemp("release")
    with ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder


def test_released_models_open_and_answer_the_same(release, tmp_path):
    # They are pickled here and now, as a pickle is for one version of scikit-learn.
    command = [sys.executable, TESTS / "released_models.py", tmp_path]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(release)})
    expected, new = pickle.loads((tmp_path / "expected").read_bytes()), tmp_path / "new"
    with pytest.raises(ModuleNotFoundError):  # so it really was the old code
        pickle.loads((tmp_path / "frame auto.pickle").read_bytes())
    for name, (rows, before) in expected.items():
        cs.upgrade_pickle(tmp_path / f"{name}.pickle", new)
        model = pickle.loads(new.read_bytes())
        now = answers(model, rows)
        assert now.keys() == before.keys() and before, name
        for method, values in before.items():
            numbers = values.dtype.kind == "f"
            (assert_allclose if numbers else assert_array_equal)(now[method], values, err_msg=name)
        assert getattr(model, "random_state", 0) == 0 and repr(model)

    cs.upgrade_pickle(tmp_path / "compressed.joblib", new)
    assert_array_equal(pickle.loads(new.read_bytes())["model"].predict(rows), before["predict"])
    kept = new.read_bytes()
    with pytest.raises(ValueError, match="Diagnosis"):
        cs.upgrade_pickle(tmp_path / "diagnosis", new)
    with pytest.raises(ValueError, match="another file"):
        cs.upgrade_pickle(new, new)
    assert new.read_bytes() == kept and "covshift_nb.core.frames" not in sys.modules


@pytest.mark.parametrize("guide", GUIDES)
def test_released_guides_run_unchanged(release, guide, tmp_path):
    cells = json.loads((release / f"nbs/guides/{guide}.ipynb").read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    script = tmp_path / "guide.py"
    script.write_text("\n".join(s for s in sources if not s.startswith("#| slow")), "utf-8")
    subprocess.run([sys.executable, script], check=True, env=os.environ | {"MPLBACKEND": "agg"})
