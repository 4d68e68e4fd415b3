from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from classifier.imaging import sniffing
from classifier.labels import ABSENT, DISCLAIMER, LABELS, PRESENT, SIDE_NAMES
from classifier.models import Case, ConfirmedBy, Label, Pcr, Presence, Read
from classifier.models.patients import FACT_LENGTH, pseudonym
from classifier.models.reading import NOTE_LENGTH
from classifier.services.cases import copies

READ_KINDS = [*Read.Kind.values, ConfirmedBy.IMPORT.value]
LONGEST_WAIT = 20


def typed_fact(help_text: str) -> serializers.CharField:
    return serializers.CharField(max_length=FACT_LENGTH, allow_blank=True, default="", help_text=help_text)


@extend_schema_field(str)
class Notice(serializers.Field):
    def __init__(self) -> None:
        super().__init__(source="*", read_only=True)

    def to_representation(self, value: Any) -> str:
        return DISCLAIMER


class OptionalChoice(serializers.ChoiceField):
    """A choice field that returns null where the database has an empty string."""

    def __init__(self, choices: Any, **kwargs: Any) -> None:
        super().__init__(choices, allow_null=True, **kwargs)

    def to_representation(self, value: Any) -> Any:
        return value or None


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string", "enum": Presence.values}})
class FindingsField(serializers.DictField):
    """A mapping from finding codes to `present`, `absent` or a boolean."""

    def __init__(self) -> None:
        super().__init__(
            required=False,
            help_text="An answer for each finding that you looked for, by code. Other findings stay unknown.",
        )

    def to_internal_value(self, data: Any) -> dict[str, bool]:
        words, read = {PRESENT: True, ABSENT: False}, serializers.BooleanField().run_validation
        return {
            code: read(words.get(str(answer), answer))
            for code, answer in super().to_internal_value(data).items()
        }


class ProbabilitiesSerializer(serializers.Serializer):
    normal = serializers.FloatField()
    pneumonia = serializers.FloatField()
    covid19 = serializers.FloatField()


class PredictionSerializer(serializers.Serializer):
    label = OptionalChoice(  # type: ignore[assignment]
        [*LABELS, *SIDE_NAMES],
        source="called",
        help_text="One of the three classes, unless `version` scores individual findings. "
        "It is null if such a version gave no positive or negative result.",
    )
    probabilities = ProbabilitiesSerializer(
        allow_null=True, help_text="Null if the target finding is not one of the three classes."
    )
    score = serializers.FloatField(
        source="value",
        allow_null=True,
        help_text="The score, if the model gives a single score for the target.",
    )
    uncertain = serializers.BooleanField()
    doubt = serializers.CharField(allow_blank=True, help_text="Why the result is uncertain.")
    model_version = serializers.CharField(source="version.name")
    engine = serializers.CharField()
    notice = Notice()


class CaseSerializer(serializers.ModelSerializer):
    id = serializers.UUIDField(source="uuid")
    blinded = serializers.SerializerMethodField(
        help_text="Whether the model's result and the PCR result are hidden until you read the case."
    )
    prediction = PredictionSerializer(
        source="counted_result",
        allow_null=True,
        help_text="The model's result. In a list that is filtered by `version`, it is that version's result.",
    )
    confirmed_label = OptionalChoice(Label.choices)
    confirmed_by = OptionalChoice(ConfirmedBy.choices)
    pcr = OptionalChoice(Pcr.choices)
    findings = serializers.SerializerMethodField(
        help_text="The confirmed findings, by code. One that is not listed is unknown. Empty while blinded."
    )
    state = serializers.CharField(
        help_text="Send this value with a read, which is then refused if the case has changed since."
    )
    blind_label = OptionalChoice(Label.choices, help_text="The label that is confirmed by blind reads alone.")
    patient = serializers.SerializerMethodField(help_text="The patient's pseudonym, as in exports.")
    patient_id = serializers.CharField(allow_blank=True)
    accession = serializers.CharField(allow_blank=True)
    site = serializers.CharField(allow_blank=True)
    in_conflict = serializers.BooleanField(
        source="conflicts_with_id", help_text="Whether the same image also exists under another patient id."
    )

    patient_unclear = serializers.BooleanField(
        help_text="Several patients have this id, so the case is linked to none until an admin merges it."
    )
    withheld = serializers.BooleanField(
        source="is_withheld",
        help_text="Whether the details are withheld because the image is filed under a patient whom you "
        "did not name in your upload.",
    )

    class Meta:
        model = Case
        fields = [
            *(
                "id",
                "status",
                "reason",
                "blinded",
                "prediction",
                "confirmed_label",
                "confirmed_by",
                "disputed",
                "pcr",
            ),
            *("findings", "state", "blind_label", "patient", "patient_unclear", "in_conflict", "withheld"),
            *("patient_id", "accession", "site", "study_date", "age", "sex", "view", "device"),
            *("study_time", "study_uid", "series_uid", "sop_uid", "is_sample", "created_at"),
        ]

    def get_blinded(self, case: Case) -> bool:
        return not (case.disclosed or case.is_withheld)

    def get_findings(self, case: Case) -> dict[str, str]:
        summaries = case.confirmed_findings if case.disclosed else []
        return {each.finding_id: each.confirmed_label for each in summaries}

    def get_patient(self, case: Case) -> str:
        return "" if case.is_withheld else pseudonym(case.patient_key)

    def to_representation(self, case: Case) -> dict[str, Any]:
        hidden = {} if case.disclosed else {"prediction": None, "pcr": None, "blind_label": None}
        return super().to_representation(case) | {"in_conflict": bool(case.conflicts_with_id)} | hidden


class SingleCaseSerializer(CaseSerializer):
    kept = serializers.SerializerMethodField(
        help_text="If you uploaded a duplicate image, a notice of which of your details were not applied."
    )

    class Meta(CaseSerializer.Meta):
        fields = [*CaseSerializer.Meta.fields, "kept"]

    def get_kept(self, case: Case) -> str:
        return "" if case.is_withheld else copies.kept_from(self.context["request"].user, case)


class DisagreementSerializer(serializers.Serializer):
    user = serializers.CharField(read_only=True)
    reason = serializers.CharField(max_length=NOTE_LENGTH, allow_blank=True, default="")
    created_at = serializers.DateTimeField(read_only=True)
    outcome = serializers.CharField(
        source="case.confirmed_label", read_only=True, help_text="The confirmed label, or empty until then."
    )


class CaseUnderIdSerializer(CaseSerializer):
    same_patient = serializers.SerializerMethodField(
        help_text="Whether the case is this patient's, and so is always erased with the patient."
    )

    class Meta(CaseSerializer.Meta):
        fields = [*CaseSerializer.Meta.fields, "same_patient"]

    def get_same_patient(self, case: Case) -> bool:
        return case.pk in self.context["same_patient"]

    def to_representation(self, case: Case) -> dict[str, Any]:
        """Leave out the labels of a case that the admin is reading blind in a validation."""
        unread = {"confirmed_label": None, "confirmed_by": None, "disputed": False, "state": "unconfirmed"}
        return super().to_representation(case) | ({} if case.pk in self.context["visible"] else unread)


class StudyWideSerializer(serializers.Serializer):
    only_this_image = serializers.BooleanField(
        default=False, help_text="Leave the other images of its study as they are."
    )


class CorrectionSerializer(StudyWideSerializer):
    patient_id = serializers.CharField(max_length=FACT_LENGTH, allow_blank=True, required=False)
    accession = serializers.CharField(max_length=FACT_LENGTH, allow_blank=True, required=False)
    site = serializers.CharField(max_length=FACT_LENGTH, allow_blank=True, required=False)


class ResolutionSerializer(StudyWideSerializer):
    patient = serializers.ChoiceField(["this", "other"], help_text="Which case has the right patient.")
    patient_id = serializers.CharField(
        default=None, help_text="That patient's id as you saw it. The status is 409 if it has changed since."
    )


class MergeSerializer(serializers.Serializer):
    case = serializers.UUIDField(help_text="A case of the other patient.")


class SplitSerializer(serializers.Serializer):
    cases = serializers.ListField(
        child=serializers.UUIDField(),
        max_length=1000,
        help_text="The cases that belong to another patient. The rest of their studies move with them.",
    )


class AlsoSerializer(serializers.Serializer):
    also = serializers.ListField(
        child=serializers.UUIDField(),
        default=list,
        help_text="The ids of other cases to erase, from the list of cases that may be this patient's.",
    )


class NewCaseSerializer(serializers.Serializer):
    image = serializers.FileField(help_text="One X-ray, in any supported format.")
    patient_id = typed_fact("Overrides the patient id in the file.")
    accession = typed_fact("Overrides the accession number in the file.")
    site = typed_fact("Overrides the institution name in the file.")
    blind = serializers.BooleanField(
        default=False, help_text="For reviewers: withhold the result until you read it."
    )

    def validate_image(self, image: UploadedFile) -> UploadedFile:
        if sniffing.is_archive(image.read(sniffing.HEAD_BYTES)):
            raise serializers.ValidationError("This is a ZIP. Send it as `files` to /api/v1/batches/.")
        settings.LIMITS.check_film_bytes(image.size or 0)
        image.seek(0)
        return image


class ReadSerializer(serializers.ModelSerializer):
    label = serializers.ChoiceField(Label.choices)  # type: ignore[assignment]
    note = serializers.CharField(
        max_length=NOTE_LENGTH,
        allow_blank=True,
        default="",
        help_text="A note, which is required for an adjudication.",
    )
    findings = FindingsField()
    reviewer = serializers.CharField(source="reviewer.username", read_only=True, allow_null=True)
    state = serializers.CharField(
        write_only=True,
        allow_blank=True,
        default="",
        help_text="The case's `state` as you saw it. The status is 409 if it has changed since.",
    )
    from_disagreements = serializers.BooleanField(
        default=False,
        help_text="Set it if you chose the case from the Disagreements list.",
    )
    kind = serializers.ChoiceField(READ_KINDS, read_only=True)

    class Meta:
        model = Read
        fields = [
            "label",
            "findings",
            "note",
            "state",
            "from_disagreements",
            "reviewer",
            "kind",
            "blind",
            "created_at",
            "superseded_at",
            "undone",
        ]
        read_only_fields = ["blind", "created_at", "superseded_at", "undone"]


class SearchSerializer(serializers.Serializer):
    text = serializers.CharField(
        max_length=200, help_text="Part of a patient id, accession number or file name."
    )


class CountSerializer(serializers.Serializer):
    count = serializers.IntegerField()


class WaitSerializer(serializers.Serializer):
    wait = serializers.FloatField(
        min_value=0,
        max_value=LONGEST_WAIT,
        default=0,
        help_text="The longest time to wait for the result, in seconds.",
    )


class OverlaySerializer(serializers.Serializer):
    heat_map = serializers.ListField(child=serializers.ListField(child=serializers.FloatField()))
    heat_box = serializers.ListField(child=serializers.FloatField(), help_text="Left, top, right, bottom.")
    outline = serializers.ListField(
        child=serializers.ListField(child=serializers.ListField(child=serializers.FloatField()))
    )
