"""A restored copy of a site tells no other system anything until an admin resumes its connections."""

from contextlib import closing

from playwright.sync_api import expect

from tests.support.pacs import Archive, c_store, instance
from tests.support.phantom import film
from tests.support.running import UNGATED, Api
from tests.support.servers import free_port, listens, until


def test_a_restored_site_is_paused_and_still_knows_what_was_erased(new_site, tmp_path, visit):
    live = new_site(launcher=UNGATED, CXRWEB_DICOM_PORT=str(port := free_port())).serve()
    until(lambda: listens(port))
    lead, clinician = live.api(), live.api("ward", "clinician")
    live.add_person("chief", "admin")
    with closing(Archive()) as archive:
        node = {"name": "PACS", "aet": "PACS", "host": "127.0.0.1", "port": archive.port, "sends": "all"}
        lead.post("peers/", json=node).raise_for_status()
        lead.post("webhooks/", json={"url": f"http://127.0.0.1:{free_port()}/"}).raise_for_status()
        assert c_store(port, instance(1)) == [0]
        erased = clinician.upload(film())
        lead.wait()
        cursor = clinician.json("changes/")["cursor"]
        lead.delete(f"cases/{erased}/").raise_for_status()
        live.run("backup", tmp_path / "site.zip")
        live.kill()

        archive.start()
        copy = new_site(bare=True, launcher=UNGATED)
        said = copy.run("restore", tmp_path / "site.zip").stdout
        lead, clinician = Api(copy.serve(), lead.token), Api(copy, clinician.token)
        # Scoring an upload takes far longer than the sweep needs to start sending.
        lead.upload(film(1))
        lead.wait()
        assert archive.received == []
        assert "are paused" in said
        assert [lead.json(f"{kind}/")["results"][0]["paused"] for kind in ("peers", "webhooks")] == [
            True,
            True,
        ]

        for person in (lead, clinician):
            changes = person.json("changes/", since=cursor)
            assert {"id": erased, "gone": True} in changes["changes"]
            assert (changes["restored"], person.json("changes/", since=changes["cursor"])["restored"]) == (
                True,
                False,
            )

        page = visit(copy, "chief")
        page.get_by_text("This site was restored from a backup").get_by_role("link", name="PACS").click()
        page.get_by_role("button", name="Resume").click()
        expect(page.get_by_text("PACS has been resumed")).to_be_visible()
        until(lambda: len(archive.received) == 2)
