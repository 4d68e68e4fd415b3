"""Matches each row of a label or score sheet to its cases, or explains why there is no match."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date

from django.db.models import Q
from django.db.models.functions import Upper
from more_itertools import chunked

from classifier.identifiers import words
from classifier.models import Case, CaseQuerySet, Copy, Status, Upload
from classifier.models.originals import is_short_id
from classifier.services.cases.intake import match_name
from classifier.sheets.columns import COLUMN_NAMES, UID_KEYS
from classifier.sheets.label_sheets import SheetRow

EXTENSIONS = (".dcm", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".heic")
LONGEST_ACCESSION = 16
UUID_LENGTH = 36
KEYS_A_QUERY = 5000
# The field of a case and of an upload that holds each kind of UID.
UID_FIELDS = dict(zip(UID_KEYS, ("sop_uid", "series_uid", "study_uid"), strict=True))


class NoMatch(Exception):
    pass


class Ambiguous(Exception):
    pass


def _chunks(keys: Iterable[str]) -> Iterator[list[str]]:
    return chunked(set(keys), KEYS_A_QUERY)


def _is_uuid(text: str) -> bool:
    return len(text) == UUID_LENGTH and is_short_id(text) and text.count("-") == 4


def _with_extensions(name: str) -> list[str]:
    return [] if name.endswith(EXTENSIONS) else [name + extension for extension in EXTENSIONS]


def _with_zeros(accession: str) -> list[str]:
    return (
        [accession.zfill(width) for width in range(len(accession) + 1, LONGEST_ACCESSION + 1)]
        if accession.isdigit()
        else []
    )


class Matcher:
    """Looks up all of a sheet's keys at once, and then matches its rows without further queries."""

    def __init__(self, cases: CaseQuerySet, rows: Sequence[SheetRow], days: int) -> None:
        self._days = days
        self._by_patient: defaultdict[str, list[Case]] = defaultdict(list)
        for ids in _chunks(row.patient_id for row in rows if row.tested_on):
            for case in cases.filter(patient_id__in=ids):
                self._by_patient[case.patient_id].append(case)
        self._by_id: dict[str, Case] = {}
        self._by_accession: defaultdict[str, list[Case]] = defaultdict(list)
        self._by_name: defaultdict[str, list[tuple[str, Case]]] = defaultdict(list)
        for ids in _chunks(row.case_id for row in rows if _is_uuid(row.case_id)):
            self._by_id |= {str(case.uuid): case for case in cases.filter(uuid__in=ids)}
            joined = dict(Copy.objects.filter(uuid__in=ids).values_list("uuid", "case"))
            found = cases.in_bulk(joined.values())
            self._by_id |= {str(uuid): found[pk] for uuid, pk in joined.items() if pk in found}
        accessions = {row.accession for row in rows if row.accession}
        for keys in _chunks([*accessions, *(padded for each in accessions for padded in _with_zeros(each))]):
            for case in cases.alias(key=Upper("accession")).filter(
                Q(key__in=map(str.upper, keys)) | Q(accession__in=keys)
            ):
                if case not in self._by_accession[case.accession.upper()]:
                    self._by_accession[case.accession.upper()].append(case)
        names = {match_name(row.file_name) for row in rows if row.file_name}
        for keys in _chunks([*names, *(longer for name in names for longer in _with_extensions(name))]):
            uploads = Upload.objects.filter(match_name__in=keys)
            found = {case.pk: case for case in cases.filter(pk__in=uploads.values("case"))}
            for name, path, case_id in uploads.values_list("match_name", "path", "case"):
                if case_id in found:
                    self._by_name[name].append((path.casefold(), found[case_id]))
        self._by_uid: defaultdict[tuple[str, str], dict[int, Case]] = defaultdict(dict)
        for key in UID_KEYS:
            for uids in _chunks(uid for row in rows if (uid := getattr(row, key))):
                self._look_up_uids(cases, key, uids)

    def _look_up_uids(self, cases: CaseQuerySet, key: str, uids: list[str]) -> None:
        """Index the cases that have these UIDs.

        Uploads are searched too, because a copy of an image may have arrived with different UIDs.
        """
        field = UID_FIELDS[key]
        wanted = Q((f"{field}__in", uids))
        pairs = [
            *Case.objects.filter(wanted).values_list(field, "pk"),
            *Upload.objects.filter(wanted, case__isnull=False).values_list(field, "case"),
        ]
        found = cases.in_bulk({pk for _, pk in pairs})
        for uid, pk in pairs:
            if pk in found:
                self._by_uid[key, uid][pk] = found[pk]

    def cases(self, row: SheetRow) -> list[Case]:
        if row.case_id:
            if row.case_id not in self._by_id:
                raise NoMatch("No case has this id.")
            found = self._one_image(_of_patient([self._by_id[row.case_id]], row), row)
        else:
            found = self._with_uids(row)
        if not (usable := [case for case in found if case.status != Status.REFUSED]):
            raise NoMatch("Its file was refused, so there is no image.")
        return usable

    def _with_uids(self, row: SheetRow) -> list[Case]:
        """Match by the most specific UID that is known, or else by the row's other keys."""
        uids = [(key, uid) for key in UID_KEYS if (uid := getattr(row, key))]
        known = next((each for each in uids if each in self._by_uid), None)
        if known:
            found = self._of_uid(row, *known)
        elif uids and not (row.file_name or row.accession):
            raise NoMatch(f"No case has this {COLUMN_NAMES[uids[0][0]]}.")
        else:
            found = self._without_uids(row)
        for key, uid in uids:
            fitting = self._by_uid.get((key, uid), {})
            found = [case for case in found if case.pk in fitting or not getattr(case, UID_FIELDS[key])]
            if not found:
                raise Ambiguous(f"The matching image has another {COLUMN_NAMES[key]}.")
        return found

    def _of_uid(self, row: SheetRow, key: str, uid: str) -> list[Case]:
        images, named = _of_accession(_of_patient(list(self._by_uid[key, uid].values()), row), row), []
        with suppress(NoMatch):
            named = self._named(row.file_name)
        if named and not (images := [case for case in images if case in named]):
            raise Ambiguous(f"The file name and the {COLUMN_NAMES[key]} belong to different images.")
        if key == "instance_uid" and len(images) > 1:
            raise Ambiguous(f"This instance UID fits {len(images)} images. Add a file name or a patient id.")
        if len({case.patient_key for case in images if case.patient_id}) > 1:
            raise Ambiguous(f"This {COLUMN_NAMES[key]} fits more than one patient. Add a patient id column.")
        return self._one_image(images, row) if named else _frontal(images)

    def _without_uids(self, row: SheetRow) -> list[Case]:
        if named := self._named(row.file_name):
            return self._one_image(_of_patient(named, row), row)
        if row.accession:
            return self._study(row)
        if row.tested_on:
            return self._around_test(row, row.tested_on)
        raise NoMatch("No upload has this file name.")

    def names_an_image(self, row: SheetRow) -> bool:
        try:
            return bool(self.cases(row))
        except NoMatch:
            return False
        except Ambiguous:
            return True

    def _named(self, file_name: str) -> list[Case]:
        name = match_name(file_name)
        uploads = self._by_name.get(name) or [
            each for n in _with_extensions(name) for each in self._by_name.get(n, [])
        ]
        folders = file_name.replace("\\", "/").casefold().split("/")[-2::-1]

        def shared_folders(path: str) -> int:
            pairs = list(zip(folders, path.split("/")[-2::-1], strict=False))
            return next((depth for depth, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))

        best = max((shared_folders(path) for path, _ in uploads), default=0)
        if folders and not best and any("/" in path for path, _ in uploads):
            raise NoMatch(
                "A file of this name was uploaded, but from another folder. "
                "Give the name alone if it is the same image."
            )
        return list({case.pk: case for path, case in uploads if shared_folders(path) == best}.values())

    def _one_image(self, named: list[Case], row: SheetRow) -> list[Case]:
        if len(named := _of_accession(named, row)) > 1:
            raise Ambiguous(f"This file name fits {len(named)} images. Add its folder or a patient id.")
        return named

    def _study(self, row: SheetRow) -> list[Case]:
        images = self._by_accession.get(row.accession.upper())
        if not images:
            if any(padded in self._by_accession for padded in _with_zeros(row.accession)):
                raise NoMatch(
                    "A case has this accession number only with leading zeros, which a spreadsheet may "
                    "have dropped. Format the column as text and type them again."
                )
            raise NoMatch("No case has this accession number.")
        images = _of_patient(images, row)
        sites = {case.site.casefold() for case in images if case.site}
        named = {case.patient_key for case in images if case.patient_id}
        studies = {case.study_uid for case in images if case.study_uid}
        is_one = len({case.patient_key for case in images}) == 1
        if not is_one and (len(named) > 1 or len(sites) > 1 or len(studies) > 1):
            raise Ambiguous(
                "This accession number fits more than one patient. Add a patient id or site column."
            )
        return _frontal(images)

    def _around_test(self, row: SheetRow, tested_on: date) -> list[Case]:
        if not (images := self._by_patient.get(row.patient_id)):
            raise NoMatch("No case has this patient id. A spreadsheet may have dropped its leading zeros.")
        patients = {case.patient_key for case in _of_patient(images, row)}
        if len(patients) > 1:
            raise Ambiguous("This patient id fits more than one patient. Add a site column.")
        theirs = [case for case in images if case.patient_key in patients]
        if not any(case.study_date for case in theirs):
            raise NoMatch("This patient's images have no study date.")
        if not (
            near := [
                case
                for case in theirs
                if case.study_date and abs((case.study_date - tested_on).days) <= self._days
            ]
        ):
            raise NoMatch(f"This patient has no image within {self._days} days of the test.")
        return _frontal(near)


def _frontal(images: list[Case]) -> list[Case]:
    """Drop each held image whose study also has a usable one. The held image is probably the lateral view."""
    frontal = [case for case in images if case.status not in (Status.HELD, Status.REFUSED)]
    studies = {case.study_id for case in frontal} - {None}
    return frontal + [case for case in images if case not in frontal and case.study_id not in studies]


def _of_accession(cases: list[Case], row: SheetRow) -> list[Case]:
    """Return the cases whose accession number does not contradict the row's."""
    wanted = row.accession.upper()
    if fitting := [case for case in cases if not wanted or case.accession.upper() in ("", wanted)]:
        return fitting
    raise Ambiguous("The matching image has another accession number.")


def _of_patient(cases: list[Case], row: SheetRow) -> list[Case]:
    """Return the cases that match the row's patient id and site.

    If none has the row's value for one of these fields, the cases in which that field is empty are accepted.
    """
    for fact, name, same in (("patient_id", "patient id", str), ("site", "site", words)):
        if wanted := getattr(row, fact):
            exact = [case for case in cases if same(getattr(case, fact)) == same(wanted)]
            if not (cases := exact or [case for case in cases if not getattr(case, fact)]):
                raise Ambiguous(f"The matching image has another {name}.")
    return cases
