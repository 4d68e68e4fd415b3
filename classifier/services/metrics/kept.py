"""A large site's unfiltered headline. It reads every case, so it is counted ahead and says when."""

from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from django.utils import timezone

from classifier.labels import CLASSES, POSITIVE_CLASSES
from classifier.models import Case, KeptHeadline
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort
from classifier.services.metrics.headline import Headline, headline

TARGETS = (CLASSES, *POSITIVE_CLASSES)
LARGE_SITE = 50_000
SHORTEST_PAUSE = timedelta(minutes=1)
# So that counting three targets takes a thirtieth of one core at most.
PAUSE_TO_WORK = 90


def recall(target: str) -> tuple[Headline, datetime] | None:
    """None on a small site, and once the sweep has missed its turn twice."""
    kept = KeptHeadline.objects.filter(target=target).first()
    if kept and _age_in_pauses(kept) < 3:
        with suppress(msgspec.ValidationError):  # An earlier release counted it.
            return msgspec.json.decode(kept.headline, type=Headline), kept.counted_at
    return None


def _age_in_pauses(kept: KeptHeadline) -> float:
    return abs(timezone.now() - kept.counted_at) / max(SHORTEST_PAUSE, PAUSE_TO_WORK * kept.took)


def refresh() -> None:
    fresh = {kept.target for kept in KeptHeadline.objects.defer("headline") if _age_in_pauses(kept) < 1}
    due = [target for target in TARGETS if target not in fresh]
    if not (due and Case.objects.values("pk")[LARGE_SITE:].exists()):
        return
    cases = blinding.cases_for_any_reader().filter(is_sample=False)
    for target in due:
        started = timezone.now()
        text = msgspec.json.encode(
            headline(Cohort(cases, target=target)), enc_hook=lambda n: n.item()
        ).decode()
        counted = {"counted_at": started, "took": timezone.now() - started, "headline": text}
        KeptHeadline.objects.update_or_create(target=target, defaults=counted)
