import numpy as np
import pytest

from classifier.imaging import rendering
from classifier.imaging.preprocessing import shrink
from classifier.models import Case
from classifier.services.shared import files
from classifier.services.worker import backfill
from tests.support import phantom, records

FRAMED = np.pad(phantom.chest(), [(60, 0), (200, 30)], constant_values=255)


@pytest.fixture
def pair(worker, admin):
    ids = [records.upload(admin, phantom.png(each), "a.png") for each in (phantom.chest(), FRAMED)]
    records.work(worker)
    return [Case.objects.get(uuid=each) for each in ids]


def test_a_framed_film_has_the_plain_ones_result_summary_and_pictures(pair, admin):
    plain, framed = pair
    assert framed.result.probabilities == plain.result.probabilities
    assert bytes(framed.result.summary.filters) == bytes(plain.result.summary.filters)
    assert np.frombuffer(framed.result.summary.filters, "<f2").shape == (512,)
    assert framed.result.overlay.heat_box[0] > plain.result.overlay.heat_box[0] + 0.15

    def picture(case, path):
        return rendering.from_png(admin.get(f"/cases/{case.uuid}/{path}").content).astype(int)

    assert np.array_equal(picture(plain, "thumbnail.png"), picture(framed, "thumbnail.png"))
    assert np.abs(picture(plain, "steps/outline.png") - picture(framed, "steps/outline.png")).mean() < 1


def test_a_case_stored_without_a_frame_is_framed_for_another_version(pair, worker):
    plain, framed = pair
    framed.frame = None
    files.write(framed.small_key, rendering.to_png(shrink(FRAMED)))

    ((_, score),) = backfill.scores_of([framed], worker.active_model())

    assert score.probabilities == tuple(plain.result.probabilities.values())
