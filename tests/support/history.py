"""Applies random hospital events to a site, and records them independently of the site's own database."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from django.db import transaction

from classifier.models import Case, Copy, Peer
from tests.support import nodes
from tests.support.hospital import RECIPIENT
from tests.support.population import Arrival, Population


@dataclass
class Record:
    """A record of what has been done to the site. Restoring a backup also restores this record."""

    arrivals: list = field(default_factory=list)
    decided: set = field(default_factory=set)
    """The images that a correction or a resolved conflict may have given another id."""
    merged: list = field(default_factory=list)
    """Sets of ids that an admin has said are one patient's."""
    split: set = field(default_factory=set)
    """Ids whose cases an admin has divided."""
    erased: list = field(default_factory=list)
    erased_ids: set = field(default_factory=set)
    """The ids of the erased cases, and of the copies that had been joined to them."""
    validations: list = field(default_factory=list)
    reports: dict = field(default_factory=dict)
    sent: set = field(default_factory=set)
    """The DICOM node, study and image of each result that has been sent."""


class History:
    """The possible events, one per method. A method returns False if it has nothing to act on yet."""

    def __init__(self, hospital, random, on_receipt):
        """Start an empty history.

        `on_receipt` is called with each object that a DICOM node receives, and with the cases as they were
        just before the delivery.
        """
        self.on_receipt = on_receipt
        self.hospital, self.random, self.population = hospital, random, Population(random)
        self.record, self.backup, self.paused = Record(), None, set()
        self.log, self.happened = [], Counter()
        self.may_change = set()
        """The images whose patient id the current step is entitled to change."""

    def note(self, event, *details):
        self.happened[event] += 1
        self.log.append(" ".join(map(str, (event, *details))))

    def cases(self):
        """Return the site's cases, each with the `arrivals` whose file it holds and their `image`."""
        cases = {case.pk: case for case in Case.objects.order_by("pk")}
        holder = {case.sha256: pk for pk, case in cases.items()}
        holder |= dict(Copy.objects.values_list("sha256", "case"))
        lost = [each for each in self.record.arrivals if each.sha256 not in holder]
        assert not lost, f"No case has {lost}."
        for pk, case in cases.items():
            case.arrivals = [each for each in self.record.arrivals if holder[each.sha256] == pk]
            images = {each.image for each in case.arrivals}
            assert len(images) == 1, f"One case holds {case.arrivals}."
            (case.image,), case.mrn = images, case.patient_id.upper()
        return list(cases.values())

    def _pick(self, options):
        return self.random.choice(options) if options else None

    def _arrival(self, route=None, **details):
        route = route or self.random.choice(["live", "live", "browser", "API"])
        sender = self.random.choice(list(RECIPIENT) if route == "live" else ["ann", "bob"])
        return self.population.arrival(route, sender, **details)

    def _known_image(self):
        living = self.population.studies
        return self._pick([e.image for e in self.record.arrivals if self.population.owner[e.image] in living])

    def _send(self, arrival, by_socket=True):
        if not self.hospital.send(arrival, by_socket):
            assert arrival.typed, f"{arrival} was refused."
            self.note("refusal", arrival)
            return
        self.record.arrivals.append(arrival)
        self.note(arrival.route, arrival)
        self.happened.update([arrival.sender, arrival.form, "typed" if arrival.typed else "untyped"])

    def upload(self):
        image = self._pick([None, self._known_image()])
        self._send(self._arrival(self.random.choice(["browser", "API"]), image=image))

    def c_store(self):
        self._send(self._arrival("live", image=self._pick([None, None, self._known_image()])))

    def mix_up(self):
        """Send an image under two patients, in either order."""
        right = self._arrival(is_wrong=False)
        for each in self.random.sample([right, self._arrival("live", image=right.image, is_wrong=True)], 2):
            self._send(each)
            if self.random.random() < 0.4:
                self.score()
                self.deliver()

    def race(self):
        """Send several files in one order, undo that, and send them in the opposite order."""
        image = self._arrival().image
        several = [self._arrival(image=each) for each in (image, image, None)]
        # Send each file once only. The first patient id given for a file is kept, so order would matter.
        several = list({each.sha256: each for each in several}.values())
        self.score()
        files, record, noted = self.hospital.stored_files(), deepcopy(self.record), self.happened.copy()
        with transaction.atomic():
            self.note("rehearsal")
            one_way = self._who_is_whose(several[::-1], by_socket=False)
            transaction.set_rollback(True)
        for path in self.hospital.stored_files() - files:
            path.unlink()
        self.record, self.happened = record, noted
        self.note("race")
        assert self._who_is_whose(several, by_socket=True) == one_way, (
            "The order changed which patient an image belongs to."
        )

    def _who_is_whose(self, arrivals, by_socket):
        for arrival in arrivals:
            self._send(arrival, by_socket)
            self.hospital.work()
        cases = self.cases()
        return sorted(
            sorted((case.image, case.mrn) for case in cases if case.patient_key == patient)
            for patient in {case.patient_key for case in cases}
        )

    def pull(self, fetch=True):
        if "PACS" in self.paused or not self.hospital.nodes["PACS"].server:
            return False
        study = self.random.choice(self.population.studies)
        arrivals = [Arrival(image, study, "original", "PACS", "pull") for image in study.images]
        pull = self.hospital.look_up(arrivals)
        self.note("pull" if fetch else "look-up", arrivals)
        self.deliver()
        if fetch:
            assert self.hospital.ask("admin", "post", f"pulls/{pull}/fetch/")
            self.deliver()
            self.record.arrivals += arrivals
        return True

    def look_up(self):
        return self.pull(fetch=False)

    def score(self):
        self.hospital.work()
        self.note("score")

    def deliver(self):
        cases = self.cases()
        nodes.deliver()
        self.note("deliver")
        for name, node in self.hospital.nodes.items():
            while node.received:
                self.on_receipt(name, node.received.pop(0), cases)

    def _decide(self, event, user, method, case, action, details):
        cases, alone = self.cases(), self.random.random() < 0.3
        details |= {"only_this_image": alone}
        if not self.hospital.ask(user, method, f"cases/{case.uuid}/{action}", details):
            return False
        self.note(event, f"image {case.image} under {case.mrn or 'no id'}", details)
        studies = {e.study for each in cases if each.image == case.image for e in each.arrivals} - {None}
        mates = {each.image for each in self.record.arrivals if each.study in studies}
        self.may_change |= {case.image} if alone else {case.image, *mates}
        self.record.decided |= {case.image} if alone else {case.image, *mates, *studies}
        return True

    def _filed_under(self, case):
        return Case.objects.with_id(case.uuid).get().patient_id.upper()

    def correct(self):
        """Give a case its true id or, if it has that already, a wrong id or accession number."""
        if not (case := self._pick(self.cases())):
            return False
        owner = self.population.owner[case.image]
        is_mending = case.mrn != owner.person.id and owner in self.population.studies
        wanted = owner.person.id if is_mending else self.population.any_id()
        if not is_mending and self.random.random() < 0.3:
            return self._decide("correction", "reviewer", "patch", case, "", {"accession": "ENTERED"})
        assert self._decide("correction", "reviewer", "patch", case, "", {"patient_id": wanted})
        assert self._filed_under(case) == wanted
        return True

    def resolve(self):
        """Resolve an identity conflict, usually in favour of the patient that the image really belongs to."""
        if not (case := self._pick([each for each in self.cases() if each.conflicts_with_id])):
            return False
        is_this = (case.mrn == self.population.owner[case.image].person.id) == (self.random.random() < 0.8)
        wanted = case.mrn if is_this else case.conflicts_with.patient_id.upper()
        choice = {"patient": "this" if is_this else "other"}
        assert self._decide("resolution", "reviewer", "post", case, "resolve/", choice)
        assert self._filed_under(case) == wanted
        return True

    def _patient_of(self, case):
        return Case.objects.with_id(case.uuid).get().patient_key

    def merge(self):
        named = [each for each in self.cases() if each.mrn]
        case = self._pick(named)
        if not (other := self._pick([each for each in named if each.patient_key != case.patient_key])):
            return False
        assert self.hospital.ask("admin", "post", f"cases/{case.uuid}/merge/", {"case": other.uuid})
        self.note("merge", *(f"image {each.image} under {each.mrn}" for each in (case, other)))
        both = [each for each in named if each.patient_key in (case.patient_key, other.patient_key)]
        ids = {each.mrn for each in both}
        self.record.merged.append(ids.union(*(each for each in self.record.merged if each & ids)))
        self.may_change |= {each.image for each in both}
        assert len(set(map(self._patient_of, both))) == 1
        return True

    def split(self):
        named = [each for each in self.cases() if each.mrn]
        pairs = [
            (a, b) for a in named for b in named if a.patient_key == b.patient_key and a.study != b.study
        ]
        if not pairs:
            return False
        stays, leaves = self._pick(pairs)
        assert self.hospital.ask("admin", "post", f"cases/{stays.uuid}/split/", {"cases": [leaves.uuid]})
        self.note("split", *(f"image {each.image} under {each.mrn}" for each in (leaves, stays)))
        self.record.split |= {each.mrn for each in named if each.patient_key == stays.patient_key}
        assert self._patient_of(stays) != self._patient_of(leaves)
        return True

    def retention(self):
        before = Case.objects.filter(original_removed=True).count()
        self.hospital.outlive_retention_period()
        self.note("retention")
        self.happened["original removed"] += Case.objects.filter(original_removed=True).count() - before

    def erase(self, wanted=lambda case: True):
        """Erase a person who has a case that `wanted` accepts."""
        people = list(dict.fromkeys(each.person for each in self.population.studies))
        if not (person := self._pick([each for each in people if any(map(wanted, self._cases_of(each)))])):
            return False
        self._erase(person)
        self.population.remove(person)
        self.population.admit(has_namesake=self.random.random() < 0.3)
        return True

    def _cases_of(self, person):
        """Return the cases with this person's id, except those of another person with the same id."""

        def is_a_namesakes(case):
            named = {e.study.person for e in case.arrivals if e.header_id == person.id}
            return named and person not in named

        return [each for each in self.cases() if each.mrn == person.id and not is_a_namesakes(each)]

    def _erase(self, person):
        """Erase a person, also selecting the listed cases that arrived with their name, as an admin would."""
        if not self._cases_of(person):
            return
        while theirs := self._cases_of(person):
            listed = self.hospital.listed_for_erasure(theirs[0])
            cases = [each for each in self.cases() if str(each.uuid) in listed]
            also = [
                each
                for each in cases
                if any(e.study and e.study.person == person for e in each.arrivals)
                if each.image not in self.record.decided or each.mrn == person.id
            ]
            query = "&".join(f"also={each.uuid}" for each in also)
            gone = [each for each in cases if listed[str(each.uuid)] or each in also]
            copies = Copy.objects.filter(case__in=gone)
            self.record.erased_ids |= {str(each.uuid) for each in (*gone, *copies)}
            assert self.hospital.ask("admin", "delete", f"cases/{theirs[0].uuid}/patient/?{query}")
            self.note("erasure", person, [(each.image, each.mrn) for each in gone])
            self.may_change |= {each.image for each in gone}
            self.record.decided |= {each.image for each in gone}
            files = {arrival.sha256 for each in gone for arrival in each.arrivals}
            self.record.arrivals = [each for each in self.record.arrivals if each.sha256 not in files]
        self.record.erased.append(person)
        # If a remaining case has an original file that names the patient, the sweep removes that file.
        self.hospital.sweep()

    def outage(self):
        """Bring back the node that is down or, if none is, stop one."""
        down = [name for name, node in self.hospital.nodes.items() if not node.server]
        name = self._pick(down or ["PACS", "WARD"])
        self.hospital.nodes[name].start() if down else self.hospital.nodes[name].close()
        self.note("recovery" if down else "outage", name)

    def pause(self):
        """Resume the nodes that are paused or, if none is, pause one."""
        is_pausing = not self.paused
        for name in sorted(self.paused) or [self._pick(list(RECIPIENT))]:
            self.hospital.set_paused(name, is_pausing)
            self.paused ^= {name}
            self.note("pause" if is_pausing else "resumption", name)

    def back_up(self):
        self.backup = self.hospital.back_up(), deepcopy(self.record)
        self.note("backup")

    def restore(self):
        """Go back to the backup. The admin repeats the later erasures before resuming any node."""
        erased, (path, self.record) = self.record.erased, self.backup
        self.hospital.restore(path)
        self.paused = set(RECIPIENT)
        assert not Peer.objects.filter(paused=False), "A restored site may send at once."
        self.may_change |= set(self.population.owner)
        self.note("restore")
        self.score()
        self.deliver()
        for person in erased[len(self.record.erased) :]:
            self._erase(person)
