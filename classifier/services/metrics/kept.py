"""Caches a large site's unfiltered figures.

Computing them reads every case, so the periodic sweep does it in the background and stores the result.
"""

from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from django.utils import timezone

from classifier.labels import CLASSES, PNEUMONIA, POSITIVE_CLASSES
from classifier.models import Case, CaseReport, KeptHeadline
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Source
from classifier.services.metrics.headline import Headline, headline

# The sets of figures that are cached. Each key maps to a target and a reference.
KEPT = {
    **{target: (target, Source.CONFIRMED) for target in (CLASSES, *POSITIVE_CLASSES)},
    "pneumonia by report": (PNEUMONIA, Source.REPORT),
}
LARGE_SITE, FEW_REPORTS = 50_000, 1000
SHORTEST_PAUSE = timedelta(minutes=1)
# A set is recomputed after this multiple of the time that it took, which limits the load to 1/30 of a core.
PAUSE_TO_WORK = 30 * len(KEPT)


def is_large_site() -> bool:
    return Case.objects.values("pk")[LARGE_SITE:].exists()


def recall(target: str, source: str = Source.CONFIRMED) -> tuple[Headline, datetime] | None:
    """Return the cached figures and the time at which they were computed.

    Return None if there are none, as on a small site, or if they are three refresh intervals old.
    """
    kept = KeptHeadline.objects.filter(
        target__in=[key for key in KEPT if KEPT[key] == (target, source)]
    ).first()
    if kept and _age_in_pauses(kept) < 3:
        with suppress(msgspec.ValidationError):  # An earlier release stored it in a different format.
            return msgspec.json.decode(kept.headline, type=Headline), kept.counted_at
    return None


def _age_in_pauses(kept: KeptHeadline) -> float:
    return abs(timezone.now() - kept.counted_at) / max(SHORTEST_PAUSE, PAUSE_TO_WORK * kept.took)


def refresh() -> None:
    """Recompute each set of figures that is due, if the site is large."""
    fresh = {kept.target for kept in KeptHeadline.objects.defer("headline") if _age_in_pauses(kept) < 1}
    due = [key for key in KEPT if key not in fresh]
    if not (due and is_large_site()):
        return
    cases = blinding.cases_for_any_reader().filter(is_sample=False)
    for key in due:
        (target, source), started = KEPT[key], timezone.now()
        # Figures from a few reports could reveal one case's result to a reviewer who reads blind.
        if source == Source.REPORT and not CaseReport.objects.values("pk")[FEW_REPORTS:].exists():
            continue
        figures = headline(Cohort(cases, target=target, source=source))
        text = msgspec.json.encode(figures, enc_hook=lambda n: n.item()).decode()
        counted = {"counted_at": started, "took": timezone.now() - started, "headline": text}
        KeptHeadline.objects.update_or_create(target=key, defaults=counted)
