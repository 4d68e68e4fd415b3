"""Finds the cases that a row of a label sheet means, or says why it cannot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from django.db.models import Q
from django.db.models.functions import Upper
from more_itertools import chunked

from classifier.identifiers import words
from classifier.models import Case, CaseQuerySet, Copy, Status, Upload
from classifier.models.originals import is_short_id
from classifier.services.cases.intake import match_name
from classifier.sheets.label_sheets import SheetRow

EXTENSIONS = (".dcm", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".heic")
LONGEST_ACCESSION = 16
UUID_LENGTH = 36
KEYS_A_QUERY = 5000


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
    """Looks a whole sheet's keys up at once."""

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

    def cases(self, row: SheetRow) -> list[Case]:
        if row.case_id:
            if row.case_id not in self._by_id:
                raise NoMatch("No case has this id.")
            found = self._one_film(_of_patient([self._by_id[row.case_id]], row), row)
        elif named := self._named(row.file_name):
            found = self._one_film(_of_patient(named, row), row)
        elif row.accession:
            found = self._study(row)
        elif row.tested_on:
            found = self._around_test(row, row.tested_on)
        else:
            raise NoMatch("No upload has this file name.")
        if not (usable := [case for case in found if case.status != Status.REFUSED]):
            raise NoMatch("Its file was refused, so there is no film to label.")
        return usable

    def names_a_film(self, row: SheetRow) -> bool:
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
                "Give the name alone if it is the same film."
            )
        return list({case.pk: case for path, case in uploads if shared_folders(path) == best}.values())

    def _one_film(self, named: list[Case], row: SheetRow) -> list[Case]:
        if row.accession:
            named = [case for case in named if case.accession.upper() in ("", row.accession.upper())]
            if not named:
                raise Ambiguous("The matching film has another accession number.")
        if len(named) > 1:
            raise Ambiguous(f"This file name fits {len(named)} films. Add its folder or a patient id.")
        return named

    def _study(self, row: SheetRow) -> list[Case]:
        films = self._by_accession.get(row.accession.upper())
        if not films:
            if any(padded in self._by_accession for padded in _with_zeros(row.accession)):
                raise NoMatch(
                    "A case has this accession number only with leading zeros, which a spreadsheet may "
                    "have dropped. Format the column as text and type them again."
                )
            raise NoMatch("No case has this accession number.")
        films = _of_patient(films, row)
        sites = {case.site.casefold() for case in films if case.site}
        named = {case.patient_key for case in films if case.patient_id}
        studies = {case.study_uid for case in films if case.study_uid}
        is_one = len({case.patient_key for case in films}) == 1
        if not is_one and (len(named) > 1 or len(sites) > 1 or len(studies) > 1):
            raise Ambiguous(
                "This accession number fits more than one patient. Add a patient id or site column."
            )
        return _frontal(films)

    def _around_test(self, row: SheetRow, tested_on: date) -> list[Case]:
        if not (films := self._by_patient.get(row.patient_id)):
            raise NoMatch("No case has this patient id. A spreadsheet may have dropped its leading zeros.")
        patients = {case.patient_key for case in _of_patient(films, row)}
        if len(patients) > 1:
            raise Ambiguous("This patient id fits more than one patient. Add a site column.")
        theirs = [case for case in films if case.patient_key in patients]
        if not any(case.study_date for case in theirs):
            raise NoMatch("This patient's films have no study date.")
        if not (
            near := [
                case
                for case in theirs
                if case.study_date and abs((case.study_date - tested_on).days) <= self._days
            ]
        ):
            raise NoMatch(f"This patient has no film within {self._days} days of the test.")
        return _frontal(near)


def _frontal(films: list[Case]) -> list[Case]:
    """A held film beside one that is not is most likely its lateral."""
    frontal = [case for case in films if case.status not in (Status.HELD, Status.REFUSED)]
    studies = {case.study_id for case in frontal} - {None}
    return frontal + [case for case in films if case not in frontal and case.study_id not in studies]


def _of_patient(cases: list[Case], row: SheetRow) -> list[Case]:
    """Those that the row's patient id and site name, or else those that have none to contradict it."""
    for fact, name, same in (("patient_id", "patient id", str), ("site", "site", words)):
        if wanted := getattr(row, fact):
            exact = [case for case in cases if same(getattr(case, fact)) == same(wanted)]
            if not (cases := exact or [case for case in cases if not getattr(case, fact)]):
                raise Ambiguous(f"The matching film has another {name}.")
    return cases
