"""What else holds a patient's name or id, once their cases are gone: file lists, searches and sheets."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from django.db.models import Q
from more_itertools import collapse

from classifier.identifiers import fold, identifier, words
from classifier.imaging import sniffing
from classifier.imaging.headers import patient_name
from classifier.models import Case, CaseQuerySet, Copy, LabelSheet, Original, PullItem, Search, Upload
from classifier.services.cases.intake import match_name
from classifier.services.shared import files

ERASED = "[erased]"
# A shorter id or name would be found in every other path.
SHORTEST_MENTION = 4
MOST_WORDS = 6


def _mentions_in(text: str) -> set[str]:
    """Each run of a few words, written together, so that separators do not matter."""
    parts = words(text)
    return {
        "".join(parts[start : start + n]) for n in range(1, MOST_WORDS + 1) for start in range(len(parts))
    }


def _folders(path: str) -> Iterator[str]:
    """From the nearest up to the batch itself."""
    while path:
        path = path.rpartition("/")[0]
        yield path


class Traces:
    """Of some cases that are about to be erased. Names are read from their originals, and kept nowhere."""

    def __init__(self, cases: CaseQuerySet) -> None:
        self._cases = set(cases.values_list("pk", flat=True))
        uploads = Upload.objects.filter(case__in=cases.values("pk"))
        self._batches = set(uploads.exclude(batch=None).values_list("batch", flat=True))
        self._files = set(uploads.values_list("sha256", flat=True))
        self._texts = {
            *collapse(uploads.values_list("path", "patient_id", "accession")),
            *collapse(cases.values_list("patient_id", "accession")),
        } - {""}
        of_theirs = Q(study_uid__in=cases.exclude(study_uid="").values("study_uid"))
        of_theirs |= Q(accession__in=cases.exclude(accession="").values("accession"))
        self._pulled = list(PullItem.objects.filter(of_theirs).values_list("pk", flat=True))

        # A patient who keeps another case keeps their name on it too.
        staying = Case.objects.exclude(pk__in=cases.values("pk"))
        whole = cases.exclude(
            patient__in=staying.filter(patient__in=cases.values("patient")).values("patient")
        )
        theirs = Upload.objects.filter(case__in=whole.values("pk"))
        ids = {*whole.values_list("patient_id", flat=True), *theirs.values_list("patient_id", flat=True)} - {
            ""
        }
        namesakes = staying.filter(patient_id__in=whole.values("patient_id"))
        self._shared_ids = set(namesakes.values_list("patient_id", flat=True))
        self._ids = ids
        self._id_keys = set(theirs.values_list("tagged_id_key", flat=True)) - {""}
        self._mentions = {"".join(words(each)) for each in ids - self._shared_ids}
        self._surnames: set[str] = set()
        for original in chain(whole.iterator(), Copy.objects.filter(case__in=whole.values("pk")).iterator()):
            self._learn_name(original)
        self._mentions = {each for each in self._mentions if len(each) >= SHORTEST_MENTION}

    def _learn_name(self, original: Original) -> None:
        with suppress(FileNotFoundError):
            name = identifier(patient_name(files.read_start(original.original_key, sniffing.HEADER_REACH)))
            family, given, *_ = ("".join(words(part)) for part in f"{name.split('=')[0]}^".split("^"))
            self._mentions |= {family + given, given + family}
            self._surnames |= {family} if len(family) > 2 else set()

    def is_in(self, text: str) -> bool:
        return bool(self._mentions) and not self._mentions.isdisjoint(_mentions_in(text))

    def files_without_case(self) -> list[Upload]:
        """Skipped and refused files that are theirs: by header, by name or by folder."""
        owners: defaultdict[tuple[int | None, str], set[bool]] = defaultdict(set)
        with_case = Upload.objects.filter(batch__in=self._batches).exclude(case=None)
        for batch, path, case in with_case.values_list("batch", "path", "case").iterator():
            for folder in _folders(path):
                owners[batch, folder].add(case in self._cases)

        def is_theirs(upload: Upload) -> bool:
            near = upload.batch_id in self._batches
            if upload.sha256 in self._files:
                return True
            if upload.patient_id:
                named = upload.patient_id in self._ids or upload.tagged_id_key in self._id_keys
                return named and (near or upload.patient_id not in self._shared_ids)
            places = ((upload.batch_id, folder) for folder in _folders(upload.path))
            beside = next((owners[place] for place in places if place in owners), set())
            by_surname = True in beside and not self._surnames.isdisjoint(words(upload.path))
            return beside == {True} or by_surname or self.is_in(upload.path)

        return list(filter(is_theirs, Upload.objects.filter(case=None).iterator()))

    def remove_mentions(self) -> None:
        """From pulls, searches, previewed sheets, and the paths of others' files in the same batches."""
        PullItem.objects.filter(pk__in=self._pulled).delete()
        findable = fold("\n".join(self._texts))
        for search in Search.objects.all():
            by_surname = not self._surnames.isdisjoint(words(search.text))
            if fold(search.text) in findable or by_surname or self.is_in(search.text):
                search.delete()
        known = set(map(match_name, self._texts))
        for sheet in LabelSheet.objects.iterator(1):
            if any(match_name(cell) in known or self.is_in(cell) for cell in sheet.cells):
                sheet.delete()
        for upload in list(Upload.objects.filter(batch__in=self._batches)) if self._mentions else []:
            if upload.case_id not in self._cases and self.is_in(upload.path):
                self._rename(upload)

    def _rename(self, upload: Upload) -> None:
        path = "/".join(ERASED if self.is_in(part) else part for part in upload.path.split("/"))
        if Upload.objects.filter(batch=upload.batch_id, path=path, sha256=upload.sha256).exclude(
            pk=upload.pk
        ):
            path = f"{upload.pk}/{path}"
        upload.path, upload.match_name = path, match_name(path)
        upload.save()
