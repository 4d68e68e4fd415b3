"""Tests that a search lists all of a day's studies, or reports that the list may be incomplete."""

import random
from contextlib import closing
from datetime import date

import pytest

from classifier.dicomnet import client, searching
from tests.support.pacs import instance
from tests.support.quirky_archive import QuirkyArchive, study

LIMIT = 12


@pytest.fixture
def archive(monkeypatch):
    monkeypatch.setattr(searching, "SMALLEST_LIKELY_LIMIT", LIMIT)
    with closing(QuirkyArchive()) as archive:
        yield archive


def connected(archive):
    return client.link(client.Route("CXRWEB", "PACS", "127.0.0.1", archive.port, 30), client.QUERY_CLASSES)


def search(archive):
    with connected(archive) as link:
        studies = searching.by_day(link, date(2021, 5, 6))
    listed = {each.StudyInstanceUID for each in studies.found}
    radiographs = {each["StudyInstanceUID"] for each in archive.series if each["Modality"] != "CT"}
    return radiographs <= listed, studies.may_be_incomplete


def fill(archive, count, time_of=lambda dice: f"{dice.randrange(24):02}{dice.randrange(60):02}30", cts=0.5):
    dice = random.Random(count)
    for number in range(count):
        archive.series.append(
            study(number, time_of(dice), "CT" if number < count * cts else dice.choice(["CR", "XR"]))
        )


@pytest.mark.parametrize("status", [0, 0xFE00, 0xA700, 0xC000], ids=hex)
@pytest.mark.parametrize("quirk", ["none", "ignores the time", "ignores the modality", "has no times"])
def test_a_limited_archive_is_asked_narrower_questions(archive, status, quirk):
    archive.limit, archive.limit_status = LIMIT, status
    archive.ignored_keys = {
        "ignores the time": {"StudyTime"},
        "ignores the modality": {"ModalitiesInStudy"},
    }.get(quirk, set())
    fill(archive, 28, **{"time_of": lambda _: ""} if quirk == "has no times" else {})
    assert search(archive) == (True, False)


@pytest.mark.parametrize("status", [0, 0xFE00, 0xA700], ids=hex)
@pytest.mark.parametrize("time_of_day", ["", "000000", "101530"])
def test_a_list_that_cannot_be_completed_says_so(archive, status, time_of_day):
    archive.limit, archive.limit_status = LIMIT, status
    fill(archive, LIMIT + 2, lambda _: time_of_day, cts=0)
    for each in archive.series:
        each["Modality"] = "CR"
    assert search(archive) == (False, True)


@pytest.mark.parametrize(("count", "most_queries"), [(3, 1), (30, 3)])
def test_an_archive_without_a_limit_is_asked_little(archive, count, most_queries):
    fill(archive, count)
    assert (search(archive), archive.requests.total()) == ((True, False), most_queries)


def test_an_archive_that_refuses_everything_is_not_asked_for_ever(archive):
    archive.quirk_of = lambda *_: 0xA700
    with pytest.raises(client.Busy):
        search(archive)
    assert archive.requests.total() < 50


@pytest.mark.parametrize(
    ("modalities", "wanted"),
    [(["XR", "RX", "OT", "SR"], [0, 1, 2]), (["CT", "OT", "CR"], [2]), (["CT", "SC"], [])],
)
def test_every_modality_that_an_upload_may_have_is_pulled(archive, modalities, wanted):
    archive.series = [study(n, modality=each, StudyInstanceUID="2.25.1") for n, each in enumerate(modalities)]
    with connected(archive) as link:
        assert searching.chest_series(link, "2.25.1") == [f"2.25.2{n}" for n in wanted]
        assert searching.may_have_radiographs(searching.by_accession(link, "ACC0000").found[0]) == bool(
            wanted
        )


def test_one_busy_answer_does_not_hide_a_silent_limit(archive):
    archive.limit, archive.quirk_of = LIMIT + 1, lambda _level, _study, earlier: None if earlier else 0xA700
    fill(archive, 40, cts=0)
    assert search(archive) == (True, False)


def test_radiographs_without_a_time_are_found_beyond_the_limit(archive):
    archive.limit = LIMIT
    fill(archive, LIMIT + 4, cts=1)
    archive.series.append(study(99))
    assert search(archive) == (True, False)


def test_an_archive_that_turns_busy_is_not_said_to_have_a_limit(archive):
    archive.quirk_of = lambda _level, _study, earlier: 0xA700 if earlier else None
    fill(archive, 20)
    with pytest.raises(client.Busy):
        search(archive)


@pytest.mark.parametrize(
    ("status", "cause"), [(0xA701, "busy"), (0xA702, "could not send"), (0xC001, "the failure 0xC001")]
)
def test_a_move_that_fails_names_the_cause_that_the_archive_gave(archive, listen, status, cause):
    archive.add(instance(1))
    archive.receiver_port, archive.quirk_of = listen().port, lambda *_: status
    (series,) = archive.series
    keys = {key: series[key] for key in ("StudyInstanceUID", "SeriesInstanceUID")}
    with connected(archive) as link, pytest.raises((client.Busy, client.Rejected), match=cause):
        link.move("SERIES", 30, **keys)
