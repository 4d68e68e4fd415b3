"""Information about vendors' products for the admin pages. It never includes a single case's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, QuerySet

from classifier.models import Case, ReportedImage, User, VendorConcept, VendorProduct, VendorReport
from classifier.services import blinding
from classifier.services.radiology.removal import UNMATCHED_KEPT
from classifier.services.vendors import matching


@dataclass(frozen=True)
class Unlinked:
    image: ReportedImage
    cases: list[Case]

    @property
    def discarded_at(self) -> datetime | None:
        since = self.image.report.unmatched_since
        return since + UNMATCHED_KEPT if since else None


def all_products() -> QuerySet[VendorProduct]:
    return VendorProduct.objects.select_related("version").prefetch_related("concepts__finding")


def to_do(product: VendorProduct) -> str:
    """Return what the product's mapping still needs from an admin, if anything."""
    if any(each.needs_scale for each in product.concepts.all()):
        return "Needs a threshold"
    if not product.mapped_at:
        return "Not checked yet"
    return "Has new concepts" if any(each.needs_finding for each in product.concepts.all()) else ""


def unmatched_counts() -> dict[int, int]:
    """Return how many of each product's reports are linked to no image."""
    unmatched = VendorReport.objects.filter(unmatched_since__isnull=False)
    return dict(unmatched.values_list("product").annotate(Count("pk")))


def range_seen(user: User, concept: VendorConcept) -> tuple[float | None, float | None] | None:
    """Return the lowest and highest scores received for a concept.

    Return None if there are so few scores that the range could reveal one image's result to a blind reader.
    """
    is_pooled = concept.numbers_seen >= blinding.smallest_group(user)
    return (concept.lowest_seen, concept.highest_seen) if is_pooled else None


def unlinked() -> QuerySet[ReportedImage]:
    """Return the reported images that have a candidate case, but could not be linked to it safely."""
    images = ReportedImage.objects.filter(state__in=ReportedImage.PROBLEMS)
    return images.select_related("report", "product__version").order_by("-pk")


def with_their_cases(user: User, images: Sequence[ReportedImage]) -> list[Unlinked]:
    matches = matching.find(images)
    cases = blinding.visible_cases(user).in_bulk([key for match in matches for key in match.cases])
    return [
        Unlinked(image, [cases[key] for key in sorted(match.cases) if key in cases])
        for image, match in zip(images, matches, strict=True)
    ]
