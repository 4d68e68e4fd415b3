"""Finds mentions of a patient's name or id outside their cases: in files, searches, sheets and pulls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from django.db.models import Q
from more_itertools import collapse

from classifier.identifiers import fold, words
from classifier.models import (
    Case,
    CaseQuerySet,
    Correction,
    LabelSheet,
    PullItem,
    RequestedSeries,
    Search,
    Upload,
)
from classifier.services.cases import headers, names
from classifier.services.cases.intake import match_name
from classifier.services.shared import keys

ERASED = "[erased]"
# A shorter number in a file name could easily be an image counter or part of a date, and not an id.
SHORTEST_TELLING_NUMBER = 7


def _folders(path: str) -> Iterator[str]:
    """Yield the path's parent folders, from the nearest one up to the batch's root (an empty string)."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def _mentions(texts: Iterable[str]) -> set[str]:
    return {each for each in map(names.run_together, texts) if len(each) >= names.SHORTEST_MENTION}


def _name_keys(uploads: Iterable[Upload], form: str) -> set[str]:
    return {key for upload in uploads for key in upload.name_keys.get(form, [])}


class Traces:
    """Finds and removes the data elsewhere in the site that identifies cases which are about to be erased.

    A patient's name and id are searched for only if all of that patient's cases are being erased.
    """

    def __init__(self, cases: CaseQuerySet, arrivals: Sequence[Upload] = ()) -> None:
        """Collect the identifiers of the cases to erase.

        `arrivals` are uploads that named the wrong patient, who has no case here and is to be erased too.
        """
        self._hashed = keys.Hasher()
        self._others: dict[int, set[str]] = {}
        self._cases = set(cases.values_list("pk", flat=True))
        uploads = Upload.objects.filter(case__in=cases.values("pk"))
        self._batches = set(uploads.exclude(batch=None).values_list("batch", flat=True))
        self._files = set(uploads.values_list("sha256", flat=True))
        self._texts = {
            *collapse(uploads.values_list("path", "patient_id", "accession")),
            *collapse(cases.values_list("patient_id", "accession")),
        } - {""}
        self._studies = Q(
            study_uid__in=set(uploads.exclude(study_uid="").values_list("study_uid", flat=True))
        )
        accessions = set(cases.exclude(accession="").values_list("accession", flat=True))
        self._studies |= Q(accession__in=accessions)

        staying = Case.objects.exclude(pk__in=cases.values("pk"))
        whole = cases.exclude(
            patient__in=staying.filter(patient__in=cases.values("patient")).values("patient")
        )
        theirs = list(Upload.objects.filter(case__in=whole.values("pk")))
        self.own_ids = set(whole.values_list("folded_patient_id", flat=True)) - {""}
        self._own_studies = {each.study_uid for each in theirs} - {""}
        self.births = set(whole.values_list("birth_key", flat=True)) - {""}
        theirs += arrivals
        self.own_ids |= {each.folded_patient_id for each in arrivals}
        self.births |= {each.birth_key for each in arrivals} - {""}
        self._batches |= {each.batch_id for each in arrivals if each.batch_id}
        sent_as = {fold(each) for upload in theirs for each in (upload.patient_id, upload.header_patient_id)}
        self._ids = (self.own_ids | sent_as) - {""}
        self.shared_ids = set(
            staying.filter(folded_patient_id__in=self._ids).values_list("folded_patient_id", flat=True)
        )
        # If an image was once uploaded with another patient's header, that patient's name is not searched
        # for.
        theirs = [
            each for each in theirs if fold(each.header_patient_id) not in self.shared_ids - self.own_ids
        ]
        for case in whole.filter(identified=False):
            theirs += [headers.record(Upload(), each) for each in headers.read_again(case).values()]
        self._full_names = names.KnownNames(_name_keys(theirs, "full"), self._hashed)
        self._surnames = names.KnownNames(_name_keys(theirs, "surname"), self._hashed)
        still_used = staying.filter(accession__in=accessions).values_list("accession", flat=True)
        self._numbers_as_written = (self._ids - self.shared_ids) | (accessions - set(still_used))
        self._numbers = _mentions(self._numbers_as_written)

    def is_in(self, text: str) -> bool:
        """Return whether the text has the patient's id, accession number or full name."""
        phrases = names.phrases_in(text)
        return bool(self._numbers & phrases or self._full_names.found_in(phrases))

    def could_be_theirs(self, upload: Upload) -> bool:
        """Return False if the upload's header has another name or birth date than the patient's."""
        surnames = _name_keys([upload], "surname")
        has_other_name = surnames and self._surnames.keys and surnames.isdisjoint(self._surnames.keys)
        has_other_birth = upload.birth_key and self.births and upload.birth_key not in self.births
        return not (has_other_name or has_other_birth)

    def _has_surname(self, text: str, batch: int | None = None) -> bool:
        """Return whether the text has the patient's surname, and no one else in the batch has it too."""
        found = self._surnames.found_in(names.phrases_in(text))
        return bool(found and (batch is None or found - self._others_names(batch)))

    def _others_names(self, batch: int) -> set[str]:
        if batch not in self._others:
            others = Upload.objects.filter(batch=batch).exclude(case=None).only("case", "name_keys")
            staying = [each for each in others if each.case_id not in self._cases]
            self._others[batch] = _name_keys(staying, "full") | _name_keys(staying, "surname")
        return self._others[batch]

    def cases_named_after_them(self) -> dict[int, bool]:
        """Return the other cases that have no patient id, but whose file name mentions the patient.

        The result maps each case's primary key to whether the mention is too specific to be a coincidence.
        """
        unnamed = Upload.objects.filter(case__folded_patient_id="")
        elsewhere = chain.from_iterable(
            unnamed.filter(folded_path__contains=max(words(each), key=len))
            for each in self.own_ids
            if _mentions([each])
        )
        found: dict[int, bool] = {}
        for upload in chain(unnamed.filter(batch__in=self._batches), elsewhere):
            if upload.case_id and upload.case_id not in self._cases:
                is_near = upload.batch_id in self._batches
                if self.is_in(upload.path) or (is_near and self._has_surname(upload.path)):
                    found[upload.case_id] = found.get(upload.case_id, False) or self._is_surely_theirs(upload)
        return found

    def _is_surely_theirs(self, upload: Upload) -> bool:
        phrases = names.phrases_in(upload.path)
        numbers = self._numbers & phrases
        if numbers and self._surnames.found_in(phrases):
            return True
        if upload.batch_id is None or upload.batch_id not in self._batches:
            return False
        # "P10_1" is not "P101", although both are found when punctuation is ignored.
        spaced = f" {' '.join(words(upload.path))} "
        written = _mentions(
            each for each in self._numbers_as_written if f" {' '.join(words(each))} " in spaced
        )
        is_telling = any(not each.isdigit() or len(each) >= SHORTEST_TELLING_NUMBER for each in written)
        return is_telling or bool(self._full_names.found_in(phrases) - self._others_names(upload.batch_id))

    def files_without_case(self) -> list[Upload]:
        """Return the patient's skipped and refused uploads, identified by header, file name or folder."""
        owners: defaultdict[tuple[int | None, str], set[bool]] = defaultdict(set)
        with_case = Upload.objects.filter(batch__in=self._batches).exclude(case=None)
        for batch, path, case in with_case.values_list("batch", "path", "case").iterator():
            for folder in _folders(path):
                owners[batch, folder].add(case in self._cases)

        def is_theirs(upload: Upload) -> bool:
            if upload.sha256 in self._files:
                return True
            if ids := {upload.folded_patient_id, upload.folded_header_id} - {""}:
                is_near = upload.batch_id in self._batches
                return bool(ids & (self._ids - self.shared_ids) or (is_near and ids & self.own_ids))
            if upload.study_uid in self._own_studies:
                return True
            places = ((upload.batch_id, folder) for folder in _folders(upload.path))
            beside = next((owners[place] for place in places if place in owners), set())
            by_surname = (
                self._has_surname(upload.path)
                if True in beside
                else self._has_surname(upload.match_name, upload.batch_id)
            )
            return beside == {True} or by_surname or self.is_in(upload.path)

        return list(filter(is_theirs, Upload.objects.filter(case=None).iterator()))

    def remove_mentions(self) -> None:
        """Remove the patient from pulls, searches, previewed sheets, corrections and other files' paths."""
        listed = PullItem.objects.filter(patient_id_key__in=map(self._hashed, self.own_ids))
        if self.births:
            listed = listed.filter(birth_key__in=["", *self.births])
        listed |= PullItem.objects.filter(self._studies)
        on_their_way = [(item.study_uid, series) for item in listed for series in item.series_uids]
        RequestedSeries.objects.filter(key__in=map(self._hashed, on_their_way)).update(is_erased=True)
        listed.delete()
        findable = fold("\n".join(self._texts))
        for search in Search.objects.all():
            if fold(search.text) in findable or self._has_surname(search.text) or self.is_in(search.text):
                search.delete()
        known = set(map(match_name, self._texts))
        # Delete every sheet of radiology reports that awaits import. Any report's text can name the patient,
        # and searching them all would hold the case lock for too long.
        LabelSheet.objects.of_reports().exclude(packed_table=b"").delete()
        for sheet in LabelSheet.objects.of_labels().iterator(1):
            if any(match_name(cell) in known or self.is_in(cell) for cell in sheet.cells):
                sheet.delete()
        for correction in Correction.objects.filter(facts__has_key="patient_id"):
            if fold(correction.facts["patient_id"]) in self.own_ids - self.shared_ids:
                self._forget_id(correction)
        for upload in self._others_files():
            self.scrub_path(upload)

    def _forget_id(self, correction: Correction) -> None:
        """Remove the patient's id from an outdated correction of a case that is not being erased."""
        if any(each.case_id not in self._cases for each in correction.uploads.all()):
            rest = {fact: value for fact, value in correction.facts.items() if fact in ("accession", "site")}
            Correction.objects.filter(pk=correction.pk).update(facts=rest)

    def _others_files(self) -> list[Upload]:
        """Return the other uploads in the patient's batches, whose paths may have to be scrubbed.

        An image without an id that is clearly the patient's keeps its path, so that it can still be found and
        erased.
        """
        others = [
            each for each in Upload.objects.filter(batch__in=self._batches) if each.case_id not in self._cases
        ]
        unnamed = Upload.objects.filter(batch__in=self._batches, case__folded_patient_id="")
        findable = {each.pk for each in unnamed if self._is_surely_theirs(each)}
        return [each for each in others if each.pk not in findable]

    def scrub_objections(self, case: Case) -> None:
        """Erase each reason that mentions the patient from a case that was once misfiled under them."""
        for objection in case.objections.all():
            if self.is_in(objection.reason) or self._has_surname(objection.reason):
                objection.reason = ERASED
                objection.save()

    def scrub_path(self, upload: Upload, was_theirs: bool = False) -> None:
        """Replace each part of the upload's path that mentions the patient with "[erased]".

        If the file was uploaded under the patient's id (`was_theirs`), their surname alone counts as a
        mention.
        """

        def mentions(text: str) -> bool:
            return self.is_in(text) or (was_theirs and self._has_surname(text))

        if not mentions(upload.path):
            return
        path = "/".join(ERASED if mentions(part) else part for part in upload.path.split("/"))
        if Upload.objects.filter(batch=upload.batch_id, path=path, sha256=upload.sha256).exclude(
            pk=upload.pk
        ):
            path = f"{upload.pk}/{path}"
        upload.path, upload.match_name = path, match_name(path)
        upload.save()
