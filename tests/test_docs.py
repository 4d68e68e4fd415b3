import re

from tests.support.servers import ROOT


def test_the_architecture_page_leads_to_every_feature_by_paths_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text()
    paths = set(re.findall(r"`([\w/]+\.py)`", text))
    features = {path.parent.name for path in (ROOT / "classifier" / "services").glob("*/__init__.py")}

    assert [
        path for path in paths if not ((ROOT / "classifier" / path).exists() or (ROOT / path).exists())
    ] == []
    assert features == {path.split("/")[1] for path in paths if path.startswith("services/")}
