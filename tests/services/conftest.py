from contextlib import ExitStack, closing

import pytest

from tests.support.pacs import Archive


@pytest.fixture
def new_archive(site, settings):
    settings.DICOM_PORT, settings.PULL_PAUSE = 11112, settings.PULL_PAUSE * 0
    with ExitStack() as archives:
        yield lambda *classes: archives.enter_context(closing(Archive(*classes)))


@pytest.fixture
def archive(new_archive):
    return new_archive()
