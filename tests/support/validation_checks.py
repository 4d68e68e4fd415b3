"""What must hold for every validation and frozen report after each step of a `ValidationHistory`."""

import hashlib
import re
from collections import Counter

from classifier.models import Case, Copy, Report, Validation
from classifier.services.validations import data
from tests.support.validation_history import TARGETS

LEFT_OUT = ("excluded", "disputed", "no_reference", "unreadable")
CASE_ID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ValidationChecks:
    def __init__(self, steps):
        self.steps, self.history, self.hospital = steps, steps.history, steps.hospital

    def __call__(self, step, cases):
        record = self.history.record
        # Map each id to its current case. The id of a copy maps to the case that the copy was joined to.
        leads_to = {str(each.uuid): str(each.uuid) for each in cases}
        leads_to |= {str(copy): str(case) for copy, case in Copy.objects.values_list("uuid", "case__uuid")}
        for validation in record.validations:
            self.check_every_image_is_accounted_for(validation, leads_to)
            self.check_result_changes_only_by_amendment(validation)
        for uuid, frozen in record.reports.items():
            self.check_report_changes_only_by_erasure(uuid, frozen)
            self.history.happened[f"{step} after a freeze"] += 1
            self.history.happened["frozen case joined"] += any(
                leads_to.get(each, each) != each for each in frozen.lines_by_case
            )
        self.steps.amended, self.steps.just_read = None, set()

    def check_every_image_is_accounted_for(self, validation, leads_to):
        path = f"validations/{validation.pk}/cohort/"
        entries = self.hospital.reply("lead", "get", path, {"page_size": 500}).json()["results"]
        assert len(entries) == len(validation.cohort), f"{entries} is not the whole cohort."
        erased = validation.cohort & self.history.record.erased_ids
        remaining = {leads_to[each] for each in validation.cohort - erased}
        validation.listed = {each["case"]: each for each in entries if not each["removed"]}
        assert validation.listed.keys() == remaining, f"{entries} should list {remaining}."
        for entry in entries:
            case, cause = entry["case"], entry["removed"]
            if cause == "erased":
                assert case in self.history.record.erased_ids, f"{case} was not erased."
            elif cause:
                assert cause == "duplicate", entry
                assert leads_to.get(case) in remaining or case in erased, f"{case} is not a copy."
            else:
                assert sorted(entry["standings"]) == sorted(TARGETS), entry
                for standing in entry["standings"].values():
                    assert standing in ("counted", *LEFT_OUT), entry
                    assert (standing == "excluded") == bool(entry["exclusion"]), entry
            self.history.happened.update(f"listed as {e}" for e in (cause, *entry["standings"].values()) if e)

    def check_result_changes_only_by_amendment(self, validation):
        """Compare each member's standing, reference and models' results with those before this step."""
        stored = Validation.objects.get(pk=validation.pk)
        members, result = dict(stored.members.values_list("case", "pk")), {}
        for target, films in data.films_of(stored).items():
            for film in films:
                member, listed = members[film.case.pk], validation.listed[str(film.case.uuid)]
                assert listed["standings"][target] == film.standing, f"{listed} counts as {film.standing}."
                assert listed["exclusion"] == validation.exclusions.get(member, ""), listed
                result[member, target] = film.standing, film.reference, film.models
        changed = {
            key: (before, result[key])
            for key, before in validation.result.items()
            if result.get(key, before) != before and key[0] not in self.steps.just_read
        }
        amendments = list(stored.amendments.values_list("change", flat=True))
        new = [change.split()[0] for change in amendments[validation.amendments :]]
        is_amended = self.steps.amended == validation.pk
        assert len([each for each in new if each not in ("Removed", "Replaced", "Gave")]) == is_amended, (
            amendments
        )
        assert ("Removed" in new) == bool(validation.result.keys() - result.keys()), amendments
        assert is_amended or {"Replaced", "Gave"} & set(new) or not changed, (
            f"Validation {validation.pk} changed by itself: {changed}"
        )
        for before, after in changed.values():
            self.history.happened["reference amended"] += before[1] != after[1]
            self.history.happened["score amended"] += before[2] != after[2]
        validation.result, validation.amendments = result, len(amendments)

    def check_report_changes_only_by_erasure(self, uuid, frozen):
        report, export = Report.objects.get(uuid=uuid), self._export(uuid)
        if not frozen.export:
            self._check_new_report(report, frozen, export)
        assert (report.body, report.figures) == (frozen.body, frozen.figures), f"Report {uuid} changed."
        erased = frozen.lines_by_case.keys() & self.history.record.erased_ids
        gone = {line for case in erased for line in frozen.lines_by_case[case]}
        expected = b"".join(line for line in frozen.export.splitlines(keepends=True) if line not in gone)
        assert export == expected, f"The export of report {uuid} changed."
        if len(erased) != frozen.erased:
            self._check_what_it_says(report, frozen, len(erased))

    def _export(self, uuid):
        return b"".join(self.hospital.reply("lead", "get", f"reports/{uuid}/export/").streaming_content)

    def _check_what_it_says(self, report, frozen, erased):
        page = self.hospital.page("lead", report.get_absolute_url())
        shown = self.hospital.reply("lead", "get", f"reports/{report.uuid}/").json()
        assert frozen.body in page, "The page lacks the report's body."
        assert (shown["figures"], shown["erased"]) == (frozen.figures, erased), shown
        assert hashlib.sha256(frozen.export).hexdigest() in page, "The export's checksum is not printed."
        notice = re.search(r"(\d+) cases? ha(?:s|ve) been erased since this report was frozen", page)
        assert int(notice[1] if notice else 0) == erased, f"The page does not say that {erased} were erased."
        frozen.erased = erased
        if erased:
            self.history.happened[
                f"rows erased from a {'validation' if frozen.validation else 'dashboard'}"
            ] += 1

    def _check_new_report(self, report, frozen, export):
        """Keep the export. Check that a validation's flow adds up, and agrees with its list and its rows."""
        frozen.export, frozen.body = export, report.body
        for line in export.splitlines(keepends=True)[1:]:
            frozen.lines_by_case.setdefault(CASE_ID.search(line)[0].decode(), []).append(line)
        if not (validation := frozen.validation):
            labelled = Case.objects.exclude(confirmed_label="").values_list("uuid", flat=True)
            assert frozen.lines_by_case.keys() == set(map(str, labelled)), "It lacks a labelled case."
            return
        assert frozen.lines_by_case.keys() == validation.listed.keys(), "Its rows are not its cohort."
        for finding in frozen.figures["findings"]:
            flow, target = finding["flow"], finding["target"]
            listed = Counter(each["standings"][target] for each in validation.listed.values())
            assert listed == Counter({name: flow[name] for name in ("counted", *LEFT_OUT)}), flow
            assert flow["gone"] + listed.total() == flow["cohort"] == len(validation.cohort), flow
            (model,) = (each for each in frozen.figures["models"] if each["target"] == target)
            assert model["summary"]["n"] + model["not_scored"] == flow["counted"], (model, flow)
