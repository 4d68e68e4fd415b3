"""Registers each software version of a product as a model version, with the concepts that it sends."""

import hashlib
import json
from collections.abc import Iterable, Sequence

from django.utils import timezone
from django.utils.text import slugify

from classifier.identifiers import fold, words
from classifier.model_kinds import Vendor
from classifier.models import Action, Finding, ModelVersion, VendorConcept, VendorProduct
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.vendor_results import LONGEST_NAME, RADLEX, SNOMED, Product, Statement, standard_key

MOST_PRODUCTS, MOST_CONCEPTS = 500, 240
TOO_MANY_PRODUCTS = (
    f"This site already has results from {MOST_PRODUCTS} software versions, which is the limit."
)
TOO_MANY_CONCEPTS = f"This product has sent more than {MOST_CONCEPTS} different concepts, which is the limit."
# Further standard codes for the built-in findings, besides each finding's own SNOMED and RadLex codes.
SYNONYMS = {
    "opacity": ("SCT:1217294009", "DCM:112033"),
    "nodule": ("SCT:786838002", "SCT:427359005", "RADLEX:RID3875"),
    "tuberculosis": ("SCT:56717001",),
}
_LONGEST_VERSION_SHOWN = 20


def key_of_finding(code: str) -> str:
    """Return the concept key used when a sender identifies a finding by its CXRweb code."""
    return f"CXRweb:{code}"


def standard_findings() -> dict[str, str]:
    """Return a dictionary from the key of each known standard code to the code of its finding."""
    findings = list(Finding.objects.reverse())
    known = {key: each.code for each in findings for key in SYNONYMS.get(each.code, ())}
    for each in findings:
        keys = (standard_key(SNOMED, each.snomed_code), standard_key(RADLEX, each.radlex_code.upper()))
        known |= dict.fromkeys(filter(None, (*keys, key_of_finding(each.code))), each.code)
    return known


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps([Vendor.code, *parts]).encode()).hexdigest()


def checksum_of(product: Product) -> str:
    return _digest(_family_of(product), fold(product.software_version))


def _family_of(product: Product) -> str:
    return _digest(*("".join(words(each)) for each in (product.manufacturer, product.name)))


def register(named: Product) -> VendorProduct:
    """Return the stored product, creating it if this software version is new.

    The caller must hold the case lock.
    """
    checksum = checksum_of(named)
    if known := VendorProduct.objects.filter(version__checksum=checksum).select_related("version").first():
        return known
    if VendorProduct.objects.count() >= MOST_PRODUCTS:
        raise Refusal(TOO_MANY_PRODUCTS)
    maker = "" if fold(named.name).startswith(fold(named.manufacturer)) else named.manufacturer
    title = f"{f'{maker} {named.name}'[:80]} {named.software_version[:_LONGEST_VERSION_SHOWN]}".strip()
    name = slugify(title.replace(".", "-"))[:100].strip("-_") or Vendor.code
    if ModelVersion.objects.filter(name=name).exists():
        name, title = f"{name}-{checksum[:8]}", f"{title} ({checksum[:8]})"
    version = ModelVersion.objects.create(
        name=name,
        title=" ".join(title.split()),
        checksum=checksum,
        kind_code=Vendor.code,
        origin=ModelVersion.Origin.RECEIVED,
        manifest={},
        file_names=[],
    )
    audit.record(None, Action.CHANGED_MODEL, detail=version.get_origin_display(), version=version)
    product = VendorProduct(version=version, family=_family_of(named), **named._asdict())
    earlier = predecessor_of(product)
    product.save(force_insert=True)
    if earlier:
        _inherit(product, earlier)
    return product


def predecessor_of(product: VendorProduct) -> VendorProduct | None:
    """Return the other software version of this product that an admin mapped most recently."""
    others = VendorProduct.objects.filter(family=product.family).exclude(pk=product.pk)
    return others.exclude(mapped_at=None).order_by("mapped_at").last()


def _inherit(product: VendorProduct, earlier: VendorProduct) -> None:
    """Copy a mapping without its scales, because a new software version may score on another scale."""
    product.suspected_is_positive = earlier.suspected_is_positive
    product.unmentioned_is_absent = earlier.unmentioned_is_absent
    product.save()
    VendorConcept.objects.bulk_create(
        VendorConcept(product=product, **values)
        for values in earlier.concepts.values("key", "name", "finding_id", "is_chosen", "is_new")
    )
    set_findings(product, product.concepts.all())


def note_report(product: VendorProduct, statements: Sequence[Statement]) -> bool:
    """Count a new report and store its concepts. Return whether the mapping has gained a finding."""
    concepts = {each.key: each for each in product.concepts.all()}
    new = {each.concept.key: each.concept.name for each in statements if each.concept.key not in concepts}
    if len(concepts) + len(new) > MOST_CONCEPTS:
        raise Refusal(TOO_MANY_CONCEPTS)
    standard = standard_findings() if new else {}
    for key, name in new.items():
        concepts[key] = product.concepts.create(key=key, name=name, finding_id=standard.get(key))
    with_numbers = set()
    for statement in statements:
        if (number := statement.number) is not None:
            with_numbers.add(concept := concepts[statement.concept.key])
            seen = [each for each in (concept.lowest_seen, concept.highest_seen, number) if each is not None]
            concept.lowest_seen, concept.highest_seen = min(seen), max(seen)
            concept.stated_scale = concept.stated_scale or statement.note[:LONGEST_NAME]
    for concept in with_numbers:
        concept.numbers_seen += 1
        concept.save()
    product.received, product.last_received_at = product.received + 1, timezone.now()
    product.save(update_fields=["received", "last_received_at"])
    return bool(new) and set_findings(product, concepts.values())


def thresholds_of(concepts: Iterable[VendorConcept]) -> dict[str, float | None]:
    """Return a version's `thresholds`. Concepts that map to one finding must agree on its threshold."""
    thresholds: dict[str, float | None] = {}
    for each in concepts:
        if each.finding_id and thresholds.get(each.finding_id) is None:
            thresholds[each.finding_id] = each.share_of(each.threshold)
    return thresholds


def set_findings(product: VendorProduct, concepts: Iterable[VendorConcept]) -> bool:
    """Set the version's findings and thresholds from these concepts, and return whether they changed."""
    if (thresholds := thresholds_of(concepts)) == product.version.thresholds:
        return False
    product.version.thresholds = thresholds
    product.version.save(update_fields=["thresholds"])
    return True
