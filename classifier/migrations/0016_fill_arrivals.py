"""Expresses release 0.2.0's identities as uploads and corrections, and gives each delivery its upload.

No case changes here. Workers then read each original's header again, as backfills.
"""

import hmac
import json
from collections.abc import Callable, Iterator
from typing import Any

from django.db import migrations
from django.db.models import Count, Exists, F, Max, OuterRef, Q, Subquery
from more_itertools import chunked, first, first_true, map_reduce

from classifier.identifiers import fold

AT_ONCE = 2000
RANGE = 500
RESTORED = "Paused because this site was restored from a backup."
TYPED = ("patient_id", "accession", "site")
FROM_HEADER = (
    *("issuer", "birth_key", "study_uid", "series_uid", "sop_uid", "study_date", "study_time"),
    *("age", "sex", "view", "device"),
)
KINDS = ("report", "capture")
# Stands for a header's patient id of which only the keyed hash is left. The hash keeps such ids apart.
LOST_ID = "(not kept: {})"
COPY_DELIVERY = """
    INSERT INTO classifier_delivery
        (upload_id, kind, status, attempts, peer_id, reason, tries, created_at, done_at, sent_at)
    SELECT %s, %s, %s, 0, peer_id, reason, tries, created_at, done_at, done_at
    FROM classifier_delivery WHERE id = %s
"""


def _models(apps: Any, *names: str) -> list[Any]:
    return [apps.get_model("classifier", name) for name in names]


def _pages(rows: Any) -> Iterator[list[Any]]:
    """Yield rows whose first value is their key, with no cursor open while the caller writes."""
    last = 0
    while page := list(rows.filter(pk__gt=last).order_by("pk")[:AT_ONCE]):
        yield page
        last = page[-1][0]


def _hasher(apps: Any) -> Callable[[object], str]:
    salt = first(
        apps.get_model("classifier", "SiteSettings").objects.values_list("pseudonym_salt", flat=True), ""
    )
    return lambda value: hmac.digest(salt.encode(), json.dumps(["value", str(value), ""]).encode(), "sha256")[
        :8
    ].hex()


def uploads(apps: Any, editor: Any) -> None:
    """Give each upload what its case knew of the header, which is kept if the original has been removed."""
    Case, Copy, Upload = _models(apps, "Case", "Copy", "Upload")
    Upload.objects.exclude(peer=None).filter(batch=None).update(route="live")
    Upload.objects.exclude(peer=None).exclude(batch=None).update(route="pull")
    its_case = Case.objects.filter(pk=OuterRef("case"))
    agreeing = Upload.objects.filter(case=OuterRef("case"), patient_id=F("case__patient_id"))
    sources = Upload.objects.filter(
        Q(patient_id=F("case__patient_id")) | ~Exists(agreeing), case__isnull=False
    )
    sources.update(**{fact: Subquery(its_case.values(fact)) for fact in FROM_HEADER})
    its_copy = Copy.objects.filter(sha256=OuterRef("sha256")).exclude(sop_uid="")
    Upload.objects.filter(Exists(its_copy)).update(sop_uid=Subquery(its_copy.values("sop_uid")))

    # Only a keyed hash was kept of an id that was typed over. Another upload may have the id itself.
    hashed = _hasher(apps)
    ids = Upload.objects.exclude(patient_id="").order_by().values_list("patient_id", flat=True).distinct()
    plain = {hashed(each): each for each in ids.iterator()}
    with editor.connection.cursor() as cursor:
        for page in _pages(Case.objects.exclude(patient_id="").values_list("pk", "patient_id")):
            cursor.executemany(
                "UPDATE classifier_case SET folded_patient_id = %s WHERE id = %s",
                [(fold(patient_id), pk) for pk, patient_id in page],
            )
        for page in _pages(
            Upload.objects.values_list("pk", "patient_id", "tagged_id_key", "case__identified")
        ):
            rows = []
            for pk, patient_id, key, is_identified in page:
                in_header = plain.get(key, "")
                if key and not in_header:
                    spellings = (patient_id.upper(), patient_id.lower())
                    in_header = first_true(spellings, "", lambda each: hashed(each) == key)  # noqa: B023
                # Release 0.2.0 ignored the birth date under a typed id, and those patients stay as they are.
                is_typed = bool(is_identified and patient_id and patient_id != in_header)
                rows.append((fold(patient_id), in_header, fold(in_header), is_typed, pk))
            cursor.executemany(
                "UPDATE classifier_upload SET folded_patient_id = %s, header_patient_id = %s, "
                "folded_header_id = %s, same_patient = %s, header_accession = accession WHERE id = %s",
                rows,
            )


def corrections(apps: Any, _: Any) -> None:
    """Record a decision wherever a case's details are not simply those of its uploads."""
    Case, Correction, Upload = _models(apps, "Case", "Correction", "Upload")
    differing = Upload.objects.exclude(case=None).exclude(**{fact: F(f"case__{fact}") for fact in TYPED})
    for keys in chunked(sorted(set(differing.values_list("case", flat=True))), AT_ONCE):
        for case in Case.objects.filter(pk__in=keys).prefetch_related("uploads"):
            theirs = list(case.uploads.all())
            named = [each for each in theirs if each.patient_id]
            ours = [each for each in named if each.folded_patient_id == case.folded_patient_id]
            facts = {}
            if len(ours) < len(named) or first((each.patient_id for each in ours), "") != case.patient_id:
                facts = {fact: getattr(case, fact) for fact in ("patient_id", "issuer", "birth_key")}
            sources = [*(ours or named), *(each for each in theirs if not each.patient_id)]
            for fact in ("accession", "site"):
                if first(filter(None, (getattr(each, fact) for each in sources)), "") != getattr(case, fact):
                    facts[fact] = getattr(case, fact)
            if facts:
                Correction.objects.create(kind="resolved", facts=facts, whole_study=False).uploads.set(theirs)
            fact = "patient_id" if case.patient_id else "accession"
            if value := fold(getattr(case, fact)):
                strangers = [each.pk for each in theirs if fold(getattr(each, fact)) != value]
                Upload.objects.filter(pk__in=strangers).update(shows_case=False)


def merges_and_splits(apps: Any, _: Any) -> None:
    AuditEvent, Case, Correction, Patient, Upload = _models(
        apps, "AuditEvent", "Case", "Correction", "Patient", "Upload"
    )
    merged_by_admin = AuditEvent.objects.filter(action="merged", user__isnull=False).values("case")
    with_several_ids = Patient.objects.annotate(ids=Count("cases__folded_patient_id", distinct=True)).filter(
        ids__gt=1
    )
    merged = {
        *Case.objects.filter(uuid__in=merged_by_admin).values_list("patient", flat=True),
        *Case.objects.filter(copies__uuid__in=merged_by_admin).values_list("patient", flat=True),
        *with_several_ids.values_list("pk", flat=True),
    }
    for key in sorted({*merged, *Patient.objects.filter(kept_apart=True).values_list("pk", flat=True)}):
        decision = Correction.objects.create(kind="merged" if key in merged else "split")
        agreeing = Upload.objects.filter(case=OuterRef("case"), shows_case=True)
        decision.uploads.set(Upload.objects.filter(Q(shows_case=True) | ~Exists(agreeing), case__patient=key))


def _answered_by(delivery: Any, arrivals: list[Any]) -> list[Any]:
    """Return the uploads of its case that an old delivery answers."""
    if delivery.status != "done":
        return [each for each in arrivals if each.route == "live" and each.peer == delivery.peer]
    # It went under the header of the case's own file, or else of its first DICOM copy.
    return sorted(
        arrivals,
        key=lambda each: (
            not each.tagged_id_key,
            each.sha256 != delivery.case__sha256,
            each.peer != delivery.peer,
        ),
    )[:1]


def deliveries(apps: Any, editor: Any) -> None:
    """Keep the log of what was sent. Keep an unsent result only where its node sent that image live.

    An unsent result awaits the worker that reads its header again, since the header may contradict the case.
    """
    Delivery, Upload = _models(apps, "Delivery", "Upload")
    highest = Delivery.objects.aggregate(highest=Max("pk"))["highest"] or 0
    for at in range(0, highest, AT_ONCE):
        in_range = Delivery.objects.filter(pk__gt=at, pk__lte=min(at + AT_ONCE, highest)).order_by("pk")
        rows = in_range.values_list("pk", "peer", "case", "case__sha256", "status", named=True)
        page = [row for row in rows if row.case]
        arrivals = Upload.objects.filter(case__in={row.case for row in page}).order_by("pk")
        of_cases = map_reduce(
            arrivals.values_list("pk", "case", "peer", "route", "sha256", "tagged_id_key", named=True),
            lambda upload: upload.case,
        )
        new = [
            (upload.pk, kind, row.status if row.status in ("done", "failed") else "awaiting", row.pk)
            for row in page
            for upload in _answered_by(row, of_cases.get(row.case, []))
            for kind in KINDS
        ]
        with editor.connection.cursor() as cursor:
            cursor.executemany(COPY_DELIVERY, new)
    editor.execute("DELETE FROM classifier_delivery WHERE case_id IS NOT NULL")
    # Release 0.2.0 wrote a delivery only once the case was scored.
    unscored = Upload.objects.filter(route="live").exclude(case__status__in=["scored", "refused"])
    owed = unscored.exclude(peer__sends="nothing").exclude(case=None).exclude(case__study_uid="")
    for page in _pages(owed.filter(deliveries=None).values_list("pk", "peer")):
        Delivery.objects.bulk_create(
            Delivery(peer_id=peer, upload_id=pk, kind=kind, status="awaiting")
            for pk, peer in page
            for kind in KINDS
        )


def lost_ids(apps: Any, _: Any) -> None:
    """Record that a result went out under another id than its case's, where the original has been removed."""
    Case, Copy, Upload = _models(apps, "Case", "Copy", "Upload")
    in_case, in_copy = (
        Exists(kind.objects.filter(sha256=OuterRef("sha256"), original_removed=True)) for kind in (Case, Copy)
    )
    lost = Upload.objects.filter(in_case | in_copy, header_patient_id="", deliveries__status="done")
    for pk, key in set(lost.exclude(tagged_id_key="").values_list("pk", "tagged_id_key")):
        lost_id = LOST_ID.format(key)
        Upload.objects.filter(pk=pk).update(header_patient_id=lost_id, folded_header_id=fold(lost_id))


def feed(apps: Any, _: Any) -> None:
    """List again in the feed each case that has gone for a clinician, or that is now withheld from one."""
    AuditEvent, Case, Change, Departure, Upload = _models(
        apps, "AuditEvent", "Case", "Change", "Departure", "Upload"
    )
    sent = AuditEvent.objects.filter(action="uploaded", user__isnull=False)
    gone = sent.filter(~Exists(Case.objects.filter(uuid=OuterRef("case"))))
    senders = gone.order_by().values_list("case", "user").distinct()
    Departure.objects.bulk_create((Departure(case=case, user_id=user) for case, user in senders), AT_ONCE)

    withheld = Upload.objects.filter(shows_case=False).values("case__uuid")
    for cases in (Departure.objects.filter(user__role="clinician").values("case"), withheld):
        listed = Change.objects.filter(case__in=cases)
        again = [Change(**each) for each in listed.order_by("pk").values("case", "gone", "date")]
        listed.delete()
        Change.objects.bulk_create(again, AT_ONCE)


def pauses(apps: Any, _: Any) -> None:
    for destination in _models(apps, "Peer", "Webhook"):
        destination.objects.filter(problem=RESTORED).update(paused=True)


def backfills(apps: Any, _: Any) -> None:
    """Have workers read every case's headers again, starting with the cases whose results are unsent."""
    Backfill, Case, Delivery = _models(apps, "Backfill", "Case", "Delivery")
    Case.objects.update(identified=False)
    Backfill.objects.filter(version=None).delete()
    unsent = Delivery.objects.exclude(upload=None).exclude(status="done").exclude(upload__case__status="held")
    ranges = [(pk - 1, pk) for pk in sorted(set(unsent.values_list("upload__case", flat=True)))]
    highest = Case.objects.aggregate(highest=Max("pk"))["highest"] or 0
    ranges += [(at, at + RANGE) for at in range(0, highest, RANGE)]
    Backfill.objects.bulk_create((Backfill(after=after, last=last) for after, last in ranges), AT_ONCE)


class Migration(migrations.Migration):
    dependencies = [("classifier", "0015_arrivals")]

    # Restoring an old backup goes backwards first, on an empty database.
    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (uploads, corrections, merges_and_splits, deliveries, lost_ids, feed, pauses, backfills)
    ]
