"""Saves an admin's mapping of a product's concepts to findings, and applies it to stored reports."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import Action, Finding, ModelVersion, Score, User, VendorConcept, VendorProduct
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.vendors import products, scores

CASES_AT_ONCE = 100
# The pause between chunks, which lets other processes take the case lock.
PAUSE_SECONDS = 0.05
LARGEST_NUMBER = 1e9
STALE = "Nothing was saved, because someone else has changed this mapping."


class Choice(NamedTuple):
    """How one concept is mapped. The numbers are on the product's own scale."""

    finding: str | None = None
    lowest: float | None = None
    highest: float | None = None
    threshold: float | None = None

    @property
    def fault(self) -> str:
        if self.lowest is None or self.highest is None or self.threshold is None:
            is_empty = self[1:] == (None, None, None)
            return "" if is_empty else "Give the lowest score, the highest score and the threshold together."
        if not -LARGEST_NUMBER <= self.lowest < self.highest <= LARGEST_NUMBER:
            return "The lowest score must be below the highest, and both must be within a billion of zero."
        return "" if self.lowest <= self.threshold <= self.highest else "The threshold must be in the range."


def choice_of(concept: VendorConcept) -> Choice:
    return Choice(concept.finding_id, concept.lowest, concept.highest, concept.threshold)


@case_lock()
def save(
    user: User,
    product: VendorProduct,
    choices: Mapping[str, Choice],
    suspected_is_positive: bool,
    unmentioned_is_absent: bool,
) -> None:
    """Save the mapping of the concepts in `choices`, and start applying it to stored reports.

    Raise `Refusal` if the mapping is invalid or has been changed by someone else.
    """
    shown, product = product.mapped_at, VendorProduct.objects.select_related("version").get(pk=product.pk)
    if product.mapped_at != shown:
        raise Refusal(STALE)
    concepts, standard = {each.key: each for each in product.concepts.all()}, products.standard_findings()
    before = _scales(concepts.values())
    if choices.keys() - concepts.keys():
        raise Refusal("Only a concept that this product has sent can be mapped.")
    for key, choice in choices.items():
        concept = concepts[key]
        if choice.fault:
            raise Refusal(f"{concept.name}: {choice.fault}")
        concept.finding_id, concept.lowest, concept.highest, concept.threshold = choice
        concept.is_chosen = choice.finding != standard.get(key)
        concept.save()
    _check(product, before, _scales(concepts.values()))
    _check_rules(product, suspected_is_positive, unmentioned_is_absent)
    products.set_findings(product, concepts.values())
    product.concepts.update(is_new=False)
    product.suspected_is_positive = suspected_is_positive
    product.unmentioned_is_absent = unmentioned_is_absent
    product.mapped_at = timezone.now()
    product.save()
    audit.record(user, Action.CHANGED_MODEL, detail=_in_words(product, concepts), version=product.version)
    start_applying(product)


Scales = dict[str, set[tuple[float | None, ...]]]


def _scales(concepts: Iterable[VendorConcept]) -> Scales:
    """Return each mapped finding's scales, as tuples of (threshold from 0 to 1, lowest, highest)."""
    found: Scales = {}
    for each in concepts:
        if each.finding_id:
            scale = (each.share_of(each.threshold), each.lowest, each.highest)
            found.setdefault(each.finding_id, set()).update([] if each.threshold is None else [scale])
    return found


def _check(product: VendorProduct, before: Scales, after: Scales) -> None:
    for code in before.keys() | after.keys():
        if len({scale[0] for scale in after.get(code, ())}) > 1:
            raise Refusal(
                f"The concepts that map to {Finding.objects.get(code=code)} must have their thresholds at "
                "the same point of their ranges, because a finding has one threshold."
            )
        if before.get(code) != after.get(code) and _locked_scores(product).filter(finding=code).exists():
            raise Refusal(
                f"A validation has locked this version's results for {Finding.objects.get(code=code)}, so "
                "that finding must stay mapped, with the same range and threshold."
            )


def _check_rules(product: VendorProduct, suspected_is_positive: bool, unmentioned_is_absent: bool) -> None:
    """Refuse a change of rule that would affect scores locked by a validation.

    Locked scores cannot change, so the figures would mix the old rule and the new one.
    """
    is_changed = {
        Score.Answer.SUSPECTED: suspected_is_positive != product.suspected_is_positive,
        Score.Answer.UNMENTIONED: unmentioned_is_absent != product.unmentioned_is_absent,
    }
    for answer in filter(is_changed.get, is_changed):
        if _locked_scores(product).filter(answer=answer, value=None).exists():
            raise Refusal(
                f"A validation has locked results of this version that are “{answer.label.lower()}”, so the "
                "way in which they count cannot change."
            )


def _locked_scores(product: VendorProduct) -> QuerySet[Score]:
    members = {"case__memberships__validation__versions": product.pk}
    return Score.objects.filter(scores.is_locked(), version=product.pk, **members)


def _in_words(product: VendorProduct, concepts: dict[str, VendorConcept]) -> str:
    parts = [
        f"{each.name} to {each.finding_id}"
        + (
            ""
            if each.threshold is None
            else f" from {each.threshold:g} in {each.lowest:g} to {each.highest:g}"
        )
        for each in concepts.values()
        if each.finding_id
    ]
    return (
        f"Mapped {'; '.join(parts) or 'nothing'}. "
        f"Suspected is {'positive' if product.suspected_is_positive else 'negative'}, "
        f"and unmentioned is {'absent' if product.unmentioned_is_absent else 'not counted'}"
    )


def start_applying(product: VendorProduct) -> None:
    """Recalculate the scores of the product's first chunk of cases, leaving the rest to `go_on`.

    The caller must hold the case lock.
    """
    VendorProduct.objects.filter(pk=product.pk).update(applied_up_to=0)
    _apply_to_next(product.pk)


@case_lock()
def _apply_to_next(key: int) -> None:
    for product in (row := VendorProduct.objects.filter(pk=key)).exclude(applied_up_to=None):
        later = product.images.filter(case__gt=product.applied_up_to).order_by("case_id")
        cases = list(later.values_list("case_id", flat=True).distinct()[:CASES_AT_ONCE])
        scores.derive(cases, only=key)
        row.update(applied_up_to=cases[-1] if len(cases) == CASES_AT_ONCE else None)


def go_on(seconds: float) -> None:
    """Apply changed mappings for about this long. The progress is stored, so a restart loses nothing."""
    end, pending = time.monotonic() + seconds, VendorProduct.objects.exclude(applied_up_to=None)
    while time.monotonic() < end and (key := pending.values_list("pk", flat=True).first()):
        time.sleep(PAUSE_SECONDS)
        _apply_to_next(key)


def check_applied(versions: Iterable[ModelVersion]) -> None:
    """Raise `Refusal` while some of these versions' scores still follow an earlier mapping."""
    if product := VendorProduct.objects.filter(version__in=versions).exclude(applied_up_to=None).first():
        raise Refusal(f"A new mapping of {product} is still being applied. Try again in a few minutes.")


def follow_findings() -> None:
    """Map any unmapped concepts whose standard code an admin has since assigned to a finding."""
    unmapped = VendorConcept.objects.filter(finding=None, is_chosen=False, threshold=None)
    standard = products.standard_findings() if unmapped.exists() else {}
    for key in set(unmapped.filter(key__in=standard).values_list("product", flat=True)):
        with case_lock():
            product = VendorProduct.objects.get(pk=key)
            for concept in unmapped.filter(product=product, key__in=standard):
                concept.finding_id = standard[concept.key]
                concept.save()
            products.set_findings(product, product.concepts.all())
            start_applying(product)
