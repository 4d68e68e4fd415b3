"""A validation says when it has too little to go on."""

import pytest

from tests.support import records
from tests.support.validations import call, plan, started


@pytest.mark.parametrize(("scored", "warning"), [(0, "on none of these"), (2, "on only 2 of these"), (3, "")])
def test_a_draft_warns_of_scores_that_cannot_be_computed_here(admin, scored, warning):
    vendor = records.vendor(pneumonia=0.5)
    for case in [records.scored(confirmed="normal") for _ in range(3)][:scored]:
        records.score(case, vendor, pneumonia=0.2)

    draft = plan(admin, versions=[records.version().name, vendor.name], reference="confirmed").json()

    page = admin.text(f"/validations/{draft['id']}/")
    assert (page.count("cannot run it"), warning in page) == (bool(warning), True)


@pytest.mark.parametrize(("per_class", "is_marked"), [(9, False), (10, True)])
def test_a_difference_is_marked_only_with_ten_images_in_each_class(admin, per_class, is_marked):
    vendor = records.vendor(pneumonia=0.5)
    for label in ["normal", "pneumonia"] * per_class:
        records.score(records.scored(label, label), vendor, pneumonia=0.9 if label == "normal" else 0.1)
    validation = started(admin, versions=[records.version().name, vendor.name], reference="confirmed")

    page = admin.text(f"/reports/{call(admin, validation, 'freeze')['id']}/")

    assert "100.0" in page.partition("Paired comparisons")[2]
    assert (" *</strong>" in page) == is_marked
