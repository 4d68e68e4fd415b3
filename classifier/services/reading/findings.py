"""Adding findings, and choosing which ones routine reading asks about."""

from django.core.exceptions import ValidationError
from django.db.models import Max, QuerySet

from classifier.labels import LABELS, OTHER_FINDING, UNREADABLE
from classifier.models import Action, Finding, User
from classifier.services.reading.rules import MOST_FINDINGS
from classifier.services.shared import audit
from classifier.services.shared.locks import case_lock
from classifier.sheets.label_sheets import COLUMNS
from classifier.sheets.tables import squeeze

# Columns in imported spreadsheets are matched by a finding's code or name, so a finding cannot use a heading
# that already has another meaning.
RESERVED = {
    *("classes", "normal", "score", "status", "notice", "patient", OTHER_FINDING, UNREADABLE),
    *(f"p_{label}" for label in LABELS),
    *(heading for column, others in COLUMNS.items() for heading in (column, *others)),
}


def asked_routinely() -> QuerySet[Finding]:
    return Finding.objects.filter(routine=True)


@case_lock()
def save(user: User, finding: Finding) -> Finding:
    """Add or change a finding, or raise `ValidationError`."""
    is_new = finding._state.adding
    finding.full_clean()
    others = Finding.objects.exclude(code=finding.code)
    taken = {*map(squeeze, RESERVED), *(squeeze(text) for each in others for text in (each.code, each.name))}
    faults = {
        field: "In imported sheets, a column of this name already means something else. Choose another."
        for field in ("code", "name")
        if squeeze(getattr(finding, field)) in (*taken, "")
    }
    if finding.routine and finding.follows_from_label:
        faults["routine"] = "The three-class label already answers this finding."
    elif finding.routine and others.filter(routine=True).count() >= MOST_FINDINGS:
        faults["routine"] = f"Routine reading can ask about at most {MOST_FINDINGS} findings."
    if faults:
        raise ValidationError(faults)
    if is_new:
        finding.position = (others.aggregate(last=Max("position"))["last"] or 0) + 1
    finding.save()
    asked = "asked" if finding.routine else "not asked"
    detail = f"{'Added' if is_new else 'Changed'} the finding {finding.code}, {asked} in routine reading"
    audit.record(user, Action.CHANGED_SETTINGS, detail=detail)
    return finding
