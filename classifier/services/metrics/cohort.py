"""Which cases count, and against which reference. Every figure, list, export and validation starts here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Case as Choice
from django.db.models import CharField, Exists, F, FilteredRelation, OuterRef, Q, TextChoices, Value, When
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Coalesce

from classifier.labels import (
    COVID19,
    LABELS,
    OTHER_FINDING,
    POSITIVE_CLASSES,
    UNREADABLE,
    meanings_for,
    sides_of,
)
from classifier.models import (
    AnnotatedCases,
    Case,
    CaseQuerySet,
    ModelVersion,
    Reference,
    Status,
    TrainedPatient,
    Validation,
)
from classifier.models.cases import WAITING
from classifier.services.metrics.columns import Films, columns_of
from classifier.services.metrics.results import Results, results_of

# The target that measures the three classes together. Any other target is a finding's code.
CLASSES = "classes"
NOTHING = Value("")


class Standing(TextChoices):
    """Whether a case is counted, or why not. Each has exactly one, so that none drops out unseen."""

    COUNTED = "counted", "In the figures"
    UNREAD = "unread", "Unread"
    DISPUTED = "disputed", "Awaiting adjudication"
    OTHER_FINDING = "other_finding", "Other finding"
    UNREADABLE = "unreadable", "Unreadable"
    NO_CLASS = "no_class", "Labelled only as pneumonia or not"
    NO_REFERENCE = "no_reference", "No reference for this finding"
    EXCLUDED = "excluded", "Excluded, with a reason"
    NOT_BLIND = "not_blind", "Not read blind"
    NO_PCR = "no_pcr", "No PCR result"
    TRAINED_ON = "trained_on", "Patient used in training"
    NOT_SCORED = "not_scored", "Not scored by this version"
    CONFLICT = "conflict", "Under two patient ids"
    HELD = "held", "Held"
    REFUSED = "refused", "Refused"
    FAILED = "failed", "Failed"
    WAITING = "waiting", "Waiting for the model"


# The standings of a case for which the model gave no result.
WITHOUT_RESULT = (Standing.HELD.value, Standing.FAILED.value, Standing.NOT_SCORED.value)


class Source(TextChoices):
    """What a cohort is measured against."""

    CONFIRMED = "confirmed"
    BLIND = "blind"
    IMPORT = "import"
    PCR = "pcr"


@dataclass(frozen=True)
class Cohort:
    selected: CaseQuerySet
    """To be measured against PCR, these need `is_open`."""
    version: ModelVersion | None = None
    """Without one, each case counts with the result that it shows."""
    target: str = CLASSES
    source: str = Source.CONFIRMED
    validation: Validation | None = None
    """Its locked references and its exclusions take the place of `source`."""

    @property
    def by_pcr(self) -> bool:
        return self.source == Source.PCR

    @property
    def blind_only(self) -> bool:
        return self.source == Source.BLIND

    @property
    def labels(self) -> tuple[str, ...]:
        return LABELS if self.target == CLASSES else sides_of(self.target)

    @property
    def finding(self) -> str:
        """Return the finding that sensitivity and specificity refer to."""
        return COVID19 if self.target == CLASSES else self.target

    @property
    def positive(self) -> str:
        return self.labels[-1]

    @property
    def follows_from_label(self) -> bool:
        return self.finding in POSITIVE_CLASSES

    @property
    def results(self) -> Results:
        is_imported = self.version and self.version.is_imported
        until = self.validation.imports_until if self.validation and is_imported else None
        return results_of(self.version, self.finding, until)

    def summary(self, column: str) -> Any:
        """Return a column of the summary of reads for this target, such as `confirmed_label`."""
        if self.target == CLASSES:
            return F(column)
        return self._label_or_finding(column, f"summary__{column}")

    def _label_or_finding(self, label: str, finding: str) -> Any:
        of_finding = Coalesce(finding, NOTHING)
        if not self.follows_from_label:
            return of_finding
        return Choice(When(Q((f"{label}__gt", "")), then=F(label)), default=of_finding)

    def _answer(self) -> Any:
        """Return what the source said, in its own words, or an empty string if it said nothing."""
        if self.validation:
            locked = KeyTextTransform(self.target, "member__reference")
            return Coalesce(locked, NOTHING, output_field=CharField())
        if self.source == Source.PCR:
            return Choice(When(is_open=True, then="pcr"), default=NOTHING)
        if self.source == Source.IMPORT:
            return self._label_or_finding("imported_label__label", "imported_finding__label")
        if self.source == Source.BLIND:
            return Choice(When(confirmed="", then=NOTHING), default=self.summary("blind_label"))
        return F("confirmed")

    def _side(self, answer: str) -> Any:
        """Return an answer as one of `labels`. An answer that is none of them stays as it is."""
        if self.target == CLASSES:
            return F(answer)
        meanings = meanings_for(self.target)
        sides = (
            When(Q((f"{answer}__in", [each for each in meanings if meanings[each] == at])), then=Value(label))
            for at, label in enumerate(self.labels)
        )
        return Choice(*sides, default=F(answer))

    @property
    def with_results(self) -> AnnotatedCases:
        """Return the selected cases, joined so that the expressions in `results` can be used."""
        return self.results.join(self.selected)

    @property
    def cases(self) -> AnnotatedCases:
        """Return the cases with `answer`, `reference`, `called` and `standing`.

        For a counted case, `reference` and `called` are among `labels`.
        """
        imported = Q(references__source=Reference.Source.IMPORT, references__superseded_at=None)
        # Django leaves out the joins that a query does not use.
        joins = {
            "summary": ("findings", Q(findings__finding=self.target)),
            "member": ("memberships", Q(memberships__validation=self.validation and self.validation.pk)),
            "imported_label": ("references", imported & Q(references__finding=None)),
            "imported_finding": ("references", imported & Q(references__finding=self.target)),
        }
        related = {name: FilteredRelation(path, condition=test) for name, (path, test) in joins.items()}
        return (
            self.with_results.alias(**related)
            .alias(confirmed=self.summary("confirmed_label"), predicted=self.results.label)
            .annotate(answer=self._answer())
            .annotate(reference=self._side("answer"), called=self._side("predicted"))
            .annotate(standing=_first_that_fits(*self._obstacles()))
        )

    def _obstacles(self) -> list[tuple[Q, Any]]:
        """Return the reasons for leaving a case out, in the order in which they are tried."""
        # An imported score does not depend on what the built-in model made of the image.
        is_imported = self.version and self.version.is_imported
        unscored = Q(status=Status.REFUSED) if is_imported else ~Q(status=Status.SCORED)
        trained = TrainedPatient.objects.filter(
            version=OuterRef(self.results.path("version")), patient_key=OuterRef("patient_key")
        )
        of_case = [
            *([] if is_imported else [(Q(status__in=WAITING), Standing.WAITING)]),
            # A validation's cohort was drawn without conflicts, and a later one does not change it.
            *([] if self.validation else [(Q(conflicts_with__isnull=False), Standing.CONFLICT)]),
            (unscored, F("status")),
        ]
        of_result = [
            (Q((self.results.path("id__isnull"), True)), Standing.NOT_SCORED),
            (Q(Exists(trained)), Standing.TRAINED_ON),
        ]
        if self.validation:
            return [*self._missing_references(), *of_case, *of_result]
        outside_classes = [
            (Q(answer=OTHER_FINDING), Standing.OTHER_FINDING),
            (Q(answer=""), Standing.NO_CLASS),
        ]
        return [
            *of_case,
            *self._missing_references(),
            *of_result,
            *outside_classes * (self.target == CLASSES),
        ]

    def _missing_references(self) -> list[tuple[Q, Any]]:
        unreadable = (Q(answer=UNREADABLE), Standing.UNREADABLE)
        if self.validation:
            by_readers = self.validation.reference == Validation.Standard.READERS
            return [
                (Q(member__exclusion__gt=""), Standing.EXCLUDED),
                *[(Q(member__disputed=True), Standing.DISPUTED)] * by_readers,
                (Q(answer=""), Standing.NO_REFERENCE),
                unreadable,
            ]
        unconfirmed = Q(confirmed="")
        if self.by_pcr:
            unconfirmed = Q(is_open=False)
        elif self.target == CLASSES and not self.blind_only:
            unconfirmed = Q(confirmed_since=None)
        lacking = {Source.PCR: Standing.NO_PCR, Source.BLIND: Standing.NOT_BLIND}.get(Source(self.source))
        return [
            (Q(disputed=True) & unconfirmed, Standing.DISPUTED),
            (unconfirmed, Standing.UNREAD if self.follows_from_label else Standing.NO_REFERENCE),
            *([(Q(answer=""), lacking)] if lacking else []),
            unreadable,
        ]

    @property
    def reference_standing(self) -> Choice:
        """Return an expression on `cases` for their standing if every model had scored them."""
        return _first_that_fits(*self._missing_references())

    @property
    def counted(self) -> AnnotatedCases:
        return self.cases.filter(standing=Standing.COUNTED)

    def films(self, *columns: str, **expressions: Any) -> Films:
        """Return the counted cases with these further columns, in one query."""
        table = columns_of(self.counted.annotate(**expressions), *Films.COLUMNS, *columns, *expressions)
        return Films.of(self.labels, table)

    @property
    def is_shown(self) -> Q:
        """Match the `cases` whose result and reference for this target their user may see.

        A confirmed finding is open to everyone, like a confirmed label, even if the rest of its case is not.
        """
        return Q(is_open=True) | (Q() if self.follows_from_label else Q(confirmed__gt=""))

    def present(self, cases: Sequence[Case]) -> None:
        """Give these cases, after `blinding.disclose`, the result and reference that they count with here."""
        shown = [case for case in cases if case.disclosed]
        for case in shown:
            case.counted_blind = self.blind_only and self.follows_from_label and bool(case.blind_label)
            case.counted_pcr = self.by_pcr and bool(case.pcr)
        if not self.follows_from_label:
            listed = Cohort(
                Case.objects.filter(pk__in=[case.pk for case in cases]), None, self.target, self.source
            )
            answers = dict(listed.cases.exclude(answer="").values_list("pk", "answer"))
            for case in cases:
                case.counted_answer = answers.get(case.pk, "")
            shown = [case for case in cases if case.disclosed or case.counted_answer]
        if self.version or not self.follows_from_label:
            results = self.results.of_cases(shown)
            for case in shown:
                case.counted_result = results.get(case.pk)


def _first_that_fits(*obstacles: tuple[Q, Any]) -> Choice:
    branches = (
        When(test, then=Value(then.value) if isinstance(then, Standing) else then) for test, then in obstacles
    )
    return Choice(*branches, default=Value(Standing.COUNTED.value))


def default_target(version: ModelVersion | None) -> str:
    """Return what a version is measured on when nothing else is asked for."""
    return CLASSES if version is None or version.gives_classes else version.target


def describe(filters: Sequence[tuple[str, str]]) -> str:
    return f"Filters: {'; '.join(f'{name}: {value}' for name, value in filters) or 'none'}"
