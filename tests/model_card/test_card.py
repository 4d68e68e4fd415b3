from pathlib import Path

from classifier.model_card.sections import as_markdown, model_card
from classifier.model_card.tables import count, percent
from classifier.network.bundle import DECISIVE


def test_the_card_in_the_docs_is_the_shipped_models(shipped):
    path = Path(__file__).parents[2] / "docs" / "model-card.md"
    assert path.read_text(encoding="utf-8") == as_markdown(shipped.manifest), (
        f"Run: cxrweb model_card > {path}"
    )


def test_the_shipped_card_credits_every_source_and_has_whole_tables(shipped):
    sections = {section.title: section for section in model_card(shipped.manifest)}
    assert {"Border-only control", "Other diseases", "Gate", "The paper, reproduced"} <= set(sections)
    assert "whoever trained" not in str(sections["Data"])
    for table in (section.table for section in sections.values() if section.table):
        assert {len(row) for row in table.rows} == {len(table.header)}


def test_a_bundle_that_records_nothing_claims_nothing(shipped):
    bare = {key: shipped.manifest[key] for key in (*DECISIVE, "recipe")} | {"gate": None}
    text = as_markdown(bare)
    assert "records no results" in text
    assert "has no gate" in text
    assert "Kermany" not in text


def test_an_undefined_figure_is_never_zero():
    assert percent({"value": None, "low": None, "high": None, "n": 0}) == "\N{EN DASH}"
    measured = {"value": 0.25, "low": 0.1, "high": 0.5, "n": 8}
    assert (percent(measured), count(measured)) == ("25.0% (10.0 to 50.0)", "2 of 8")
