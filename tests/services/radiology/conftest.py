import pytest

from classifier.services import blinding


@pytest.fixture(autouse=True)
def _site(site):
    """Give every test here a site."""


@pytest.fixture
def admin(admin):
    """Return an admin who does not read blind, as a new admin's account starts."""
    blinding.set_reads_blind(admin.user, False)
    return admin
