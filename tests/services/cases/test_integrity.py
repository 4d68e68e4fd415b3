"""Lost and damaged files, and the cache of viewer images."""

import io
import zipfile
from datetime import timedelta

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from classifier.imaging import decoding
from classifier.models import CachedPicture, Case, SiteSettings
from classifier.services.cases import pictures, retention
from classifier.services.shared import files
from classifier.services.worker import backfill, derived_files
from tests.support import records
from tests.support.phantom import film


@pytest.fixture
def case(worker, admin):
    records.upload(admin, film(), "a.png")
    records.work(worker)
    return Case.objects.get()


def damage(key):
    data = bytearray(files.read(key))
    data[len(data) // 2] ^= 1
    files.write(key, bytes(data))


def view(admin, case, worker):
    first = admin.get(f"/cases/{case.uuid}/pixels")
    while derived_files.make_next(worker.id):
        pass
    return first.status_code, admin.get(f"/cases/{case.uuid}/pixels").status_code


def verify():
    call_command("verify", stdout=(output := io.StringIO()))
    return output.getvalue()


def test_a_damaged_original_is_not_scored_and_sending_it_again_heals_it(worker, admin):
    uuid = records.upload(admin, film())
    damage(Case.objects.get().original_key)
    records.work(worker)
    assert (Case.objects.get().status, Case.objects.get().reason) == ("failed", files.LOST)

    assert records.upload(admin, film()) == uuid
    records.work(worker)
    assert Case.objects.get().status == "scored"


@pytest.mark.parametrize("harm", [damage, lambda key: files.remove([key])])
def test_a_lost_original_is_named_everywhere_until_it_is_sent_again(case, admin, worker, harm):
    harm(case.original_key)
    assert admin.get(f"/api/v1/cases/{case.uuid}/original/").status_code == 409
    assert view(admin, case, worker) == (202, 409)
    with pytest.raises(CommandError, match="Images lost: 1 of 1"):
        verify()

    records.upload(admin, film())
    assert b"".join(admin.get(f"/api/v1/cases/{case.uuid}/original/").streaming_content) == film()
    assert view(admin, case, worker) == (202, 200)
    assert "None is lost" in verify()


@pytest.mark.parametrize("harm", [lambda key: files.write(key, b"x"), lambda key: files.remove([key])])
@pytest.mark.parametrize("noticed_by", ["a page", "verify", "another version"])
def test_a_lost_small_picture_is_made_again(case, admin, worker, harm, noticed_by):
    before = files.small_picture(case)
    harm(case.small_key)
    if noticed_by == "a page":
        assert admin.get(f"/cases/{case.uuid}/thumbnail.png").status_code == 404
    elif noticed_by == "verify":
        assert "will be made again" in verify()
    else:
        assert len(backfill.scores_of([case], worker.active_model())) == 1
    derived_files.make_next(worker.id)
    assert np.array_equal(files.small_picture(case), before)


def test_a_backup_needs_no_small_picture_and_names_a_damaged_original(case, tmp_path):
    files.remove([case.small_key])
    call_command("backup", tmp_path / "one.zip")
    damage(case.original_key)
    with pytest.raises(CommandError, match="missing or damaged"):
        call_command("backup", tmp_path / "two.zip", stderr=(errors := io.StringIO()))
    assert case.original_key in errors.getvalue()
    assert "tables/classifier.case.jsonl" in zipfile.ZipFile(tmp_path / "two.zip").namelist()


def test_pictures_are_made_on_request_and_the_least_used_go_first(case, admin, worker, settings):
    records.upload(admin, film(1))
    records.work(worker)
    other = Case.objects.latest("pk")
    assert not files.exists(case.picture_key)
    assert view(admin, case, worker) == view(admin, other, worker) == (202, 200)
    CachedPicture.objects.update(used_at=timezone.now() - timedelta(days=1))
    assert view(admin, case, worker) == (200, 200)

    settings.PICTURE_CACHE_BYTES = case.cached_picture.size
    pictures.evict()
    assert [files.exists(each.picture_key) for each in (case, other)] == [True, False]
    assert view(admin, other, worker) == (202, 200)


@pytest.mark.parametrize("original", ["damaged", "past its period"])
def test_the_last_picture_of_a_film_is_never_dropped(case, admin, worker, settings, original):
    if original == "damaged":
        view(admin, case, worker)
        damage(case.original_key)
    else:
        SiteSettings.objects.update(keep_originals_days=1)
        Case.objects.update(created_at=timezone.now() - timedelta(days=2))
        retention.remove_old_originals()
        CachedPicture.objects.update(status="failed", used_at=timezone.now() - timedelta(days=1))
        retention.remove_old_originals()
        assert not records.fresh(case).original_removed
        derived_files.make_next(worker.id)
        retention.remove_old_originals()
        assert records.fresh(case).original_removed

    settings.PICTURE_CACHE_BYTES = 0
    pictures.evict()
    assert view(admin, case, worker) == (200, 200)


def test_an_original_outlives_its_period_until_a_damaged_picture_is_made_again(case, admin, worker):
    view(admin, case, worker)
    whole = files.read(case.picture_key)
    damage(case.picture_key)
    SiteSettings.objects.update(keep_originals_days=1)
    Case.objects.update(created_at=timezone.now() - timedelta(days=2))

    retention.remove_old_originals()
    assert files.is_intact(case)
    derived_files.make_next(worker.id)
    retention.remove_old_originals()
    assert (records.fresh(case).original_removed, files.read(case.picture_key)) == (True, whole)


def test_a_film_that_finds_no_memory_can_be_retried(worker, admin, monkeypatch):
    monkeypatch.setitem(decoding._READERS, "PNG", lambda *_: np.empty(2**62, np.uint8))
    records.upload(admin, film())
    records.work(worker)
    assert Case.objects.get().status == "failed"
    assert "too little free memory" in Case.objects.get().reason
