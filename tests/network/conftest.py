import pytest

from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.scoring import Scorer


@pytest.fixture(scope="package")
def shipped():
    return Bundle.open(DEFAULT_BUNDLE)


@pytest.fixture(scope="package")
def cpu_scorer(shipped, imagenet):
    return Scorer.load(shipped, imagenet)
