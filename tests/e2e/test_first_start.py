import base64
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from classifier.labels import LABEL_NAMES, LABELS
from tests.support.browsing import choose_files, wait_for_result
from tests.support.phantom import film
from tests.support.running import PASSWORD
from tests.support.servers import until

DROP = """([name, data]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.fromBase64(data)], name));
    document.getElementById("drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_from_first_start_to_the_dashboard_in_a_browser(new_site, visit, labelled_films, stack):
    site = new_site(stack, bare=True).serve()
    page = visit(site)
    first, second = (
        next(each for each in labelled_films if each[2] == label) for label in ("normal", "covid19")
    )

    page.goto(site.setup_link)
    page.get_by_label("Username").fill("lead")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    page.get_by_role("button", name="Create admin").click()
    choose_files(page, {first[0]: first[1]})
    wait_for_result(page)

    expect(page.locator("[data-readout]")).to_contain_text("W 255")
    expect(page.locator("#outcome")).to_contain_text("Not a diagnosis")
    page.get_by_text("How the image was prepared for the model").click()
    page.locator(".steps img").last.scroll_into_view_if_needed()
    expect(page.locator(".steps img").last).to_have_js_property("naturalWidth", 224)
    page.get_by_role("button", name=LABEL_NAMES[first[2]], exact=True).click()
    expect(page.locator("#reading")).to_contain_text("Normal by one read")

    page.get_by_role("link", name="Upload").click()
    page.wait_for_load_state()
    page.evaluate(DROP, [second[0], base64.b64encode(second[1]).decode()])
    wait_for_result(page)
    page.get_by_role("link", name="Dashboard").click()
    page.locator("#results tbody tr").first.get_by_role("button", name="COVID-19").click()

    expect(page.locator("#kappa")).to_contain_text("n = 2")
    called = [
        case["prediction"]["label"]
        for case in page.request.get("/api/v1/cases/?order=oldest").json()["results"]
    ]
    matrix = metrics.confusion_matrix(["normal", "covid19"], called, labels=LABELS)
    expect(page.locator(".matrix .cell")).to_have_text([str(count) for count in matrix.ravel()])
    kappa = metrics.cohen_kappa_score(["normal", "covid19"], called)
    expect(page.locator("#kappa .big")).to_contain_text(f"{abs(kappa):.2f}")
    assert page.goto(site.setup_link).status == 404


@pytest.mark.parametrize(
    ("stack", "engine"),
    [
        ("embedded", "int8"),
        ("redis", "int8"),
        ("hospital", "int8"),
        ("embedded", "keras"),
    ],
)
def test_the_same_through_the_api_with_scikit_learns_figures(new_site, labelled_films, stack, engine):
    site = new_site(stack).serve("--no-worker")
    api = site.api()
    truth = {api.upload(data, name): label for name, data, label in labelled_films}
    site.start_worker("--device", "cpu", "--engine", engine)

    cases = api.scored()
    for case in cases:
        assert api.post(f"cases/{case['id']}/reads/", json={"label": truth[case["id"]]}).status_code == 201
    figures = api.json("metrics/")

    assert all(("keras" in case["prediction"]["engine"]) == (engine == "keras") for case in cases)
    assert [sum(case["prediction"]["probabilities"].values()) for case in cases] == pytest.approx([1] * 30)
    pair = [truth[case["id"]] for case in cases], [case["prediction"]["label"] for case in cases]
    assert figures["n"] == 30
    assert figures["confusion_matrix"] == metrics.confusion_matrix(*pair, labels=LABELS).tolist()
    assert figures["kappa"]["value"] == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert figures["accuracy"]["value"] == pytest.approx(metrics.accuracy_score(*pair))
    assert figures["macro"]["f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))

    # By now the web process has served uploads and figures.
    libraries = " ".join(mapped.path for mapped in site.child("web").memory_maps())
    assert "numpy" in libraries
    assert not [runtime for runtime in ("tensorflow", "onnxruntime") if runtime in libraries]


def test_serve_keeps_to_loopback_keeps_no_message_restarts_a_child_and_stops_on_ctrl_c(new_site):
    site = new_site(bare=True).serve()
    site.wait_until_ready()
    web = site.child("web")
    assert {each.laddr.ip for each in web.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert (site.data / "secret_key").stat().st_mode & 0o077 == 0
    assert "Try another --port" in site.run("serve", "--port", site.port, check=False).stderr

    api = site.api()
    api.upload(film())
    api.scored()
    with closing(sqlite3.connect(site.data / "broker.sqlite3")) as broker:
        until(lambda: broker.execute("SELECT count(*) FROM kombu_message").fetchone() == (0,))

    web.kill()
    until(lambda: not web.is_running() and site.answers("/healthz"))
    family = site.family()
    site.server.send_signal(signal.SIGINT)

    assert site.server.wait(60) == 0
    until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in family))


def test_without_imagenet_cases_stay_queued_until_it_is_there(new_site, visit, tmp_path, imagenet):
    weights = tmp_path / "weights"
    weights.mkdir()
    site = new_site(CXRWEB_IMAGENET_DIR=str(weights)).serve()
    api = site.api()
    site.add_person("reader", "reviewer")
    case = api.upload(film())
    page = visit(site, "reader")

    expect(page.locator("#worker-banner")).to_contain_text("CXRWEB_IMAGENET_DIR")
    assert api.json(f"cases/{case}/")["status"] == "queued"
    assert not site.answers("/readyz")

    (weights / imagenet.name).symlink_to(imagenet)
    assert api.scored()[0]["prediction"]
    expect(page.locator("#worker-banner")).to_be_hidden()


def test_a_gpu_worker_without_a_gpu_is_an_error(new_site):
    done = new_site(PATH="").run("worker", "--device", "gpu", check=False)

    assert done.returncode
    assert "No GPU" in done.stderr
