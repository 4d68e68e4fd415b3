"""Measures how many vendor reports per second are parsed, received by C-STORE and remapped to findings."""

import argparse

from benchmarks import common
from classifier.dicomnet import vendor_reports
from tests.support import pacs
from tests.support import vendor_reports as sr
from tests.support.servers import free_port, listens, until

FINDINGS = (sr.EFFUSION, sr.PNEUMONIA, sr.PNEUMOTHORAX, "Nodule", "Fracture", "Opacity")
APPLY = """
import time
from classifier.services.vendors import mapping
admin, product = User.objects.create(username="mapper", role="admin"), VendorProduct.objects.get()
mapped = product.concepts.exclude(finding=None)
choices = {each.key: mapping.Choice(each.finding_id, 0, 1, 0.5) for each in mapped}
started = time.perf_counter()
mapping.save(admin, product, choices, True, False)
mapping.go_on(3600)
print(time.perf_counter() - started, Score.objects.count())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    parser.add_argument("--reports", type=int, default=1000)
    options = parser.parse_args()
    studies = range(1, (count := options.reports) + 1)
    reports = [sr.report(each, *(sr.scored(one, each % 100 / 100) for one in FINDINGS)) for each in studies]

    seconds = common.timed(lambda: list(map(vendor_reports.read, reports)))
    print(f"Read: {count / seconds:.0f} reports per second, each with {len(FINDINGS)} findings")
    with common.fresh_site(options.stack, CXRWEB_DICOM_PORT=str(port := free_port())) as site:
        site.serve("--no-worker")
        site.run("add_peer", "PACS", "--aet", "PACS", "--host", "127.0.0.1", "--port", 104)
        until(lambda: listens(port))
        pacs.c_store(port, *map(pacs.instance, studies))
        seconds = common.timed(lambda: pacs.c_store(port, *reports))
        linked = site.query("print(ReportedImage.objects.exclude(case=None).count())")
        print(f"Received on one association: {count / seconds:.0f} reports per second, {linked} linked")
        taken, scores = site.query(APPLY).split()
        print(f"A new mapping applied: {count / float(taken):.0f} reports per second, {scores} scores")


if __name__ == "__main__":
    main()
