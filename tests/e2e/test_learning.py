import threading

from playwright.sync_api import expect

from classifier.labels import LABELS
from tests.support import phantom
from tests.support.browsing import serious_faults
from tests.support.films import film as learnable_film
from tests.support.phantom import film
from tests.support.running import UNGATED, Api
from tests.support.servers import until

FILMS = 150


def test_train_compare_activate_and_roll_back_while_uploads_go_on(new_site, visit):
    site = new_site(launcher=UNGATED).serve()
    site.add_person("lead", "admin")
    api, page = site.api("script"), visit(site, "lead")
    labels = {f"{seed}.png": LABELS[seed % 3] for seed in range(FILMS)}
    api.upload_batch(
        {
            name: phantom.png(learnable_film(label, seed // 3))
            for seed, (name, label) in enumerate(labels.items())
        }
    )
    sheet = "file,label\n" + "".join(f"{name},{label}\n" for name, label in labels.items())
    api.post(f"label-imports/{api.post('label-imports/', files={'file': sheet}).json()['id']}/apply/")
    before = api.scored()
    first, stop, uploads = before[0]["prediction"]["model_version"], threading.Event(), []

    def keep_uploading():
        colleague = Api(site, api.token)
        while not stop.wait(0.7):
            uploads.append(colleague.upload(film(1000 + len(uploads))))

    def version_of_a_new_film(seed):
        case = api.upload(film(seed))
        return until(lambda: api.json(f"cases/{case}/")["prediction"])["model_version"]

    (uploader := threading.Thread(target=keep_uploading)).start()
    try:
        page.goto("/models/")
        page.get_by_role("button", name="Train on our confirmed cases").click()
        expect(page.locator("#stage")).to_contain_text("Reading the training images")
        assert version_of_a_new_film(500) == first
        page.get_by_role("link", name="Compare it with the active version").click()
        expect(page.locator("#comparison h2")).to_have_text("Better")
        expect(page.locator("#comparison .matrix")).to_have_count(2)
        assert serious_faults(page) == []
        assert version_of_a_new_film(501) == first
        processes = site.pool_processes()

        page.get_by_role("button", name="Activate").click()
        expect(page.get_by_text("Site-trained model 1 now scores new images")).to_be_visible()
        second = version_of_a_new_film(502)
        page.get_by_role("button", name="Roll back to this").click()
        expect(page.get_by_text("Built-in model 1 now scores new images")).to_be_visible()
        assert version_of_a_new_film(503) == first
    finally:
        stop.set()
        uploader.join()

    cases = api.scored()
    assert second.startswith("site-")
    assert cases[:FILMS] == before
    assert len(cases) == FILMS + 4 + len(uploads)
    assert {case["prediction"]["model_version"] for case in cases} == {first, second}
    assert site.pool_processes() == processes
