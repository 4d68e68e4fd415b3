"""The menu. Each role's daily pages come first, and the other pages are grouped by job."""

from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from classifier.models import Role
from classifier.services.monitoring import alerts

TITLES = {
    "upload": "Upload",
    "cases": "Cases",
    "triage": "Triage",
    "worklist": "Read",
    "dashboard": "Dashboard",
    "validations": "Validations",
    "monitoring": "Monitoring",
    "radiology_reports": "Radiology reports",
    "disagreements": "Disagreements",
    "batches": "Batches",
    "labels": "Import labels",
    "models": "Models",
    "vendors": "Vendors",
    "connections": "Connections",
    "findings": "Findings",
    "users": "Users",
    "settings": "Settings",
    "status": "Status",
    "audit": "Audit trail",
}
# These entries are the case list with some filters, the first of which identifies the entry.
LISTS = {
    "disagreements": [("disagreements", "true"), ("reference", "report"), ("confirmed_label", "none")],
    "triage": [("order", "triage"), ("confirmed_label", "none"), ("actionable", "true")],
}
DAILY = ("upload", "cases", "triage", "worklist", "dashboard")
LABELLING = ("disagreements", "radiology_reports", "labels", "batches")
EVALUATING = ("validations", "models", "monitoring")
ADMINISTRATION = "Administer"
MENUS: dict[str, dict[str, tuple[str, ...]]] = {
    Role.CLINICIAN: {"": ("upload", "cases", "triage", "batches", "models")},
    Role.REVIEWER: {"": DAILY, "Evaluate models": EVALUATING, "Collect labels": LABELLING},
    Role.ADMIN: {
        "": DAILY,
        "Evaluate models": (*EVALUATING, "vendors"),
        "Collect labels": LABELLING,
        ADMINISTRATION: ("connections", "users", "findings", "settings", "status", "audit"),
    },
}


@dataclass(frozen=True)
class Link:
    name: str
    title: str
    url: str
    current: bool
    count: int


def groups_for(request: Any) -> list[dict[str, Any]]:
    shown_list = next((name for name, query in LISTS.items() if query[0] in request.GET.items()), "cases")

    def link(name: str) -> Link:
        url = reverse("cases", query=LISTS[name]) if name in LISTS else reverse(name)
        is_here = request.path.startswith(url.partition("?")[0])
        current = is_here and (name not in ("cases", *LISTS) or name == shown_list)
        return Link(
            name, TITLES[name], url, current, alerts.open_alerts().count() if name == "monitoring" else 0
        )

    groups = {title: list(map(link, names)) for title, names in MENUS[request.user.role].items()}
    return [
        {
            "title": title,
            "links": links,
            "open": any(each.current or each.count for each in links),
            "is_everyday": title != ADMINISTRATION,
        }
        for title, links in groups.items()
    ]
