"""Installed into a bare environment, the program runs outside the checkout.

This installs the requirements from the package index, and takes about a minute.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
SOURCES = ["pyproject.toml", "setup.py", "settings.ini", "MANIFEST.in", "README.md"]


def call(*command, cwd, status=0):
    hidden = ("PYTHONPATH", "COVSHIFT_DATA", "GIT_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def check_installation(programs, folder):
    folder.mkdir()
    assert "Verdict: correctable" in call(programs / "covshift", "demo", cwd=folder)
    summary = json.loads((folder / "covshift-demo/summary.json").read_bytes())
    assert summary["scores"]["accuracy"]["value"] > 0.8
    assert "<h1>" in (folder / "covshift-demo/report.html").read_text(encoding="utf-8")
    code = "from covshift_nb.datasets import files; print(files.__file__, len(files.registry()))"
    path, n_files = call(programs / "python", "-c", code, cwd=folder).rsplit(maxsplit=1)
    assert Path(path).is_relative_to(programs.parent) and int(n_files) > 0
    for name in ("py.typed", "__init__.pyi", "datasets/__init__.pyi"):
        assert (Path(path).parents[1] / name).is_file()


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_demo_runs_from_a_wheel_and_from_a_git_address(tmp_path):
    # A repository of the files as they are now, so that uncommitted work is tested too.
    source = tmp_path / "source"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(CHECKOUT / "covshift_nb", source / "covshift_nb", ignore=ignore)
    for name in [*SOURCES, ".gitignore"]:
        shutil.copy(CHECKOUT / name, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        call(*git, *step, cwd=source)

    # `build` makes the wheel from the source archive, which tests that too.
    call(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=source)
    call(sys.executable, "-m", "venv", "bare", cwd=tmp_path)
    programs = tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin")
    pip = [programs / "python", "-m", "pip"]
    call(*pip, "install", "--no-compile", *tmp_path.glob("*.whl"), cwd=tmp_path)
    installed = call(*pip, "list", cwd=tmp_path).split()
    assert not {"nbdev", "fastcore", "openpyxl"} & set(installed)
    check_installation(programs, tmp_path / "wheel")

    (tmp_path / "t.xlsx").touch()
    command = ["diagnose", "t.xlsx", "t.xlsx", "--out", "out"]
    assert "covshift_nb[io]" in call(programs / "covshift", *command, cwd=tmp_path, status=1)

    call(*pip, "uninstall", "--yes", "covshift_nb", cwd=tmp_path)
    call(*pip, "install", f"git+{source.as_uri()}", cwd=tmp_path)
    check_installation(programs, tmp_path / "git")
