import re
import tomllib

from packaging.requirements import Requirement

from tests.support.servers import ROOT


def test_the_architecture_page_leads_to_every_feature_by_paths_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text()
    paths = set(re.findall(r"`([\w/]+\.py)`", text))
    features = {path.parent.name for path in (ROOT / "classifier" / "services").glob("*/__init__.py")}

    assert [
        path for path in paths if not ((ROOT / "classifier" / path).exists() or (ROOT / path).exists())
    ] == []
    assert features == {path.split("/")[1] for path in paths if re.match(r"services/\w+/", path)}


def test_the_tested_versions_are_within_the_ranges_that_pip_installs_by():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = {pin.name: next(iter(pin.specifier)).version for pin in map(Requirement, filter(is_pin, lines))}
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["train"]):
        assert pins[wanted.name] in wanted.specifier, wanted
        assert "==" not in str(wanted.specifier)


def is_pin(line):
    return "==" in line


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_between_pages_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page.name, path, anchor))

    assert broken == []
