"""How a product's mapping turns its stored reports into scores."""

import pytest

from classifier.models import Case, Finding, ModelVersion, Score, Validation, VendorProduct
from classifier.services.cases import copies, corrections
from classifier.services.shared.errors import Refusal
from classifier.services.vendors import mapping, upkeep
from tests.services.vendors.steps import map_latest, scores, send
from tests.support import nodes, pacs, records, validations
from tests.support import vendor_reports as sr
from tests.support.vendor_reports import EFFUSION, PNEUMOTHORAX

FLUID = "SCT:60046008"


def reported(study, *content, **changes):
    send(study, *content, **changes)
    return nodes.arrive(pacs.instance(study))


def test_nothing_is_guessed_from_a_number_until_its_range_and_threshold_are_known(node, admin):
    cases = [reported(study, sr.scored(EFFUSION, score)) for study, score in enumerate((7, 4, 3, -1), 1)]
    map_latest(admin, unmentioned_is_absent=True)
    assert (Score.objects.count(), ModelVersion.objects.get().thresholds) == (0, {"effusion": None})

    map_latest(admin, (FLUID, "effusion", 0, 10, 4))

    expected = [("", 0.7, True), ("", 0.4, True), ("", 0.3, False), ("failed", None, None)]
    assert [scores(case)["effusion"] for case in cases] == expected
    assert cases[0].scores.get().detail == "7 of 10"
    assert ModelVersion.objects.get().thresholds == {"effusion": 0.4}


def test_a_stated_absence_is_never_positive(node, admin):
    case = reported(1, sr.denied(EFFUSION, sr.number("Probability", 0.4)))

    map_latest(admin, (FLUID, "effusion", 0, 1, 0.2))

    assert scores(case) == {"effusion": ("absent", 0.4, False)}


def test_suspected_unmentioned_and_failed_stay_distinct(node, admin):
    cases = [
        reported(1, sr.summary("111241", "All algorithms succeeded; without findings")),
        reported(2, sr.summary("111245", "No algorithms succeeded; without findings")),
        reported(3, sr.found(EFFUSION, sr.coded(sr.CERTAINTY, sr.SUSPECTED))),
    ]

    def calls():
        return {scores(case)["effusion"][0]: scores(case)["effusion"][2] for case in cases}

    assert calls() == {"unmentioned": None, "failed": None, "suspected": True}
    map_latest(admin, unmentioned_is_absent=True, suspected_is_positive=False)
    assert calls() == {"unmentioned": False, "failed": None, "suspected": False}


def test_several_concepts_may_map_to_one_finding_with_one_threshold(node, admin):
    case = reported(1, sr.scored("Left effusion", 0.2), sr.scored("Right effusion", 90))
    left, right = ("name:lefteffusion", "effusion", 0, 1, 0.5), ("name:righteffusion", "effusion", 0, 100)

    assert "one threshold" in map_latest(admin, left, (*right, 30), status=409)["detail"]
    assert scores(case) == {}
    map_latest(admin, left, (*right, 50))
    assert scores(case) == {"effusion": ("", 0.9, True)}
    map_latest(admin, (left[0], None), (right[0], None))
    assert (scores(case), ModelVersion.objects.get().thresholds) == ({}, {})


def test_a_new_software_version_inherits_the_mapping_but_its_scale_must_be_confirmed(node, admin):
    reported(1, sr.scored(EFFUSION, 80), sr.found("Air"))
    map_latest(admin, (FLUID, "effusion", 0, 100, 50), ("name:air", "pneumothorax"))

    case = reported(2, sr.scored(EFFUSION, 0.8), sr.found("Air"), version="2.0")

    assert [each.name for each in ModelVersion.objects.all()] == ["acme-reader-2-0", "acme-reader-1-0"]
    assert scores(case) == {"pneumothorax": ("present", None, True)}
    assert 'value="50.0"' in admin.text(VendorProduct.objects.first().get_absolute_url())


def test_a_mapping_is_proposed_for_a_software_version_that_arrived_before_it_was_made(node, admin):
    send(1, sr.found("Air"), version="2.0")
    send(2, sr.found("Air"))
    map_latest(admin, ("name:air", "pneumothorax"), unmentioned_is_absent=True)

    page = admin.get(VendorProduct.objects.last().get_absolute_url()).context

    assert page["rules"].initial["unmentioned_is_absent"]
    assert page["rows"][0][0].initial["finding"] == "pneumothorax"


def test_a_concept_that_arrives_after_the_mapping_is_pointed_out(node, admin):
    send(1, sr.found("Left air"), sr.found("Fracture"))
    map_latest(admin, ("name:leftair", "pneumothorax"))
    assert "Has new concepts" not in admin.text("/vendors/")

    send(2, sr.found("Right air"))

    assert "Has new concepts" in admin.text("/vendors/")
    assert admin.text(VendorProduct.objects.get().get_absolute_url()).count("New since") == 1


def test_the_second_of_two_admins_who_save_at_once_is_refused(node, admin):
    send(1, sr.found("Air"))
    opened = VendorProduct.objects.get()
    map_latest(admin, ("name:air", "pneumothorax"))

    with pytest.raises(Refusal, match="someone else"):
        mapping.save(admin.user, opened, {"name:air": mapping.Choice()}, True, False)


def test_a_rule_cannot_change_for_only_the_scores_that_no_validation_has_locked(node, admin):
    send(2, sr.found(EFFUSION))
    records.import_findings(records.scored(case=reported(1, sr.summary("111241", "None"))), effusion=False)
    map_latest(admin, unmentioned_is_absent=True)
    validations.started(admin, versions=["acme-reader-1-0"], targets=["effusion"], reference="import")

    assert "“not mentioned”" in map_latest(admin, unmentioned_is_absent=False, status=409)["detail"]
    map_latest(admin, unmentioned_is_absent=True, suspected_is_positive=False)


def test_a_standard_code_is_mapped_once_a_finding_has_it_unless_an_admin_chose_otherwise(node, admin):
    case = reported(1, sr.found(("125605004", "SCT", "Fracture")), sr.found(EFFUSION))
    map_latest(admin, (FLUID, None), ("SCT:125605004", None))

    Finding.objects.create(code="fracture", name="Fracture", snomed_code="125605004")
    upkeep.sweep()

    assert list(scores(case)) == ["fracture"]


def test_a_mapping_is_applied_in_chunks_and_the_sweep_finishes_it(node, admin, monkeypatch):
    monkeypatch.setattr(mapping, "CASES_AT_ONCE", 2)
    for study in range(1, 6):
        records.scored(case=reported(study, sr.found("Air")))

    assert map_latest(admin, ("name:air", "pneumothorax"))["is_being_applied"]
    assert Score.objects.count() == 2
    records.import_findings(Case.objects.first(), pneumothorax=True)
    validations.plan(admin, versions=["acme-reader-1-0"], targets=["pneumothorax"], reference="import")
    refused = admin.post(f"/api/v1/validations/{Validation.objects.get().pk}/start/")
    assert "still being applied" in refused.json()["detail"]
    assert Validation.objects.get().started_at is None
    upkeep.sweep()

    assert (Score.objects.count(), VendorProduct.objects.get().is_being_applied) == (5, False)


def test_a_validations_scores_and_threshold_are_locked(node, admin):
    case = records.scored(case=reported(1, sr.scored(EFFUSION, 0.6)))
    records.import_findings(case, effusion=True)
    map_latest(admin, (FLUID, "effusion", 0, 1, 0.5))
    validations.started(admin, versions=["acme-reader-1-0"], targets=["effusion"], reference="import")
    locked = Score.objects.values().get()

    for change in ((FLUID, "effusion", 0, 1, 0.7), (FLUID, None)):
        assert "A validation has locked" in map_latest(admin, change, status=409)["detail"]
    send(1, sr.scored(EFFUSION, 0.9), sr.found(PNEUMOTHORAX))
    corrections.correct(admin.user, case, {"patient_id": "OTHER"})
    map_latest(admin, unmentioned_is_absent=True)

    assert Score.objects.filter(finding="effusion").values().get() == locked
    assert VendorProduct.objects.get().version.thresholds == {"effusion": 0.5, "pneumothorax": None}


def test_a_locked_score_survives_the_joining_of_its_case_to_an_older_copy(node, admin):
    older = reported(1, sr.denied(EFFUSION))
    member = records.scored(case=reported(2, sr.found(EFFUSION)))
    records.import_findings(member, effusion=True)
    validations.started(admin, versions=["acme-reader-1-0"], targets=["effusion"], reference="import")
    locked = member.scores.get()
    older.memberships.all().delete()

    copies.join(None, records.scored(case=older), member)

    assert Case.objects.get().scores.get() == locked


def test_an_image_that_our_gate_holds_counts_for_the_vendor(node, admin):
    records.import_findings(case := reported(1, sr.found(EFFUSION)), effusion=True)
    Case.objects.filter(pk=case.pk).update(status="held")

    page = admin.json("cases/", version="acme-reader-1-0", target="effusion", standing="counted")

    assert [each["id"] for each in page["results"]] == [str(case.uuid)]


def test_the_page_saves_a_mapping_and_refuses_an_incomplete_or_stale_one(node, admin):
    case = reported(1, sr.scored("Air", 0.8125))
    product = VendorProduct.objects.get()
    url, prefix = product.get_absolute_url(), product.concepts.get().pk
    page = admin.get(url)
    form = {"shown": page.context["mark"], f"{prefix}-finding": "pneumothorax", f"{prefix}-threshold": "0.5"}

    assert "0.81" not in page.text  # The admin reads blind, and this is one image's score.
    assert "and the threshold together" in admin.post(url, form).text
    form |= {f"{prefix}-lowest": "0", f"{prefix}-highest": "1"}
    assert "has been saved" in admin.post(url, form, follow=True).text
    assert "Nothing was saved" in admin.post(url, form | {f"{prefix}-threshold": "0.9"}, follow=True).text

    assert scores(case) == {"pneumothorax": ("", 0.8125, True)}
    assert "From 0.5, on a scale of 0 to 1" in admin.text(product.version.get_absolute_url())
