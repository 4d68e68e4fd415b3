"""Query expressions for a model's results.

`Results` reads three-class predictions and `Scores` reads per-finding scores, through the same interface.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import add
from typing import Any, ClassVar

from django.db.models import (
    BooleanField,
    ExpressionWrapper,
    F,
    FilteredRelation,
    FloatField,
    Q,
    QuerySet,
    Value,
    When,
)
from django.db.models import Case as Choice
from django.db.models.functions import Cast, Coalesce

from classifier.labels import LABELS, NORMAL, POSITIVE_CLASSES
from classifier.models import AnnotatedCases, Case, CaseQuerySet, ModelVersion, Prediction, Score


@dataclass(frozen=True)
class Results:
    """The three-class predictions of one version. If `version` is None, those shown to clinicians."""

    version: ModelVersion | None
    finding: str
    until: datetime | None = None
    """Results that were stored later than this are ignored."""

    relation: ClassVar[str] = "predictions"

    def _wanted(self) -> dict[str, Any]:
        return {"version": self.version} | ({"created_at__lte": self.until} if self.until else {})

    def _stored(self) -> QuerySet[Any]:
        return Prediction.objects.all()

    @property
    def _is_joined(self) -> bool:
        return self.version is not None

    def join(self, cases: CaseQuerySet) -> AnnotatedCases:
        wanted = Q(**{f"{self.relation}__{name}": value for name, value in self._wanted().items()})
        return (
            cases.alias(chosen=FilteredRelation(self.relation, condition=wanted))
            if self._is_joined
            else cases
        )

    def path(self, field: str) -> str:
        return f"{'chosen' if self._is_joined else 'result'}__{field}"

    def of_cases(self, cases: Sequence[Case]) -> dict[int, Prediction | Score]:
        stored = self._stored().filter(case__in=cases, **self._wanted()).select_related("version")
        return {each.case_id: each for each in stored.defer("version__manifest")}

    @property
    def without_call(self) -> tuple[Q, ...]:
        """Return conditions that match failed results and results that do not mention the finding.

        A three-class prediction can be neither, so this class returns no conditions.
        """
        return ()

    @property
    def label(self) -> Any:
        return F(self.path("label"))

    @property
    def uncertain(self) -> Any:
        return F(self.path("uncertain"))

    @property
    def score(self) -> Any:
        """Return the score for the finding, from 0 to 1."""
        return reduce(add, (F(self.path(f"p_{label}")) for label in POSITIVE_CLASSES[self.finding]))

    @property
    def number(self) -> Any:
        """Return the score if the model gave it as a number, and otherwise NULL."""
        return self.score

    @property
    def probabilities(self) -> dict[str, Any]:
        """Return each class's probability, if the results have them."""
        return {f"p_{label}": F(self.path(f"p_{label}")) for label in LABELS}

    @property
    def urgency(self) -> Any:
        """Return the value by which triage sorts cases, highest first.

        Every positive result ranks above every negative one. The probability alone would not ensure this,
        because versions have different thresholds.
        """
        base = Choice(When(Q((self.path("label"), NORMAL)), then=1.0), default=2.0, output_field=FloatField())
        return base - F(self.path("p_normal"))

    @property
    def confidence(self) -> Any:
        """Return the probability of the label that the result gives."""
        named = (When(Q((self.path("label"), label)), then=self.path(f"p_{label}")) for label in LABELS)
        return Choice(*named, default=0.0, output_field=FloatField())


class Scores(Results):
    """One version's scores for one finding. If `version` is None, no case has a score."""

    relation = "scores"
    _is_joined = True

    def _wanted(self) -> dict[str, Any]:
        return super()._wanted() | {"version": self.version or 0, "finding": self.finding}

    def _stored(self) -> QuerySet[Any]:
        return Score.objects.all()

    def _by_call(self, negative: Any, positive: Any, **options: Any) -> Choice:
        return Choice(
            When(chosen__positive=True, then=positive), When(chosen__positive=False, then=negative), **options
        )

    @property
    def without_call(self) -> tuple[Q, ...]:
        return Q(chosen__answer=Score.Answer.FAILED), Q(chosen__positive__isnull=True)

    @property
    def label(self) -> Any:
        negative, positive = Score.labels_for(self.finding)
        return self._by_call(Value(negative), Value(positive))

    @property
    def uncertain(self) -> Any:
        is_suspected = ExpressionWrapper(Q(chosen__answer=Score.Answer.SUSPECTED), BooleanField())
        return self._by_call(is_suspected, is_suspected, output_field=BooleanField())

    @property
    def score(self) -> Any:
        """Return the score for the finding, or NULL if the model never gives a numeric score for it.

        Some products score only the findings that they detect. An answer without a score then counts as 0 if
        it is negative, and as 1 if it is positive.
        """
        if self.version and self.version.gives_numbers(self.finding):
            return self.urgency
        return Cast(Value(None), FloatField())

    @property
    def number(self) -> Any:
        return F("chosen__value")

    @property
    def probabilities(self) -> dict[str, Any]:
        return {}

    @property
    def urgency(self) -> Any:
        return Coalesce("chosen__value", self._by_call(0.0, 1.0), output_field=FloatField())

    @property
    def confidence(self) -> Any:
        return self._by_call(1 - self.urgency, self.urgency, default=0.0, output_field=FloatField())


def results_of(version: ModelVersion | None, finding: str, until: datetime | None = None) -> Results:
    has_classes = finding in POSITIVE_CLASSES and (version is None or version.gives_classes)
    return (Results if has_classes else Scores)(version, finding, until)
