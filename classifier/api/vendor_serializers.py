"""Serializers that convert a vendor's JSON result to the same record as a DICOM structured report."""

import math
from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from classifier import vendor_results
from classifier.identifiers import identifier
from classifier.models import Finding
from classifier.models.patients import FACT_LENGTH, UID_LENGTH
from classifier.services.vendors import products
from classifier.vendor_results import LONGEST_NAME, MOST_STATEMENTS, Concept, Said, Statement

ACCEPTED = "The result has been stored. It is linked to its image once both are here."
# Failures are stored with this fixed text, because the sender's own message could name the patient.
FAILED = "The product reported a failure."


class _Number(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if isinstance(data, bool) or not math.isfinite(value := super().to_internal_value(data)):
            self.fail("invalid")
        return value


def number(help_text: str) -> serializers.FloatField:
    return _Number(allow_null=True, default=None, help_text=help_text)


def _text(help_text: str, length: int = LONGEST_NAME) -> serializers.CharField:
    return serializers.CharField(max_length=length, allow_blank=True, default="", help_text=help_text)


def _uid(help_text: str) -> serializers.RegexField:
    return serializers.RegexField(
        r"^[0-9.]+\Z", max_length=UID_LENGTH, allow_blank=True, default="", help_text=help_text
    )


class _Strict(serializers.Serializer):
    """A serializer that rejects unknown fields, so that a misspelt field is never silently ignored."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := data.keys() - self.fields.keys()):
            raise serializers.ValidationError({name: ["There is no such field."] for name in unknown})
        return super().to_internal_value(data)


class VendorFindingSerializer(_Strict):
    finding = _text("The code of one of this site's findings. Give either this, or `name`.")
    name = _text("The product's own name for the finding, which an admin maps.")
    scheme = _text("The coding scheme of `code`: SCT, SRT, RADLEX or DCM.")
    code = _text("A standard code for `name`, which is mapped automatically if a finding has it.")
    answer = serializers.CharField(required=False, help_text="present, suspected, absent or failed.")
    score = number("The score for the presence of the finding, on the product's own scale.")

    def validate_answer(self, answer: str) -> Said:
        if answer.lower() not in (Said.PRESENT, Said.SUSPECTED, Said.ABSENT, Said.FAILED):
            raise serializers.ValidationError("Give present, suspected, absent or failed.")
        return Said(answer.lower())

    def validate(self, given: dict[str, Any]) -> Statement:
        if bool(given["finding"]) == bool(given["name"] or given["code"]):
            raise serializers.ValidationError("Give either `finding`, or the product's own `name` or `code`.")
        if "answer" not in given and given["score"] is None:
            raise serializers.ValidationError("Give an `answer`, a `score` or both.")
        concept = vendor_results.concept(given["name"], given["scheme"], given["code"])
        if code := given["finding"]:
            if not (finding := Finding.objects.filter(code=code).first()):
                raise serializers.ValidationError({"finding": "There is no such finding. Send it as `name`."})
            concept = Concept(products.key_of_finding(code), finding.name)
        if (said := given.get("answer", Said.ONLY_A_NUMBER)) == Said.FAILED:
            return Statement(concept, said, note=FAILED)
        return Statement(concept, said, given["score"])


class VendorResultSerializer(_Strict):
    manufacturer = _text("The maker of the product.")
    product = serializers.CharField(max_length=LONGEST_NAME)
    version = serializers.CharField(
        max_length=LONGEST_NAME, help_text="The software version. Each one is measured as a separate model."
    )
    sop_instance_uid = _uid("The image. Give either this, or `case`.")
    case = serializers.UUIDField(required=False, help_text="The id of the image's case.")
    study_instance_uid = _uid("If it is given, the image must belong to this study.")
    patient_id = _text("If it is given, the image must belong to this patient.", FACT_LENGTH)
    findings = serializers.ListField(child=VendorFindingSerializer(), max_length=MOST_STATEMENTS)
    failed = serializers.BooleanField(
        default=False, help_text="Whether the product failed on the findings that are not listed."
    )
    result_id = _text("The sender's own id for this result.", UID_LENGTH)
    replaces = _text(
        "The `result_id` of an earlier result for this image that this one corrects.", UID_LENGTH
    )

    def validate(self, given: dict[str, Any]) -> dict[str, vendor_results.VendorResult]:
        if bool(given["sop_instance_uid"]) == ("case" in given):
            raise serializers.ValidationError("Give either `sop_instance_uid` or `case`.")
        image = given["sop_instance_uid"] or str(given["case"])
        result = vendor_results.VendorResult(
            product=vendor_results.Product(given["manufacturer"], given["product"], given["version"]),
            images=(vendor_results.Image(image, given["study_instance_uid"]),),
            statements=tuple(given["findings"]),
            failure=FAILED if given["failed"] else "",
            patient_id=identifier(given["patient_id"])[:FACT_LENGTH],
            uid=given["result_id"],
            replaces=tuple(filter(None, [given["replaces"]])),
        )
        return {"result": result}


class ReceiptSerializer(serializers.Serializer):
    detail = serializers.CharField()
