"""The compose file's own commands, environment and health checks, run as plain processes."""

import re
import subprocess

import yaml

from tests.support.phantom import film
from tests.support.servers import ROOT, free_port, until

COMPOSE = (ROOT / "docker" / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def test_no_secret_has_a_default_and_ports_are_published_on_loopback():
    assert set(re.findall(r"\$\{(\w+):\?", COMPOSE)) == {
        "CXRWEB_SECRET_KEY",
        "POSTGRES_PASSWORD",
        "REDIS_PASSWORD",
    }
    assert ":-" not in COMPOSE
    assert [port for service in SERVICES.values() for port in service.get("ports", [])] == [
        "127.0.0.1:8000:8000",
        "${CXRWEB_DICOM_PUBLISH-127.0.0.1}:11112:11112",
        "${CXRWEB_HL7_PUBLISH-127.0.0.1}:2575:2575",
    ]
    assert all("healthcheck" in service for service in SERVICES.values())


def test_each_image_ends_as_a_user_and_the_gpu_one_has_one_tensorflow():
    dockerfile = (ROOT / "docker" / "Dockerfile").read_text()
    stages = {stage.split()[2]: stage for stage in dockerfile.split("\nFROM ")[1:]}
    targets = {service["build"]["target"] for service in SERVICES.values() if "build" in service}
    assert targets == {"cpu", "gpu"}
    assert all("\nUSER cxrweb" in stages[target] for target in targets)
    assert ("[gpu]" in stages["gpu"], "[train]" in stages["gpu"]) == (True, False)
    built = [service["image"] for service in SERVICES.values() if "build" in service]
    assert len(built) == len(set(built))


def test_the_services_work_together(new_site, postgres, redis):
    addresses = {
        "DATABASE_URL": postgres.new_database(),
        "REDIS_URL": redis.url,
        "CXRWEB_SECRET_KEY": "k" * 50,
        "CXRWEB_DICOM_HOST": "127.0.0.1",
        "CXRWEB_DICOM_PORT": str(free_port()),
    }
    environment = SERVICES["web"]["environment"] | addresses
    assert "${" not in str(environment)
    site = new_site(**environment)

    def here(words):
        return [word.replace("8000", str(site.port)).replace("0.0.0.0", "127.0.0.1") for word in words]

    def is_healthy(name):
        _, program, *arguments = here(SERVICES[name]["healthcheck"]["test"])
        command = [*site.launcher[: 2 if program == "cxrweb" else 1], *arguments]
        return subprocess.run(command, env=site.environment, capture_output=True).returncode == 0

    for name in ("web", "sweep", "dicom"):
        site.start(*here(SERVICES[name]["command"]))
    until(lambda: is_healthy("web"))
    assert not is_healthy("worker")
    site.start(*SERVICES["worker"]["command"])
    api = site.api()
    api.upload(film())

    assert api.scored()[0]["prediction"]
    assert is_healthy("worker")
    assert is_healthy("sweep")
    assert is_healthy("dicom")
