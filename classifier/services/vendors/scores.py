"""Calculates a case's scores from vendors' reports and their mappings, regardless of arrival order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet
from more_itertools import map_reduce

from classifier.models import CohortCase, ReportedImage, Score, VendorConcept, VendorProduct
from classifier.vendor_results import Said, Statement

Answer = Score.Answer


class Call(NamedTuple):
    """The fields of a `Score`."""

    value: float | None
    answer: str
    positive: bool | None
    detail: str


# The call for a number whose scale has not been mapped yet. It produces no score, but prevents the finding
# from being counted as unmentioned and therefore absent.
UNSCALED = Call(None, "", None, "")


def is_locked() -> Exists:
    """Return a filter for the scores that a started validation uses. These scores must never change."""
    members = CohortCase.objects.filter(
        case=OuterRef("case"),
        validation__versions=OuterRef("version"),
        validation__imports_until__gte=OuterRef("created_at"),
    )
    return Exists(members)


def _call_of(statement: Statement, concept: VendorConcept, product: VendorProduct) -> Call:
    said, number = statement.said, statement.number
    if said == Said.FAILED:
        return Call(None, Answer.FAILED, None, statement.note)
    if said == Said.UNMENTIONED:
        return _silence_of(product)
    stated = {Said.PRESENT: True, Said.SUSPECTED: product.suspected_is_positive, Said.ABSENT: False}.get(said)
    if number is None:
        return Call(None, said.value, stated, "")
    if concept.lowest is None or concept.highest is None or concept.threshold is None:
        return UNSCALED if stated is None else Call(None, said.value, stated, f"{number:g}")
    if not concept.lowest <= number <= concept.highest:  # Some products use such numbers as error codes.
        reason = f"{number:g} is outside the range from {concept.lowest:g} to {concept.highest:g}."
        return Call(None, Answer.FAILED, None, reason)
    positive = said != Said.ABSENT and number >= concept.threshold
    return Call(concept.share_of(number), said.value, positive, f"{number:g} of {concept.highest:g}")


def _silence_of(product: VendorProduct) -> Call:
    return Call(None, Answer.UNMENTIONED, False if product.unmentioned_is_absent else None, "")


def _strength(call: Call, failure_rank: int) -> tuple[object, ...]:
    """Return a sort key for choosing between calls.

    From strongest to weakest, the order is a positive call, an unscaled number, a negative statement and no
    mention. `failure_rank` sets the position of a failure.
    """
    ranks: dict[str, int] = {Answer.FAILED: failure_rank, Answer.UNMENTIONED: 1}
    rank = 5 if call.positive else 4 if call == UNSCALED else ranks.get(call.answer, 2)
    firmness = (Answer.ABSENT, "", Answer.SUSPECTED, Answer.PRESENT)
    answer = firmness.index(call.answer) if call.answer in firmness else 0
    return rank, -1 if call.value is None else call.value, answer, call.detail


def calls_of(
    product: VendorProduct, concepts: dict[str, VendorConcept], images: Sequence[ReportedImage]
) -> dict[str, Call]:
    """Combine one product's reports on one image into a single call for each mapped finding.

    Within a report, a failure wins unless another concept for that finding is positive. Between reports, an
    explicit statement wins over no mention, and no mention wins over a failure.
    """
    replaced = {uid for each in images for uid in each.report.replaces if uid != each.report.uid}
    findings = {each.finding_id for each in concepts.values() if each.finding_id}
    by_report = defaultdict(list)
    for image in (each for each in images if each.report.uid not in replaced):
        stated = defaultdict(list)
        for statement in image.report.statements:
            if image.position in (statement.images or [image.position]):
                concept = concepts[statement.concept.key]
                stated[concept.finding_id].append(_call_of(statement, concept, product))
        failure = image.report.failure
        otherwise = Call(None, Answer.FAILED, None, failure) if failure else _silence_of(product)
        for finding in findings:
            by_report[finding].append(max(stated[finding], key=lambda c: _strength(c, 3), default=otherwise))
    best = {finding: max(calls, key=lambda c: _strength(c, 0)) for finding, calls in by_report.items()}
    return {finding: call for finding, call in best.items() if call != UNSCALED}


def derive(cases: Collection[int], only: int | None = None) -> None:
    """Update these cases' vendor scores, for every product or just the one whose key is `only`.

    The caller must hold the case lock.
    """
    images = ReportedImage.objects.filter(case__in=cases).select_related("report")
    stored = of_vendors(cases).annotate(locked=is_locked())
    if only:
        images, stored = images.filter(product=only), stored.filter(version=only)
    linked = map_reduce(images, lambda each: (each.case_id, each.product_id))
    products = VendorProduct.objects.prefetch_related("concepts").in_bulk({pk for _, pk in linked})
    concepts = {pk: _by_key(product.concepts.all()) for pk, product in products.items()}
    wanted = {
        (case, pk, finding): call
        for (case, pk), theirs in linked.items()
        for finding, call in calls_of(products[pk], concepts[pk], theirs).items()
    }
    outdated = []
    for score in stored:
        place = score.case_id, score.version_id, score.finding_id
        if score.locked or wanted.get(place) == (score.value, score.answer, score.positive, score.detail):
            wanted.pop(place, None)
        else:
            outdated.append(score.pk)
    Score.objects.filter(pk__in=outdated).delete()
    Score.objects.bulk_create(
        Score(case_id=case, version_id=version, finding_id=finding, **call._asdict())
        for (case, version, finding), call in wanted.items()
    )


def of_vendors(cases: Collection[int]) -> QuerySet[Score]:
    return Score.objects.filter(case__in=cases, version__product__isnull=False)


def make_way(case: int, copy: int) -> None:
    """Delete the case's unlocked scores wherever a duplicate that is about to be merged has a locked one."""
    same = {"version": OuterRef("version"), "finding": OuterRef("finding")}
    of_vendors([case]).filter(
        ~is_locked(), Exists(Score.objects.filter(is_locked(), case=copy, **same))
    ).delete()


def _by_key(concepts: Iterable[VendorConcept]) -> dict[str, VendorConcept]:
    return {each.key: each for each in concepts}
