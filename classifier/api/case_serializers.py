from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from classifier.imaging import sniffing
from classifier.labels import DISCLAIMER, LABELS
from classifier.models import Answer, Case, Pcr, Read, Source
from classifier.models.cases import FACT_LENGTH
from classifier.models.reading import NOTE_LENGTH


def typed_fact(help_text: str) -> serializers.CharField:
    return serializers.CharField(max_length=FACT_LENGTH, allow_blank=True, default="", help_text=help_text)


@extend_schema_field(str)
class Notice(serializers.Field):
    def __init__(self) -> None:
        super().__init__(source="*", read_only=True)

    def to_representation(self, value: Any) -> str:
        return DISCLAIMER


class OptionalChoice(serializers.ChoiceField):
    """Null where the database has an empty string."""

    def __init__(self, choices: Any, **kwargs: Any) -> None:
        super().__init__(choices, allow_null=True, **kwargs)

    def to_representation(self, value: Any) -> Any:
        return value or None


class ProbabilitiesSerializer(serializers.Serializer):
    normal = serializers.FloatField()
    pneumonia = serializers.FloatField()
    covid19 = serializers.FloatField()


class PredictionSerializer(serializers.Serializer):
    label = serializers.ChoiceField(LABELS)  # type: ignore[assignment]
    probabilities = ProbabilitiesSerializer()
    uncertain = serializers.BooleanField()
    doubt = serializers.CharField(allow_blank=True, help_text="Why the result is uncertain.")
    model_version = serializers.CharField(source="version.name")
    engine = serializers.CharField()
    notice = Notice()


class CaseSerializer(serializers.ModelSerializer):
    id = serializers.UUIDField(source="uuid")
    blinded = serializers.SerializerMethodField(
        help_text="The result and PCR are withheld until you read the case."
    )
    prediction = PredictionSerializer(source="result", allow_null=True)
    confirmed_label = OptionalChoice(Answer.choices)
    confirmed_by = OptionalChoice(Source.choices)
    pcr = OptionalChoice(Pcr.choices)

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
            *("patient_id", "accession", "site", "study_date", "age", "sex", "view", "device"),
            *("is_sample", "created_at"),
        ]

    def get_blinded(self, case: Case) -> bool:
        return not case.is_open

    def to_representation(self, case: Case) -> dict[str, Any]:
        return super().to_representation(case) | ({} if case.is_open else {"prediction": None, "pcr": None})


class NewCaseSerializer(serializers.Serializer):
    image = serializers.FileField(help_text="One film, in any supported format.")
    patient_id = typed_fact("Takes the place of the file's own.")
    accession = typed_fact("Takes the place of the file's own.")
    site = typed_fact("Takes the place of the file's institution.")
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
    label = serializers.ChoiceField(Answer.choices)  # type: ignore[assignment]
    note = serializers.CharField(
        max_length=NOTE_LENGTH, allow_blank=True, default="", help_text="Needed to adjudicate."
    )
    reviewer = serializers.CharField(source="reviewer.username", read_only=True, allow_null=True)

    class Meta:
        model = Read
        fields = ["label", "note", "reviewer", "kind", "blind", "created_at", "superseded_at", "undone"]
        read_only_fields = ["kind", "blind", "created_at", "superseded_at", "undone"]


class SearchSerializer(serializers.Serializer):
    text = serializers.CharField(
        max_length=200, help_text="Part of a patient id, accession number or file name."
    )


class CountSerializer(serializers.Serializer):
    count = serializers.IntegerField()
