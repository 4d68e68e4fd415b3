"""Decides which cases are counted, and which reference each one is measured against.

The dashboard, case lists, exports and validations all use this module, so that their numbers agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Case as Choice
from django.db.models import CharField, Exists, F, FilteredRelation, OuterRef, Q, TextChoices, Value, When
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Coalesce
from django.db.models.lookups import GreaterThan

from classifier.labels import (
    CLASSES,
    COVID19,
    IMPLIED_BY,
    LABELS,
    OTHER_FINDING,
    PNEUMONIA,
    POSITIVE_CLASSES,
    UNCERTAIN,
    UNREADABLE,
    meanings_for,
    sides_of,
)
from classifier.models import (
    AnnotatedCases,
    Case,
    CaseQuerySet,
    CaseReport,
    ModelVersion,
    Presence,
    Reference,
    Status,
    TrainedPatient,
    Validation,
)
from classifier.models.cases import WAITING
from classifier.services import blinding
from classifier.services.metrics.columns import CountedCases, columns_of
from classifier.services.metrics.results import Results, results_of

NOTHING = Value("")
NO_NUMBERS = (
    "This model reports only whether the finding is present, without a numeric score. "
    "It therefore has a sensitivity and a specificity, but no ROC curve and no threshold."
)


class Standing(TextChoices):
    """Whether a case is counted in the figures and, if it is not, the reason.

    Every case has exactly one standing, so every excluded case is accounted for.
    """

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
    NO_REPORT = "no_report", "No radiology report"
    HIDDEN = "hidden", "Report hidden because you read blind"
    UNCERTAIN = "uncertain", "Uncertain in the report"
    TRAINED_ON = "trained_on", "Patient used in training"
    NOT_SCORED = "not_scored", "Not scored by this version"
    MODEL_FAILED = "model_failed", "This version failed on it"
    UNMENTIONED = "unmentioned", "Not mentioned by this version"
    CONFLICT = "conflict", "Under two patient ids"
    HELD = "held", "Held"
    REFUSED = "refused", "Refused"
    FAILED = "failed", "Failed"
    WAITING = "waiting", "Waiting for the model"


# The standings of a case for which the model gave no result.
WITHOUT_CALL = (Standing.NOT_SCORED.value, Standing.MODEL_FAILED.value, Standing.UNMENTIONED.value)
WITHOUT_RESULT = (Standing.HELD.value, Standing.FAILED.value, *WITHOUT_CALL)


class Source(TextChoices):
    """What a cohort is measured against."""

    CONFIRMED = "confirmed"
    BLIND = "blind"
    IMPORT = "import"
    PCR = "pcr"
    REPORT = "report"


@dataclass(frozen=True)
class Cohort:
    """A selection of cases, with the model, the target and the reference to measure them by."""

    selected: CaseQuerySet
    """The cases. They must be annotated with `is_open` if the reference is PCR."""
    version: ModelVersion | None = None
    """The model to measure. If it is None, each case is counted with the result shown to clinicians."""
    target: str = CLASSES
    source: str = Source.CONFIRMED
    validation: Validation | None = None
    """If this is set, the validation's locked references and exclusions are used instead of `source`."""
    open_only: bool = False
    """Whether to count a radiology report only if the user may see its case's result. Requires `is_open`."""

    @property
    def by_pcr(self) -> bool:
        return self.source == Source.PCR

    @property
    def by_report(self) -> bool:
        return self.source == Source.REPORT

    @property
    def by_labels(self) -> bool:
        """Return whether the reference is what reviewers confirmed or imported."""
        return not (self.by_pcr or self.by_report)

    @property
    def blind_only(self) -> bool:
        return self.source == Source.BLIND

    @property
    def smallest_group(self) -> int:
        """Return the fewest cases that a subgroup or period must have for its figures to be shown.

        Figures against radiology reports can include results that blinding hides from the user, and a small
        group's figures would reveal them.
        """
        return blinding.SMALLEST_BLIND_GROUP if self.by_report and not self.open_only else 0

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
        """Return whether a three-class label says if the finding is present: pneumonia and COVID-19."""
        return self.finding in POSITIVE_CLASSES

    @property
    def is_scored_here(self) -> bool:
        """Return whether CXRweb runs the model itself, and so scores only images that pass its checks."""
        return self.version is None or self.version.kind.scores_images

    @property
    def has_numbers(self) -> bool:
        return self.version is None or self.version.gives_numbers(self.finding)

    @property
    def results(self) -> Results:
        until = self.validation.imports_until if self.validation and not self.is_scored_here else None
        return results_of(self.version, self.finding, until)

    def summary(self, column: str) -> Any:
        """Return an expression for a column that sums up the reads of this finding, such as `blind_label`."""
        return F(column) if self.follows_from_label else Coalesce(f"summary_{self.target}__{column}", NOTHING)

    def _label_or_finding(self, label: str, of_finding: str) -> Any:
        """Return an expression for a source's answer about the target.

        `label` is the lookup path of the three-class label. `of_finding` is the path of the answer about one
        finding, with `{}` in place of the finding's code.
        """
        if self.target == CLASSES:
            return F(label)
        own = of_finding.format(self.target)
        if not self.follows_from_label:
            return Coalesce(own, NOTHING)
        other, settles = IMPLIED_BY[self.target]
        return Choice(
            When(Q((f"{label}__gt", "")), then=F(label)),
            When(Q((f"{own}__gt", "")), then=F(own)),
            When(Q((of_finding.format(other), settles)), then=Value(settles)),
            default=NOTHING,
        )

    def _answer(self) -> Any:
        """Return an expression for the reference's answer as stored, or an empty string if it has none."""
        if self.validation:
            return _entry("member__reference", self.target)
        if self.source == Source.PCR:
            return Choice(When(is_open=True, then="pcr"), default=NOTHING)
        if self.by_report:
            label = _entry("reported__labels", self.target)
            return Choice(When(is_open=True, then=label), default=NOTHING) if self.open_only else label
        if self.source == Source.IMPORT:
            return self._label_or_finding("imported__label", "imported_{}__label")
        if self.source == Source.BLIND:
            return Choice(When(confirmed="", then=NOTHING), default=self.summary("blind_label"))
        return F("confirmed")

    def _side(self, answer: str) -> Any:
        """Return an expression that maps an answer to one of `labels`. Other answers are left unchanged."""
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
        """Return the cases, annotated with `answer`, `reference`, `called` and `standing`.

        `answer` is the reference as stored, and `reference` is that answer mapped to one of `labels`.
        `called` is the model's result, mapped in the same way. A counted case always has both.
        """
        imported = Q(references__source=Reference.Source.IMPORT, references__superseded_at=None)
        member = Q(memberships__validation=self.validation and self.validation.pk)
        # Django leaves out the joins that a query does not use.
        joins = {
            "member": FilteredRelation("memberships", condition=member),
            "imported": FilteredRelation("references", condition=imported & Q(references__finding=None)),
        }
        for code in POSITIVE_CLASSES if self.follows_from_label else [self.target]:
            joins[f"summary_{code}"] = FilteredRelation("findings", condition=Q(findings__finding=code))
            joins[f"imported_{code}"] = FilteredRelation(
                "references", condition=imported & Q(references__finding=code)
            )
        confirmed = self._label_or_finding("confirmed_label", "summary_{}__confirmed_label")
        return (
            self.with_results.alias(**joins)
            .alias(confirmed=confirmed, predicted=self.results.label)
            .annotate(answer=self._answer())
            .annotate(reference=self._side("answer"), called=self._side("predicted"))
            .annotate(standing=_first_that_fits(*self._obstacles()))
        )

    def _obstacles(self) -> list[tuple[Q, Any]]:
        """Return the reasons for leaving a case out, in the order in which they are tried."""
        no_result = [
            (Q((self.results.path("id__isnull"), True)), Standing.NOT_SCORED),
            *zip(self.results.without_call, (Standing.MODEL_FAILED, Standing.UNMENTIONED), strict=False),
        ]
        if self.validation:
            left_out = _entry("member__left_out", self.version.key if self.version else "none")
            return [*self._missing_references(), (Q(GreaterThan(left_out, "")), left_out), *no_result]
        trained = TrainedPatient.objects.filter(
            version=OuterRef(self.results.path("version")), patient_key=OuterRef("patient_key")
        )
        outside_classes = [
            (Q(answer=OTHER_FINDING), Standing.OTHER_FINDING),
            (Q(answer=""), Standing.NO_CLASS),
        ]
        return [
            *([(Q(status__in=WAITING), Standing.WAITING)] if self.is_scored_here else []),
            (Q(conflicts_with__isnull=False), Standing.CONFLICT),
            (~Q(status=Status.SCORED) if self.is_scored_here else Q(status=Status.REFUSED), F("status")),
            *self._missing_references(),
            *no_result,
            (Q(Exists(trained)), Standing.TRAINED_ON),
            *(outside_classes if self.target == CLASSES else []),
        ]

    def _missing_references(self) -> list[tuple[Q, Any]]:
        unreadable = (Q(answer=UNREADABLE), Standing.UNREADABLE)
        uncertain = (Q(answer=UNCERTAIN), Standing.UNCERTAIN)
        if self.validation:
            disputed = (Q(member__disputed=True, answer=""), Standing.DISPUTED)
            return [
                (Q(member__exclusion__gt=""), Standing.EXCLUDED),
                *([disputed] if self.validation.by_readers else []),
                (Q(answer=""), Standing.NO_REFERENCE),
                unreadable,
                uncertain,
            ]
        if self.by_report:
            return [
                (Q(reported__isnull=True), Standing.NO_REPORT),
                *([(Q(is_open=False), Standing.HIDDEN)] if self.open_only else []),
                (Q(answer=""), Standing.NO_REFERENCE),
                uncertain,
            ]
        unconfirmed = Q(is_open=False) if self.by_pcr else Q(confirmed="")
        if self.target == CLASSES and self.source == Source.CONFIRMED:
            for code in POSITIVE_CLASSES:
                unconfirmed &= Q((f"summary_{code}__confirmed_since__isnull", True))
        lacking = {Source.PCR: Standing.NO_PCR, Source.BLIND: Standing.NOT_BLIND}.get(Source(self.source))
        return [
            (Q(disputed=True) & unconfirmed, Standing.DISPUTED),
            (unconfirmed, Standing.UNREAD if self.follows_from_label else Standing.NO_REFERENCE),
            *([(Q(answer=""), lacking)] if lacking else []),
            unreadable,
        ]

    @property
    def reference_standing(self) -> Choice:
        """Return an expression for the standing that each of `cases` would have if it had a result."""
        return _first_that_fits(*self._missing_references())

    @property
    def counted(self) -> AnnotatedCases:
        return self.cases.filter(standing=Standing.COUNTED)

    @property
    def errors(self) -> AnnotatedCases:
        return self.counted.exclude(reference=F("called"))

    def films(self, *columns: str, other_findings: bool = False, **expressions: Any) -> CountedCases:
        """Read the counted cases in one query, with the given extra columns.

        If `other_findings` is true, cases labelled "Other finding" are included too, with the class index -1.
        """
        cases = self.cases.filter(standing__in=[Standing.COUNTED, *[Standing.OTHER_FINDING] * other_findings])
        return CountedCases.of(
            self.labels,
            columns_of(cases.annotate(**expressions), *CountedCases.COLUMNS, *columns, *expressions),
        )

    @property
    def shows_findings(self) -> bool:
        """Return whether the reference is a confirmed finding. A case can have one but no confirmed label."""
        return self.target != CLASSES and self.by_labels

    @property
    def is_shown(self) -> Q:
        """Return a condition for the `cases` whose result and reference for this target the user may see.

        Blinding never hides a confirmed finding, even if it hides the rest of the case.
        """
        return Q(is_open=True) | (Q(confirmed__gt="") if self.shows_findings else Q())

    def present(self, cases: Sequence[Case]) -> None:
        """Attach to each case the result and the reference that this cohort counts, for display in a list.

        Call `blinding.disclose` on the cases first.
        """
        shown = [case for case in cases if case.disclosed]
        for case in shown:
            case.counted_blind = self.blind_only and self.follows_from_label and bool(case.blind_label)
            case.counted_pcr = self.by_pcr and bool(case.pcr)
        if self.by_report:
            labels = dict(CaseReport.objects.filter(case__in=shown).values_list("case", "labels"))
            for case in shown:
                case.report_label = labels.get(case.pk, {}).get(self.target, "")
        if self.shows_findings:
            listed = Cohort(
                Case.objects.filter(pk__in=[case.pk for case in cases]), None, self.target, self.source
            )
            answers = dict(listed.cases.filter(answer__in=Presence.values).values_list("pk", "answer"))
            for case in cases:
                case.counted_answer = answers.get(case.pk, "")
            shown = [case for case in cases if case.disclosed or case.counted_answer]
        if self.version or not self.follows_from_label:
            results = self.results.of_cases(shown)
            for case in shown:
                case.counted_result = results.get(case.pk)


def _entry(path: str, key: str) -> Any:
    """Return one entry of a JSON column, or an empty string if there is none."""
    return Coalesce(KeyTextTransform(key, path), NOTHING, output_field=CharField())


def _first_that_fits(*obstacles: tuple[Q, Any]) -> Choice:
    branches = (
        When(test, then=Value(then.value) if isinstance(then, Standing) else then) for test, then in obstacles
    )
    return Choice(*branches, default=Value(Standing.COUNTED.value))


def default_target(version: ModelVersion | None) -> str:
    """Return the target on which a version is measured if the user does not choose one."""
    if version is None or version.gives_classes:
        return CLASSES
    return version.target or PNEUMONIA  # A vendor's model has no target until its codes are mapped.


def describe(filters: Sequence[tuple[str, str]]) -> str:
    return f"Filters: {'; '.join(f'{name}: {value}' for name, value in filters) or 'none'}"
