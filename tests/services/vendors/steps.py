from classifier.models import Peer, VendorProduct
from classifier.services.integrations import receiving
from tests.support import vendor_reports as sr


def deliver(data, **details):
    _, status, reason = receiving.receive(Peer.objects.get(), None, data, len(data), **details)
    assert not status, reason
    return reason


def send(study, *content, **changes):
    return deliver(sr.report(study, *content, **changes))


def scores(case):
    return {each.finding_id: (each.answer, each.value, each.positive) for each in case.scores.all()}


def map_latest(admin, *concepts, status=200, **rules):
    """Map the newest product. Each concept is its key and finding, and optionally its range and threshold."""
    names = ("key", "finding", "lowest", "highest", "threshold")
    given = {"suspected_is_positive": True, "unmentioned_is_absent": False, **rules}
    given["concepts"] = [dict(zip(names, each, strict=False)) for each in concepts]
    reply = admin.put(
        f"/api/v1/vendor-products/{VendorProduct.objects.first().pk}/", given, "application/json"
    )
    assert reply.status_code == status, reply.content
    return reply.json()
