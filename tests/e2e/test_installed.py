"""The project as pip installs it, away from the checkout. It borrows this environment's libraries."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.phantom import film
from tests.support.servers import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr


def source_copy(folder):
    folder.mkdir()
    for name in ("cxrweb", "classifier", "templates", "static"):
        shutil.copytree(ROOT / name, folder / name)
    for name in (
        "pyproject.toml",
        "README.md",
        "LICENSE",
        ".gitignore",
    ):
        shutil.copy(ROOT / name, folder)
    return folder


def without_extras(folder):
    folder.mkdir()
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if not library.name.startswith(("keras", "tensorflow", "scipy", "sklearn")):
            (folder / library.name).symlink_to(library)
    return folder


def from_wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    return next((source / "dist").glob("*.whl"))


def from_git(source):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), ("commit", "-m", "Everything")):
        run(*git, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_cxrweb_serve_does_the_job_when_installed(new_site, tmp_path, package):
    source, venv = source_copy(tmp_path / "source"), tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    Path(next(venv.glob("lib/*/site-packages")), "borrowed.pth").write_text(
        str(without_extras(tmp_path / "lent"))
    )
    run(venv / "bin" / "python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", package(source))
    shutil.rmtree(source)

    site = new_site(launcher=[venv / "bin" / "cxrweb"]).serve()
    api = site.api()
    api.upload(film())
    api.post(f"cases/{api.scored()[0]['id']}/reads/", json={"label": "normal"})

    assert api.json("metrics/")["n"] == 1
    assert site.answers("/login/")
    assert site.answers("/static/js/viewer.js")
    assert site.query("import classifier; print(classifier.__file__)").startswith(str(venv))
    assert "Install cxrweb[train]" in site.run("train", "--data", ".", "--out", "model", check=False).stderr
