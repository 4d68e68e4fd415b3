import errno
import os
import stat

import pytest
from django.core.files.base import ContentFile

from cxrweb.storage.disk import DiskStorage


def test_a_file_and_every_folder_that_gains_an_entry_are_flushed(tmp_path, monkeypatch):
    flushed = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    (tmp_path / "cases").mkdir()

    DiskStorage(tmp_path).save("cases/ab/one/original", ContentFile(b"image"))

    changed = ("cases", "cases/ab", "cases/ab/one", "cases/ab/one/original")
    assert flushed == {(tmp_path / name).stat().st_ino for name in changed}


def test_a_share_that_cannot_flush_folders_takes_files_but_a_failing_disk_does_not(tmp_path, monkeypatch):
    def fail_on_folders(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail_on_folders)

    code = errno.EINVAL
    DiskStorage(tmp_path).save("first", ContentFile(b"image"))
    assert (tmp_path / "first").read_bytes() == b"image"

    code = errno.EIO
    with pytest.raises(OSError, match=os.strerror(code)):
        DiskStorage(tmp_path).save("second", ContentFile(b"image"))
