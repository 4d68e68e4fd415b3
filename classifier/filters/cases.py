"""The case list's filters."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import django_filters as filters
from django.db.models import Case as Choice
from django.db.models import F, FloatField, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import IsNull
from django.http import QueryDict

from classifier.filters import leaders
from classifier.filters.cohorts import CohortFilter
from classifier.filters.fields import AnyChoice, FlagFilter
from classifier.filters.leaders import UNRANKED, LeadersFirst
from classifier.labels import CLASSES, LABELS, OTHER_FINDING, POSITIVE_CLASSES, RESULT_NAMES, SIDE_NAMES
from classifier.models import AnnotatedCases, Case, CaseQuerySet, CaseReport, Label, Objection, Status, User
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Source, Standing

BY_RESULT = ("confidence", "triage")
MATRIX_LABELS = [(label, label) for label in (*LABELS, OTHER_FINDING, *SIDE_NAMES)]
ORDERINGS = {
    "newest": ["-pk"],
    "oldest": ["pk"],
    "date": ["-date", "-pk"],
    "patient": ["patient_id", "-date", "-pk"],
    "accession": ["accession", "-pk"],
    "confidence": ["-rank", "-pk"],
    "triage": ["-rank", "pk"],
}


class CaseFilter(CohortFilter):
    """Filters and sorts the case list.

    Filters on a result or a reference match only the cases whose results the user may see.
    """

    status = AnyChoice(choices=Status.choices, method="with_status", label="Status", empty_label="Any")
    label = AnyChoice(
        choices=list(RESULT_NAMES.items()), method="shapes_cohort", label="Result", empty_label="Any"
    )
    uncertain = FlagFilter(method="shapes_cohort", label="Uncertain only")
    confirmed_label = AnyChoice(
        choices=[("none", "Not confirmed"), *Label.choices],
        method="with_label",
        label="Confirmed",
        empty_label="Any",
    )
    standing = AnyChoice(choices=Standing.choices, method="shapes_cohort")
    row = AnyChoice(choices=MATRIX_LABELS, method="shapes_cohort", help_text="A row of the confusion matrix.")
    column = AnyChoice(
        choices=MATRIX_LABELS, method="shapes_cohort", help_text="A column of the confusion matrix."
    )
    errors_only = FlagFilter(
        method="shapes_cohort", help_text="Only the cases on which the model and the reference differ."
    )
    disagreements = FlagFilter(
        method="in_disagreement",
        help_text="The cases on which the model and the radiology report differ about the target, "
        "and those on which a clinician disagrees with the model.",
    )
    actionable = FlagFilter(
        method="needing_action",
        help_text="Leave out refused files and held images, unless the patient's identity must be resolved.",
    )
    order = filters.ChoiceFilter(
        choices=[
            ("newest", "Newest first"),
            ("oldest", "Oldest first"),
            ("date", "Study date, latest first"),
            ("patient", "Patient id"),
            ("accession", "Accession number"),
            ("triage", "Likeliest abnormal first"),
            ("confidence", "Most confident first"),
        ],
        method="shapes_cohort",
        label="Order",
        empty_label=None,
    )

    def with_status(self, cases: CaseQuerySet, _: str, statuses: list[str]) -> CaseQuerySet:
        return cases.with_status(*statuses)

    def with_label(self, cases: CaseQuerySet, _: str, labels: list[str]) -> CaseQuerySet:
        """Filter by the confirmed label, or by the label from blind reads alone if `blind` is chosen."""
        field = "blind_label" if self.chosen["blind"] else "confirmed_label"
        return cases.filter(Q((f"{field}__in", ["" if label == "none" else label for label in labels])))

    def in_disagreement(self, cases: CaseQuerySet, _: str, wanted: bool) -> CaseQuerySet:
        """Keep the cases on which the model disagrees with the radiology report or with a clinician.

        Cases whose results are hidden from a blind reader are included, because knowing that there is a
        disagreement does not reveal either answer.
        """
        own = Case.objects.filter(pk=OuterRef("pk"))
        errors = Cohort(own, self.chosen["version"], self.chosen["target"], Source.REPORT).errors
        # Avoid EXISTS, which PostgreSQL would turn into a join that reads every case, even for one page.
        is_error = IsNull(Subquery(errors.values("pk")[:1]), False)
        # Without any report, that subquery would be run in vain for every case.
        matches = Q(is_error) if CaseReport.objects.exists() else Q(pk__in=[])
        if self.chosen["target"] in POSITIVE_CLASSES and not self.chosen["version"]:
            matches |= Q(pk__in=Objection.objects.values("case"))
        return cases.filter(matches) if wanted else cases

    def needing_action(self, cases: CaseQuerySet, _: str, wanted: bool) -> CaseQuerySet:
        needs_nothing = Q(status=Status.REFUSED) | Q(status=Status.HELD, conflicts_with=None)
        return cases.exclude(needs_nothing) if wanted else cases

    @property
    def picks_disagreements(self) -> bool:
        """Return whether the list is chosen by how the model's result compares with the report."""
        if not self.is_valid():
            return False
        chosen = self.chosen
        by_matrix = chosen["errors_only"] or (chosen["row"] and chosen["column"])
        return bool(chosen["disagreements"] or (chosen["reference"] == "report" and by_matrix))

    def filter_queryset(self, queryset: QuerySet[Case]) -> QuerySet[Case]:
        selected, chosen = super().filter_queryset(queryset), self.chosen
        in_matrix = any(chosen[name] for name in ("row", "column", "errors_only"))
        rows = [Standing.COUNTED, *[Standing.OTHER_FINDING] * (OTHER_FINDING in chosen["row"])]
        standings = rows if in_matrix else chosen["standing"]
        if standings or chosen["samples"]:
            selected = selected.filter(is_sample=chosen["samples"])
        cohort = self.cohort_of(selected)
        results = cohort.results
        needs_reference = standings or chosen["blind"] or cohort.shows_findings
        cases: AnnotatedCases = cohort.cases if needs_reference else cohort.with_results
        if standings:
            cases = cases.filter(standing__in=standings)
        if cohort.version and not standings:
            cases = cases.filter(chosen__isnull=False)
        if chosen["blind"] and not standings:
            cases = cases.exclude(answer="")
        if chosen["label"]:
            cases = cases.alias(said=results.label).filter(cohort.is_shown, said__in=chosen["label"])
        if chosen["uncertain"]:
            cases = cases.alias(is_uncertain=results.uncertain).filter(cohort.is_shown, is_uncertain=True)
        for name, side in (("row", "reference"), ("column", "called")):
            if chosen[name]:
                cases = cases.filter(**{f"{side}__in": chosen[name]})
        if chosen["errors_only"]:
            cases = cases.exclude(reference=F("called"))
        if chosen["order"] in BY_RESULT:
            cases = cases.annotate(rank=self._rank(cohort))
        return cases.order_by(*self.ordering)

    def _rank(self, cohort: Cohort) -> Choice:
        """Return the expression used to sort by result. Results that the user may not see come last."""
        results = cohort.results
        rank = Coalesce(results.urgency, UNRANKED) if self.chosen["order"] == "triage" else results.confidence
        return Choice(When(cohort.is_shown, then=rank), default=UNRANKED, output_field=FloatField())

    @cached_property
    def leading(self) -> Q | None:
        """Return a condition for the top-ranked cases, or None if it would not speed up sorting."""
        if not self.is_valid() or self.chosen["order"] not in BY_RESULT:
            return None
        cohort = self.cohort_of(Case.objects.none())
        return leaders.leading(self.chosen["order"], cohort.version) if cohort.follows_from_label else None

    @cached_property
    def ranked(self) -> Q | None:
        """Return a condition that includes every case that a blind reviewer's triage list can rank.

        Return None for any other list, or if there are too many such cases.
        """
        if not (self.request and self.is_valid() and self.chosen["order"] == "triage"):
            return None
        cohort = self.cohort_of(Case.objects.none())
        is_unconfirmed = self.chosen["confirmed_label"] == ["none"] and not self.chosen["blind"]
        if not is_unconfirmed or cohort.version or cohort.target != CLASSES:
            return None
        keys = blinding.few_unconfirmed_that_may_be_open(self.request.user, leaders.MOST_RANKED)
        return None if keys is None else Q(pk__in=keys)

    def for_paging(self, cases: AnnotatedCases) -> LeadersFirst:
        """Wrap this filter's sorted cases, so that a page of them is read in the quickest way."""
        return LeadersFirst(cases, self.leading, lambda: self.ranked)

    def disclosing(self, user: User) -> AbstractContextManager[None]:
        """Return a context manager that records any exposure caused by the list's filters or order.

        Filtering or sorting by result reveals something about confirmed cases that are not on the page.
        """
        cohort = self.cohort_of(Case.objects.none()) if self.is_valid() else Cohort(Case.objects.none())
        wanted = looks_at_results(self.data) or cohort.shows_findings
        return blinding.disclosing_confirmed(user, *[cohort.target] * wanted)

    def rank_of(self, case: Case) -> float:
        """Return the value by which this case is sorted by result, even if the filters exclude the case."""
        alone: Any = Case.objects.filter(pk=case.pk)
        cohort = self.cohort_of(alone.annotate(is_open=Value(bool(case.is_open))))
        return cohort.cases.values_list(self._rank(cohort), flat=True).first() or 0.0

    @property
    def ordering(self) -> list[str]:
        return ORDERINGS[self.chosen["order"] or "newest"]


def looks_at_results(parameters: QueryDict) -> bool:
    by_result = ("label", "uncertain", "row", "column", "errors_only", "standing")
    in_order = any(order in BY_RESULT for order in parameters.getlist("order"))
    return in_order or any(any(parameters.getlist(name)) for name in by_result)
