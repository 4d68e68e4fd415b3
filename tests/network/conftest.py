import pytest

from classifier.network.scoring import Scorer


@pytest.fixture(scope="package")
def cpu_scorer(shipped, imagenet):
    return Scorer.load(shipped, imagenet)
