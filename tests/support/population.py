"""Invented patients and their X-rays, as files with either correct or incorrect patient details."""

import hashlib
import io
import itertools
from dataclasses import dataclass
from functools import cached_property

import pydicom
from pynetdicom.dsutils import create_file_meta, encode, encode_file_meta

from tests.support import pacs, phantom


@dataclass(frozen=True)
class Person:
    """An invented patient. Ids and names end in a letter, so that none matches part of another or a hash."""

    id: str
    name: str
    issuer: str
    born: str

    def __repr__(self):
        return f"{self.name}({self.id} {self.issuer} {self.born})"


@dataclass(frozen=True)
class Study:
    number: int
    person: Person

    @property
    def uid(self):
        return f"2.25.7.{self.number}.7"

    @property
    def accession(self):
        return f"ACC{self.number}Z"

    @property
    def images(self):
        """Return the numbers of the two X-rays that were really taken in this study."""
        return 2 * self.number, 2 * self.number + 1


@dataclass(frozen=True)
class Arrival:
    image: int
    study: Study | None
    """The study that the header names. A PNG or an anonymised file names none."""
    form: str
    sender: str
    route: str
    typed: str = ""

    def __repr__(self):
        header = f"{self.study.accession} of {self.study.person}" if self.study else "no one"
        typed = f", typed as {self.typed}" if self.typed else ""
        return f"<image {self.image}, {self.form}, {header}, {self.route} from {self.sender}{typed}>"

    @property
    def header_id(self):
        return self.study.person.id if self.study else ""

    @property
    def stated_id(self):
        return self.typed.upper() or self.header_id

    @property
    def file_name(self):
        named = f"{self.study.person.name}_{self.header_id}" if self.study else self.typed or "export"
        return f"{named}.{'png' if self.form == 'PNG' else 'dcm'}"

    @property
    def sop_uid(self):
        return f"{self.study.uid if self.study else '2.25.8'}.{self.image}"

    @cached_property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def data(self):
        pixels = phantom.twelve_bits(phantom.marked(pacs.CHEST, self.image))
        if self.form == "PNG":
            return phantom.png(pixels)
        tags = dict.fromkeys(["PatientID", "PatientName", "AccessionNumber"], "Anonymous")
        if study := self.study:
            tags = {
                "PatientID": study.person.id,
                "PatientName": f"{study.person.name}^GIVEN",
                "IssuerOfPatientID": study.person.issuer or None,
                "PatientBirthDate": study.person.born,
                "AccessionNumber": study.accession,
                "StudyDate": f"202105{1 + study.number % 28:02}",
                "StudyInstanceUID": study.uid,
                "SeriesInstanceUID": f"{study.uid}.0.{1 if self.image in study.images else self.image}",
                "StationName": "ROUTER" if self.form == "retagged" else None,
            }
        return _as_received(phantom.dataset(pixels, SOPInstanceUID=self.sop_uid, **tags))

    @property
    def dataset(self):
        return pydicom.dcmread(io.BytesIO(self.data))


def _as_received(dataset):
    """Write the file as the receiver would, so that an upload and a C-STORE can bring the same bytes."""
    meta = create_file_meta(
        sop_class_uid=dataset.SOPClassUID,
        sop_instance_uid=dataset.SOPInstanceUID,
        transfer_syntax=dataset.file_meta.TransferSyntaxUID,
    )
    return bytes(128) + b"DICM" + encode_file_meta(meta) + encode(dataset, False, True)


class Population:
    """A small set of patients and studies, so that new arrivals often overlap with earlier ones."""

    def __init__(self, random):
        self.random, self.studies, self.owner = random, [], {}
        self._numbers = itertools.count(1)
        for has_namesake in (False, False, True, False):
            self.admit(has_namesake)

    def admit(self, has_namesake):
        """Add a person. With `has_namesake`, they get the previous person's id but another issuer or none."""
        number = next(self._numbers)
        patient_id = self.studies[-1].person.id if has_namesake else f"MRN{number}Q"
        issuer = self.random.choice(["", f"ISSUER{number}"])
        person = Person(patient_id, f"SURNAME{number}X", issuer, f"{1920 + number}0304")
        for _ in range(self.random.randint(1, 2)):
            self.studies.append(study := Study(next(self._numbers), person))
            self.owner |= dict.fromkeys(study.images, study)

    def remove(self, person):
        self.studies = [each for each in self.studies if each.person != person]

    def any_id(self):
        return self.random.choice(self.studies).person.id

    def arrival(self, route, sender, image=None, is_wrong=None):
        """Invent an arrival. A wrong one has someone else's header, or a wrong id typed."""
        random = self.random
        image = image or random.choice(random.choice(self.studies).images)
        study = self.owner[image]
        is_wrong = random.random() < 0.15 if is_wrong is None else is_wrong
        named = random.choice([e for e in self.studies if e.person != study.person]) if is_wrong else study
        form = random.choice(["original", "original", "retagged"])
        if route == "live":
            return Arrival(image, named, form, sender, route)
        if random.random() < 0.45:
            form, header = random.choice(["PNG", "anonymised"]), None
        else:
            header = random.choice([named, study])
        is_typed = (is_wrong and header != named) or random.random() < 0.35
        typed = random.choice([named, named, study]).person.id if is_typed else ""
        return Arrival(image, header, form, sender, route, random.choice([typed, typed.lower()]))
