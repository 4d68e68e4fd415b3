"""Corrections, addenda and withdrawals give the same labels in every order of arrival."""

import random
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import permutations

import pytest
from django.utils import timezone
from more_itertools import powerset

from classifier.models import Finding, RadiologyReport
from classifier.radiology.incoming import Unreadable
from classifier.services.labels import report_import
from classifier.services.radiology import intake, precedence, review
from classifier.sheets.dates import END_OF_DAY
from classifier.sheets.report_sheets import ReportSheet
from tests.support import records
from tests.support.report_texts import CLEAR, EFFUSION, HEDGED, PNEUMONIA, at, incoming, labels_of, send

ADDED = "There is a small right apical pneumothorax."
FINAL = {"text": PNEUMONIA, "hour": 1}
WITHDRAWN = {"text": "", "status": "withdrawn"}
# The versions of a report, and the labels for pneumonia, effusion and pneumothorax that they add up to.
HISTORIES = {
    "corrected": ([FINAL, {"text": EFFUSION, "status": "corrected", "hour": 2}], "absent present absent"),
    "corrected without times": (
        [{"text": PNEUMONIA}, {"text": EFFUSION, "status": "corrected"}],
        "absent present absent",
    ),
    "corrected twice": (
        [
            FINAL,
            {"text": CLEAR, "status": "corrected", "hour": 2},
            {"text": HEDGED, "status": "corrected", "hour": 3},
        ],
        "uncertain absent absent",
    ),
    "corrected twice under one signing time": (
        [
            {"text": CLEAR, "status": "corrected", "hour": 1, "sent_at": at(2)},
            {"text": HEDGED, "status": "corrected", "hour": 1, "sent_at": at(3)},
        ],
        "uncertain absent absent",
    ),
    "corrected back again": (
        [
            {"text": text, "status": "corrected", "sent_at": at(hour)}
            for hour, text in enumerate([CLEAR, PNEUMONIA, CLEAR])
        ],
        "absent absent absent",
    ),
    "withdrawn twice": (
        [
            each | {"sent_at": at(hour)}
            for hour, each in enumerate([{"text": CLEAR}, WITHDRAWN, {"text": PNEUMONIA}, WITHDRAWN])
        ],
        None,
    ),
    "withdrawn and corrected under one signing time": (
        [
            each | {"hour": 0, "sent_at": at(hour)}
            for hour, each in enumerate([FINAL, WITHDRAWN, {"text": EFFUSION, "status": "corrected"}])
        ],
        "absent present absent",
    ),
    "corrected after an addendum, under one signing time": (
        [
            {"text": ADDED, "status": "addendum", "hour": 0, "sent_at": at(1)},
            {"text": CLEAR, "status": "corrected", "hour": 0, "sent_at": at(2)},
        ],
        "absent absent absent",
    ),
    "a later copy as a PDF": (
        [FINAL, {"text": "", "unreadable": Unreadable.PDF, "hour": 2}],
        "present absent absent",
    ),
    "withdrawn days later under the first signing time": (
        [
            FINAL | {"sent_at": at(1)},
            {"text": EFFUSION, "status": "corrected", "hour": 2, "sent_at": at(2)},
            WITHDRAWN | {"hour": 1, "sent_at": at(70)},
        ],
        None,
    ),
    "reported again, in messages that all have one time": (
        [
            each | {"sent_at": at(9)}
            for each in (FINAL, WITHDRAWN | {"hour": 1}, {"text": EFFUSION, "hour": 3})
        ],
        "absent present absent",
    ),
    "revised after an addendum, all as final": (
        [FINAL, {"text": f"Addendum: {ADDED}", "hour": 2}, {"text": CLEAR, "hour": 3}],
        "absent absent absent",
    ),
    "a late preliminary": (
        [FINAL, {"text": CLEAR, "status": "preliminary", "hour": 5}],
        "present absent absent",
    ),
    "an addendum": ([FINAL, {"text": ADDED, "status": "addendum", "hour": 2}], "present absent present"),
    "an addendum sent as a correction": (
        [FINAL, {"text": f"Addendum: {ADDED}", "status": "corrected", "hour": 2}],
        "present absent present",
    ),
    "an addendum about no finding": (
        [FINAL, {"text": "The result was telephoned to the ward.", "status": "addendum", "hour": 2}],
        "present absent absent",
    ),
    "an addendum alone": ([{"text": ADDED, "status": "addendum"}], "- - present"),
    "an unreadable addendum": (
        [FINAL, {"text": "", "unreadable": Unreadable.PDF, "status": "addendum", "hour": 2}],
        "- - -",
    ),
    "corrected after an addendum": (
        [
            FINAL,
            {"text": ADDED, "status": "addendum", "hour": 2},
            {"text": CLEAR, "status": "corrected", "hour": 3},
        ],
        "absent absent absent",
    ),
    "withdrawn": ([FINAL, {"text": CLEAR, "status": "corrected", "hour": 2}, WITHDRAWN | {"hour": 3}], None),
    "withdrawn under its own time": ([FINAL, WITHDRAWN | {"hour": 1}], None),
    "withdrawn without times": ([{"text": PNEUMONIA}, WITHDRAWN], None),
    "reported again after a withdrawal": (
        [FINAL, WITHDRAWN | {"hour": 2}, {"text": EFFUSION, "hour": 3}],
        "absent present absent",
    ),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_every_order_of_arrival_gives_the_same_labels(name):
    versions, expected = HISTORIES[name]
    shuffler = random.Random(name)
    for trial in range(8):
        steps = [None, *(incoming(f"A{trial}", **each) for each in versions * 2)]
        shuffler.shuffle(steps)
        for report in steps:
            if report:
                intake.receive([report], "hl7")
            else:
                case = records.queued(accession=f"A{trial}")

        labels = labels_of(case)
        found = (labels or {}).get
        said = " ".join(found(code, "-") for code in ("pneumonia", "effusion", "pneumothorax"))
        assert (None if labels is None else said) == expected, steps


def test_a_message_that_is_sent_again_later_does_not_undo_its_withdrawal():
    case = records.queued(accession="A1")
    first = incoming("A1", PNEUMONIA, sent_at=at(1))
    intake.receive([first], "hl7")
    send("A1", **WITHDRAWN, sent_at=at(2))

    assert intake.receive([replace(first, sent_at=at(3))], "hl7") == ["repeat"]

    assert labels_of(case) is None
    assert RadiologyReport.objects.count() == 2


def test_silence_rules_out_every_finding_but_covid19_and_tuberculosis():
    case = records.queued(accession="A1")

    send("A1", CLEAR)

    silent = (
        "pneumonia",
        "opacity",
        "effusion",
        "pneumothorax",
        "nodule",
        "cardiomegaly",
        "edema",
        "atelectasis",
    )
    assert labels_of(case) == dict.fromkeys(silent, "absent")


def test_a_sheets_report_that_is_dated_today_can_be_withdrawn_today():
    case, now = records.queued(accession="A1"), timezone.now()
    intake.receive([incoming("A1", PNEUMONIA, issued_at=now + timedelta(hours=5))], "sheet")

    send("A1", **WITHDRAWN, issued_at=now + timedelta(minutes=1))

    assert labels_of(case) is None


@pytest.mark.parametrize("signed", [None, at(1), datetime.combine(at(1), END_OF_DAY)])
def test_a_sheets_copy_does_not_bring_a_withdrawn_report_back(signed):
    case = records.queued(accession="A1")
    send("A1", **FINAL)
    send("A1", **WITHDRAWN, hour=2)

    intake.receive([incoming("A1", PNEUMONIA.replace(". ", ".\n"), issued_at=signed)], "sheet")

    assert labels_of(case) is None


def test_an_older_version_does_not_bring_back_an_undated_one_that_was_withdrawn():
    case = records.queued(accession="A1")
    send("A1", PNEUMONIA)
    send("A1", **WITHDRAWN, hour=5)

    send("A1", CLEAR, hour=1)

    assert labels_of(case) is None


def test_importing_a_sheet_again_with_dates_dates_its_reports_and_keeps_their_corrections(admin):
    case = records.scored(accession="A1")
    intake.receive([incoming("A1", CLEAR)], "sheet")
    review.correct(admin.user, case, case.reported.report.uuid, Finding.objects.get(code="nodule"), "present")

    intake.receive([incoming("A1", CLEAR, hour=1)], "sheet")

    summary = records.fresh(case).reported
    assert (summary.written_at, summary.labels["nodule"]) == (at(1), "present")
    assert review.show(admin.user, case).labels == summary.labels


def row(text, status="final", is_dated=True):
    day = timezone.localtime(at(12)).date()
    return "sheet", incoming(
        "A1", text, status, issued_at=datetime.combine(day, END_OF_DAY) if is_dated else None
    )


def message(text, status="final", **times):
    return "hl7", incoming("A1", text, status, **times)


FIXED_TWICE = [
    message(EFFUSION, hour=11),
    message(PNEUMONIA, "corrected", hour=12),
    message(CLEAR, "corrected", hour=13),
]


@pytest.mark.parametrize(
    ("arrivals", "pneumonia"),
    [
        ([row(PNEUMONIA), message("", "withdrawn", hour=12, sent_at=at(80))], None),
        ([row(PNEUMONIA, "corrected"), message(CLEAR, "corrected", hour=12, sent_at=at(80))], "absent"),
        ([row(PNEUMONIA, is_dated=False), message("", "withdrawn", hour=12), row(PNEUMONIA)], None),
        ([*FIXED_TWICE, row(PNEUMONIA, "corrected", is_dated=False)], "absent"),
        ([message(CLEAR), message("", "withdrawn"), message(PNEUMONIA), row(CLEAR)], "present"),
    ],
)
def test_an_export_that_overlaps_a_feed_does_not_overrule_it(arrivals, pneumonia):
    case = records.queued(accession="A1")

    for route, report in arrivals:
        intake.receive([report], route)

    assert (labels_of(case) or {}).get("pneumonia") == pneumonia


def test_a_reviewers_correction_lapses_with_the_text_that_it_corrected(admin):
    case = records.scored(accession="A1")
    send("A1", CLEAR, hour=1)
    send("A1", ADDED, "addendum", hour=3)
    review.correct(
        admin.user, case, case.reported.report.uuid, Finding.objects.get(code="pneumonia"), "uncertain"
    )
    assert labels_of(case)["pneumonia"] == "uncertain"

    send("A1", PNEUMONIA, "corrected", hour=2)

    assert (labels_of(case)["pneumonia"], labels_of(case)["pneumothorax"]) == ("present", "present")


def labels_after(arrivals, accession="A1"):
    """Return the labels for pneumonia and pneumothorax once these versions have arrived, one at a time."""
    case = records.queued(accession=accession)
    for route, report in arrivals:
        intake.receive([replace(report, accessions=(accession,))], route)
    labels = labels_of(case)
    return labels and f"{labels.get('pneumonia')} {labels.get('pneumothorax')}"


def exported(text, status="final", hour=None):
    """Return a sheet's row. Its line breaks differ from a message's, so the two are not exact repeats."""
    return "sheet", incoming("A1", text.replace(". ", ".\n"), status, hour=hour)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([(PNEUMONIA, "final"), (CLEAR, "final")], "absent absent"),
        ([(PNEUMONIA, "corrected"), (HEDGED, "corrected"), (CLEAR, "corrected")], "absent absent"),
        ([(CLEAR, "corrected"), (ADDED, "addendum")], "absent present"),
        ([(PNEUMONIA, "final"), (ADDED, "addendum"), (CLEAR, "corrected")], "absent absent"),
        ([(PNEUMONIA, "final"), ("", "withdrawn"), (CLEAR, "final")], "absent absent"),
        ([(PNEUMONIA, "final"), (CLEAR, "final"), ("", "withdrawn")], None),
        ([("", "withdrawn"), (PNEUMONIA, "final")], None),
    ],
)
def test_adding_dates_to_some_undated_versions_keeps_their_order(history, expected):
    undated = [exported(*each) for each in history]
    dated = [exported(*each, hour=hour) for hour, each in enumerate(history) if each[0]]

    for trial, some in enumerate(powerset(dated)):
        assert labels_after([*undated, *some], f"A{trial}") == expected, some


def test_a_dated_export_of_a_whole_history_keeps_the_report_that_followed_a_withdrawal():
    history = [(PNEUMONIA, "final"), ("", "withdrawn"), (CLEAR, "final")]
    dated = [exported(*each, hour=hour) for hour, each in enumerate(history)]

    assert labels_after([*(exported(*each) for each in history), *dated]) == "absent absent"


@pytest.mark.parametrize(
    ("arrivals", "expected"),
    [
        ([exported(PNEUMONIA), message("", "withdrawn"), message(PNEUMONIA)], None),
        ([exported(PNEUMONIA), message(CLEAR), message(PNEUMONIA)], "absent absent"),
        ([message(PNEUMONIA, hour=1), message(CLEAR), exported(PNEUMONIA)], "absent absent"),
    ],
)
def test_an_undated_copy_by_another_route_changes_nothing(arrivals, expected):
    assert labels_after(arrivals) == expected


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ([exported(text, hour=hour) for hour, text in enumerate([CLEAR, PNEUMONIA, CLEAR])], "absent absent"),
        (
            [exported(CLEAR, hour=1), exported("", "withdrawn", 2), exported(CLEAR, hour=3)],
            "absent absent",
        ),
        (
            [
                message(CLEAR, sent_at=at(1)),
                message("", "withdrawn", sent_at=at(2)),
                message(CLEAR, sent_at=at(3)),
            ],
            None,
        ),
        (
            [
                message(PNEUMONIA, hour=0),
                message(CLEAR, hour=1),
                message(ADDED, "addendum", hour=2),
                message(CLEAR, hour=3),
            ],
            "absent present",
        ),
    ],
    ids=["restored", "signed again after a withdrawal", "sent again", "signed again after an addendum"],
)
def test_a_text_that_recurs_gives_the_same_labels_in_every_order(versions, expected):
    for trial, arrivals in enumerate(permutations(versions)):
        assert labels_after(arrivals, f"A{trial}") == expected, arrivals


def test_an_addendum_that_is_exported_with_two_dates_is_shown_once(admin):
    arrivals = [exported(CLEAR, hour=1), exported(ADDED, "addendum", 2), exported(ADDED, "addendum", 3)]
    case = records.scored(accession="A1")

    intake.receive([report for _, report in arrivals], "sheet")

    assert [each.report.status for each in review.show(admin.user, case).current] == ["final", "addendum"]


@pytest.mark.parametrize("signed", ["2026-03-02 14:00", ""])
def test_a_corrected_row_does_not_supersede_its_own_addendum(signed):
    case = records.queued(accession="A1")
    header = "accession,status,report,signed date,addendum,addendum_date"
    sheet = ReportSheet.read(f"{header}\nA1,addended,{CLEAR},{signed},{ADDED},2026-03-02".encode())

    report_import.apply(None, sheet)

    assert (labels_of(case)["pneumonia"], labels_of(case)["pneumothorax"]) == ("absent", "present")


def test_versions_with_different_times_count_alike_in_every_order():
    shuffler = random.Random(22)
    for _ in range(2000):
        versions = [
            RadiologyReport(
                route=shuffler.choice(["hl7", "sheet"]),
                status=(status := shuffler.choice(["final", "final", "corrected", "addendum", "withdrawn"])),
                is_addendum=status == "addendum",
                wording={"withdrawn": "", "addendum": shuffler.choice("yz")}.get(
                    status, shuffler.choice("ab")
                ),
                issued_at=at(hour),
            )
            for hour in range(shuffler.randint(2, 6))
        ]
        outcomes = set()
        for _ in range(4):
            shuffler.shuffle(versions)
            for key, version in enumerate(versions):
                version.pk, version.received_at = key, at(100 + key)
            outcomes.add(tuple(each.issued_at for each in precedence.counting(versions)))
        assert len(outcomes) == 1, [
            (each.route, each.status, each.wording, each.issued_at) for each in versions
        ]


def test_an_undated_row_with_a_dated_addendum_supersedes_an_earlier_undated_row():
    case = records.queued(accession="A1")
    header = "accession,status,report,addendum,addendum_date"

    for cells in (f"{PNEUMONIA},,", f"{CLEAR},{ADDED},2026-03-02"):
        report_import.apply(None, ReportSheet.read(f"{header}\nA1,addended,{cells}".encode()))

    assert (labels_of(case)["pneumonia"], labels_of(case)["pneumothorax"]) == ("absent", "present")


@pytest.mark.parametrize("hour", [None, 3])
def test_exporting_an_addended_report_keeps_the_addendum_that_a_feed_sent(hour):
    feed = [message(CLEAR, hour=1), message(ADDED, "addendum", hour=2)]
    export = [exported(CLEAR, "corrected", hour), exported(ADDED, "addendum", hour)]

    assert labels_after([*feed, *export]) == "absent present"
