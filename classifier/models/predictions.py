from django.db import models
from django.utils import timezone

from classifier.labels import (
    COVID19,
    LABEL_NAMES,
    LABELS,
    NORMAL,
    PNEUMONIA,
    POSITIVE_CLASSES,
    RESULT_NAMES,
    SIDE_NAMES,
    sides_of,
)
from classifier.models.choices import PredictedClass
from classifier.models.findings import Finding
from classifier.models.frozen import WrittenOnce
from classifier.network.head import PROBABILITY_DOUBTS, UNLIKELY_BUT_POSSIBLE, UNSURE_OF_KIND


class Prediction(WrittenOnce):
    """What one model version said about the three classes on one case."""

    case = models.ForeignKey("Case", models.CASCADE, related_name="predictions", db_index=False)
    version = models.ForeignKey("ModelVersion", models.PROTECT, related_name="predictions")
    label = models.CharField(max_length=16, choices=PredictedClass)
    p_normal = models.FloatField()
    p_pneumonia = models.FloatField()
    p_covid19 = models.FloatField()
    uncertain = models.BooleanField()
    doubt = models.TextField(blank=True)
    engine = models.CharField(max_length=40)
    decode_ms = models.PositiveIntegerField(default=0)
    score_ms = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["version", "p_normal", "case"], name="by_probability")]
        constraints = [models.UniqueConstraint(fields=["case", "version"], name="one_prediction_a_version")]

    def __str__(self) -> str:
        return f"Prediction {self.pk}"

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(LABELS, (self.p_normal, self.p_pneumonia, self.p_covid19), strict=True))

    @property
    def confidence(self) -> float:
        return self.probabilities[self.label]

    @property
    def p_abnormal(self) -> float:
        return self.p_pneumonia + self.p_covid19

    @property
    def is_only_possible(self) -> bool:
        """Return whether it reports pneumonia although that is less likely than not."""
        return self.label != NORMAL and self.p_normal > 0.5

    @property
    def headline(self) -> str:
        """Return the result in one plain sentence. It names a type of pneumonia only if the model is sure."""
        if self.label == NORMAL:
            if self.p_normal >= 0.5:
                return f"The model found no {'clear ' * self.uncertain}pattern of pneumonia."
            if self.version.threshold is not None:
                return "The probability of pneumonia is below this site's threshold."
            # Release 0.1.0 stored the likeliest single class, which can be normal when pneumonia is likelier.
            return "The model is undecided about pneumonia."
        if self.is_only_possible:
            return "Pneumonia is possible, but less likely than not."
        if self.uncertain and self.doubt != UNSURE_OF_KIND:
            return "The X-ray may show pneumonia, but the model is unsure."
        if self.uncertain or self.reason_for_type:
            return "The model found a pattern of pneumonia, but cannot tell which type."
        kind = "COVID-19" if self.label == COVID19 else "a type other than COVID-19"
        return f"The model found a pattern of pneumonia, and suggests {kind}."

    @property
    def caveat(self) -> str:
        """Return this result's main limit, after any reason for uncertainty that the headline lacks."""
        limit = (
            "The model does not look for any other disease."
            if self.label == NORMAL
            else "Other lung and heart diseases often give the same result."
        )
        return limit if self.doubt in ("", *PROBABILITY_DOUBTS) else f"{self.doubt} {limit}"

    @property
    def reason_for_type(self) -> str:
        """Return why the label is the less likely type of pneumonia, or an empty string if it is not."""
        if self.label == PNEUMONIA and self.p_covid19 > self.p_pneumonia:
            return "COVID-19 is not likely enough to be named."
        if self.label == COVID19 and self.p_covid19 < self.p_pneumonia:
            return "Other pneumonia is likelier, but COVID-19 is likely enough to be named."
        return ""

    @property
    def explanation(self) -> str:
        """Return why the label need not be the likeliest class, for a reader who has no case page."""
        sentences = (
            UNLIKELY_BUT_POSSIBLE * (self.is_only_possible and self.doubt != UNLIKELY_BUT_POSSIBLE),
            self.version.threshold_statement,
            self.reason_for_type,
        )
        return " ".join(filter(None, sentences))

    @property
    def called(self) -> str:
        return self.label

    @property
    def wording(self) -> str:
        return RESULT_NAMES[self.label]


class Score(WrittenOnce):
    """What one model version said about one finding on one case. Pages show it as they show a prediction."""

    class Answer(models.TextChoices):
        PRESENT = "present"
        SUSPECTED = "suspected"
        ABSENT = "absent"
        UNMENTIONED = "unmentioned", "Not mentioned"
        FAILED = "failed"

    case = models.ForeignKey("Case", models.CASCADE, related_name="scores", db_index=False)
    version = models.ForeignKey("ModelVersion", models.PROTECT, related_name="scores")
    finding = models.ForeignKey(Finding, models.PROTECT, related_name="+", db_index=False)
    # The model's number, from 0 to 1 whatever scale it uses, or None if it gave none.
    value = models.FloatField(null=True)
    # What it said apart from any number. This is empty if it gave only a number.
    answer = models.CharField(max_length=12, choices=Answer, blank=True)
    # How figures count it. It is None for a failure, and for silence that is not known to mean absent.
    positive = models.BooleanField(null=True)
    # The number on the model's own scale, such as "7 of 10", or the reason for a failure.
    detail = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    doubt = ""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["case", "version", "finding"], name="one_score_a_finding")
        ]

    def __str__(self) -> str:
        return f"Score {self.pk}"

    @staticmethod
    def labels_for(finding: str) -> tuple[str, str]:
        """Return the label of a negative and of a positive score, which is a class wherever one fits."""
        return (NORMAL, finding) if finding in POSITIVE_CLASSES else sides_of(finding)

    @staticmethod
    def as_probabilities(finding: str, value: float | None) -> dict[str, float] | None:
        if value is None or finding not in POSITIVE_CLASSES:
            return None
        return dict.fromkeys(LABELS, 0.0) | {NORMAL: 1 - value, finding: value}

    @property
    def engine(self) -> str:
        return self.version.kind_code if self.version.kind.scores_images else "imported"

    @property
    def uncertain(self) -> bool:
        return self.answer == self.Answer.SUSPECTED

    @property
    def label(self) -> str:
        return "" if self.positive is None else self.labels_for(self.finding_id)[self.positive]

    @property
    def probabilities(self) -> dict[str, float] | None:
        return self.as_probabilities(self.finding_id, self.value)

    @property
    def confidence(self) -> float | None:
        return self.value if self.positive or self.value is None else 1 - self.value

    @property
    def called(self) -> str:
        return "" if self.positive is None else sides_of(self.finding_id)[self.positive]

    @property
    def statement(self) -> str:
        """Return what the model said, or else which side of its threshold its number is on."""
        return self.get_answer_display() or ("Present" if self.positive else "Absent")

    @property
    def wording(self) -> str:
        return (LABEL_NAMES | SIDE_NAMES).get(self.called) or self.get_answer_display()


class Overlay(WrittenOnce):
    """The heat map and lung outline, in fractions of the image's width and height.

    They have a table of their own, so that counting predictions reads only small rows.
    """

    prediction = models.OneToOneField(Prediction, models.CASCADE, primary_key=True, related_name="overlay")
    heat_map = models.JSONField()
    heat_box = models.JSONField()
    outline = models.JSONField()

    def __str__(self) -> str:
        return f"Overlay {self.pk}"


class FeatureSummary(WrittenOnce):
    """A summary of the model's features for one image, which monitoring uses to detect drift."""

    prediction = models.OneToOneField(Prediction, models.CASCADE, primary_key=True, related_name="summary")
    # The mean response of each filter in VGG16's last layer, as little-endian float16.
    filters = models.BinaryField()
    # The out-of-distribution score: how unlike the training images this one is.
    strangeness = models.FloatField(null=True)

    def __str__(self) -> str:
        return f"Feature summary {self.pk}"
