from typing import Self

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from classifier.labels import CLASSES, COVID19, PNEUMONIA, POSITIVE_CLASSES, RESULT_NAMES
from classifier.model_kinds import ModelKind, Vgg16
from classifier.models.accounts import User
from classifier.models.jobs import Job


class ModelVersionQuerySet(models.QuerySet["ModelVersion"]):
    def whose_kind(self, **capabilities: bool) -> Self:
        """Return the versions with these capabilities, as in `whose_kind(scores_images=True)`."""
        codes = [
            code
            for code, kind in ModelKind.all().items()
            if all(getattr(kind, name) == wanted for name, wanted in capabilities.items())
        ]
        return self.filter(kind_code__in=codes)

    def beside_active(self) -> Self:
        """Return the shadow models, and the models whose results are imported or received from a vendor."""
        return self.filter(shadow=True, active=False) | self.whose_kind(scores_images=False)


class ModelVersion(models.Model):
    """One version of a model of any kind.

    If CXRweb runs it, its files are in storage that all workers share.
    """

    class Origin(models.TextChoices):
        SHIPPED = "shipped", "Shipped with CXRweb"
        INSTALLED = "installed", "Installed by command"
        TRAINED = "trained", "Trained at this site"
        OPERATING_POINT = "operating_point", "An operating point"
        IMPORTED = "imported", "Imported scores"
        RECEIVED = "received", "Results received from a vendor"

    # This identifies the version in URLs, commands, exports and the API.
    name = models.CharField(max_length=120, unique=True)
    # The display name, for a version whose `name` is not readable.
    title = models.CharField(max_length=120, blank=True)
    kind_code = models.CharField(max_length=32, default=Vgg16.code)
    checksum = models.CharField(max_length=64, unique=True)
    manifest = models.JSONField()
    file_names = models.JSONField()
    origin = models.CharField(max_length=16, choices=Origin)
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    active = models.BooleanField(default=False)
    activated_at = models.DateTimeField(null=True)
    # Whether it scores each new image after the active version has done so.
    shadow = models.BooleanField(default=False)
    # Maps each finding's code to the score (0 to 1) at or above which the finding counts as present. An
    # operating point has one entry. A model that scores findings separately has an entry per finding, which
    # is None if the model gives no numeric score for it.
    thresholds = models.JSONField(default=dict)
    # A three-class model reports pneumonia above this probability, unless `thresholds` has an entry for
    # pneumonia.
    default_threshold = models.FloatField(default=0.5)

    objects = ModelVersionQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(fields=["active"], condition=Q(active=True), name="one_active_version"),
            models.CheckConstraint(
                condition=~Q(origin="imported", active=True), name="imported_never_scores"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("model", args=[self.pk])

    @property
    def kind(self) -> ModelKind:
        return ModelKind.all()[self.kind_code]

    @property
    def label(self) -> str:
        """Return the name that pages show for this version, including its threshold if it has exactly one."""
        title = self.title or self.name
        if len(self.thresholds) != 1 or self.threshold is None:
            return title
        finding = {PNEUMONIA: "pneumonia ", COVID19: "COVID-19 "}[self.target] if self.gives_classes else ""
        digits = 3 if self.threshold <= 0.999 else 6  # Three digits would round 99.97% to 100%.
        scale = " of its range" if self.origin == self.Origin.RECEIVED else ""
        return f"{title}, {finding}threshold {100 * self.threshold:.{digits}g}%{scale}"

    @property
    def gives_classes(self) -> bool:
        return self.kind.gives_classes

    def can_be_measured_on(self, target: str) -> bool:
        return self.gives_classes if target == CLASSES else target in self.findings

    def gives_numbers(self, finding: str) -> bool:
        """Return whether the version gives a numeric score for this finding, which a ROC curve needs."""
        return self.gives_classes or self.thresholds.get(finding) is not None

    @property
    def findings(self) -> list[str]:
        """Return the codes of the findings that it can be measured on."""
        return list(POSITIVE_CLASSES) if self.gives_classes else sorted(self.thresholds)

    @property
    def target(self) -> str:
        """Return the code of the first finding for which it has a threshold, if there is one."""
        return min(self.thresholds, default="")

    @property
    def threshold(self) -> float | None:
        return self.thresholds.get(self.target)

    @property
    def threshold_statement(self) -> str:
        """Return sentences that state a three-class version's thresholds.

        Return an empty string if the version simply decides at 50%.
        """
        sentences = []
        if self.threshold is not None:
            finding = "pneumonia" if self.target == PNEUMONIA else RESULT_NAMES[self.target]
            sentences.append(f"This site's threshold for {finding} is {self.threshold:.1%}.")
        if self.default_threshold < 0.5 and PNEUMONIA not in self.thresholds:
            sentences.append(f"The model reports pneumonia above {self.default_threshold:.1%}.")
        return " ".join(sentences)

    def threshold_for(self, finding: str) -> float | None:
        """Return the threshold for reporting a finding as present, or None if it has no single threshold."""
        has_default = self.gives_classes and finding == PNEUMONIA and not self.thresholds
        return self.default_threshold if has_default else self.thresholds.get(finding)

    @property
    def base(self) -> "ModelVersion":
        """Return the version that an operating point takes its weights from.

        A version that is not an operating point returns itself.
        """
        return self.parent if self.parent and self.origin == self.Origin.OPERATING_POINT else self

    @property
    def key(self) -> str:
        """Return this version's key for use in JSON fields.

        Django would treat a bare number as an array index.
        """
        return f"v{self.pk}"

    @property
    def folder(self) -> str:
        return f"models/{self.checksum}"

    @property
    def file_keys(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in self.file_names]


class TrainedFilm(models.Model):
    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="trained_films")
    fingerprint = models.CharField(max_length=16, db_index=True)

    def __str__(self) -> str:
        return self.fingerprint


class TrainedPatient(models.Model):
    """A patient whose images were used to train a version or its ancestors.

    Its metrics exclude that patient.
    """

    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="trained_patients")
    patient_key = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "patient_key"], name="trained_once")]

    def __str__(self) -> str:
        return f"Trained patient {self.pk}"


class TrainingJob(Job):
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    parent = models.ForeignKey(ModelVersion, models.PROTECT, related_name="+")
    candidate = models.ForeignKey(ModelVersion, models.PROTECT, null=True, related_name="jobs")
    created_at = models.DateTimeField(default=timezone.now)
    stage = models.CharField(max_length=80, blank=True)
    progress = models.FloatField(default=0)
    # Whether it also trains on what radiology reports say about pneumonia.
    use_reports = models.BooleanField(default=False)

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                models.Value(1), condition=Q(status__in=["queued", "running"]), name="one_job_at_a_time"
            )
        ]

    def __str__(self) -> str:
        return f"Training job {self.pk}"
