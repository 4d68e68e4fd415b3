"""Every URL, and whom it lets in."""

from django.urls import URLResolver, get_resolver, reverse
from django.utils import timezone

from classifier.models import Alert, ApiToken, LabelSheet, Peer, ReadingSession, Report, TrainingJob, Webhook
from classifier.services.labels import report_previews
from classifier.services.site import accounts
from classifier.services.vendors import products
from classifier.sheets.report_sheets import ReportSheet
from classifier.vendor_results import Product
from tests.support import records, validations

ROLES = ("stranger", "outsider", "clinician", "reviewer", "admin")
ANYONE, USERS, CASE, REVIEWERS, ADMINS = (set(ROLES[first:]) for first in range(len(ROLES)))
UPLOADER = {"clinician"}
NOBODY = set()
PRODUCT = Product("Acme", "Reader", "1.0")

# Whom each URL lets in, by GET and by POST or DELETE. The clinician uploaded the case and started the batch;
# the outsider is another clinician. The token, sheet and session are the reviewer's.
ACCESS = {
    "healthz": {"get": ANYONE},
    "readyz": {"get": ANYONE},
    "login": {"get": ANYONE, "post": ANYONE},
    "setup": {"get": NOBODY, "post": NOBODY},
    "logout": {"post": USERS},
    "home": {"get": USERS},
    "worker-banner": {"get": USERS},
    "account": {"get": USERS, "post": USERS},
    "password": {"get": USERS, "post": USERS},
    "revoke-token": {"post": {"reviewer"}},
    "upload": {"get": USERS},
    "batches": {"get": USERS},
    "batch": {"get": CASE},
    "batch-progress": {"get": CASE},
    "cases": {"get": USERS},
    "search": {"post": USERS},
    "reveal-list": {"post": USERS},
    "case": {"get": CASE},
    "await-outcome": {"get": CASE},
    "read": {"get": REVIEWERS, "post": REVIEWERS},
    "reveal": {"post": CASE},
    "disagree": {"post": CASE},
    "hide-checklist": {"post": USERS},
    "release": {"post": REVIEWERS},
    "retry": {"post": CASE},
    "erase": {"get": ADMINS, "post": ADMINS},
    "correct": {"post": CASE},
    "resolve": {"post": REVIEWERS},
    "patient": {"get": ADMINS, "post": ADMINS},
    "batch-erase": {"get": ADMINS, "post": ADMINS},
    "thumbnail": {"get": CASE},
    "pixels": {"get": CASE},
    "overlay": {"get": CASE},
    "step": {"get": CASE},
    "worklist": {"get": REVIEWERS},
    "worklist-resume": {"post": REVIEWERS},
    "worklist-shown": {"post": REVIEWERS},
    "worklist-answer": {"post": REVIEWERS},
    "worklist-skip": {"post": REVIEWERS},
    "worklist-undo": {"post": REVIEWERS},
    "worklist-finish": {"post": REVIEWERS},
    "reading-session": {"get": {"reviewer"}},
    "labels": {"get": REVIEWERS, "post": REVIEWERS},
    "label-preview": {"get": {"reviewer"}, "post": {"reviewer"}},
    "radiology_reports": {"get": REVIEWERS},
    "spot-check": {"get": REVIEWERS, "post": REVIEWERS},
    "correct-report-label": {"post": REVIEWERS},
    "report-phrases": {"get": ADMINS, "post": ADMINS},
    "save-report-phrases": {"post": ADMINS},
    "api:case-radiology-report": {"get": REVIEWERS, "patch": REVIEWERS},
    "api:report-intake": {"post": REVIEWERS},
    "api:radiology-totals": {"get": REVIEWERS},
    "api:radiology-mismatched": {"get": ADMINS},
    "api:radiology-phrases": {"get": ADMINS, "post": ADMINS},
    **{f"api:spot-check-{step}": {"post": REVIEWERS} for step in ("draw", "finish")},
    "import-reports": {"get": REVIEWERS, "post": REVIEWERS},
    "report-preview": {"get": {"reviewer"}, "post": {"reviewer"}},
    "dashboard": {"get": REVIEWERS},
    "dashboard-tab": {"get": REVIEWERS},
    "remove-samples": {"post": ADMINS},
    "freeze": {"post": REVIEWERS},
    "report": {"get": REVIEWERS},
    "models": {"get": USERS},
    "model": {"get": USERS},
    "training": {"get": ADMINS, "post": ADMINS},
    "activate": {"post": ADMINS},
    **{step: {"post": ADMINS} for step in ("score-past", "switch-shadow", "retry-scoring")},
    **{step: {"post": ADMINS} for step in ("correct-threshold", "remove-scores")},
    "compare": {"get": REVIEWERS},
    "vendors": {"get": ADMINS},
    "vendor": {"get": ADMINS, "post": ADMINS},
    "users": {"get": ADMINS, "post": ADMINS},
    "user": {"get": ADMINS, "post": ADMINS},
    "settings": {"get": ADMINS, "post": ADMINS},
    "confirm-half-read": {"post": ADMINS},
    "audit": {"get": ADMINS},
    "status": {"get": ADMINS},
    "retry-failed": {"post": ADMINS},
    "forget-processes": {"post": ADMINS},
    "connections": {"get": ADMINS, "post": ADMINS},
    "peer": {"get": ADMINS, "post": ADMINS},
    "peer-echo": {"post": ADMINS},
    "peer-retry": {"post": ADMINS},
    "peer-pause": {"post": ADMINS},
    "peer-discard": {"get": ADMINS, "post": ADMINS},
    "peer-remove": {"get": ADMINS, "post": ADMINS},
    "pull": {"get": ADMINS, "post": ADMINS},
    "openid_connect_login": {"get": NOBODY},
    "openid_connect_callback": {"get": NOBODY},
    "stow": {"post": USERS},
    "withdraw": {"post": REVIEWERS},
    "scores": {"get": REVIEWERS, "post": REVIEWERS},
    "operating-point": {"post": ADMINS},
    "validations": {"get": REVIEWERS},
    "validation-new": {"get": REVIEWERS, "post": REVIEWERS},
    "validation-example": {"post": REVIEWERS},
    "validation": {"get": REVIEWERS},
    "validation-plan": {"get": REVIEWERS, "post": REVIEWERS},
    "validation-act": {"post": REVIEWERS},
    "validation-cohort": {"get": REVIEWERS},
    "report-reveal": {"post": REVIEWERS},
    "read-blind": {"post": REVIEWERS},
    "findings": {"get": ADMINS, "post": ADMINS},
    "finding": {"get": ADMINS, "post": ADMINS},
    "api:finding-list": {"get": USERS, "post": ADMINS},
    "api:finding-detail": {"get": USERS, "patch": ADMINS},
    "api:report-export": {"get": REVIEWERS},
    "api:report-reveal": {"post": REVIEWERS},
    "validation-room": {"get": {"reviewer"}},
    **{
        f"validation-{step}": {"post": {"reviewer"}}
        for step in ("resume", "shown", "answer", "skip", "undo", "finish")
    },
    "webhooks": {"get": ADMINS, "post": ADMINS},
    "webhook": {"get": ADMINS, "post": ADMINS},
    "webhook-discard": {"get": ADMINS, "post": ADMINS},
    "monitoring": {"get": REVIEWERS},
    "model-monitoring": {"get": REVIEWERS},
    "api:model-weeks": {"get": REVIEWERS},
    "api:case-other-results": {"get": REVIEWERS},
    "alert-validate": {"post": REVIEWERS},
    "alert-end": {"post": ADMINS},
    "prometheus": {"get": ADMINS},
    "api-schema": {"get": USERS},
    "api-docs": {"get": USERS},
    "api:case-list": {"get": USERS, "post": USERS},
    "api:case-search": {"post": USERS},
    "api:case-reveal-all": {"post": USERS},
    "api:case-detail": {"get": CASE, "patch": CASE, "delete": ADMINS},
    "api:case-patient": {"get": ADMINS, "delete": ADMINS},
    "api:case-overruled": {"delete": ADMINS},
    "api:case-resolve": {"post": REVIEWERS},
    "api:case-merge": {"post": ADMINS},
    "api:case-split": {"post": ADMINS},
    "api:case-reads": {"get": REVIEWERS, "post": REVIEWERS},
    "api:case-disagreements": {"get": CASE, "post": CASE, "delete": CASE},
    "api:case-reveal": {"post": CASE},
    "api:case-release": {"post": REVIEWERS},
    "api:case-retry": {"post": CASE},
    "api:case-original": {"get": UPLOADER | ADMINS},
    "api:case-report": {"get": UPLOADER | ADMINS},
    "api:case-capture": {"get": UPLOADER | ADMINS},
    "api:peer-list": {"get": ADMINS, "post": ADMINS},
    "api:peer-detail": {"get": ADMINS, "patch": ADMINS, "delete": ADMINS},
    "api:peer-echo": {"post": ADMINS},
    "api:peer-retry": {"post": ADMINS},
    **{
        f"api:{kind}-{step}": {"post": ADMINS} for kind in ("peer", "webhook") for step in ("pause", "resume")
    },
    "api:peer-discard": {"post": ADMINS},
    "api:peer-deliveries": {"get": ADMINS},
    "api:pull-list": {"get": ADMINS, "post": ADMINS},
    "api:pull-detail": {"get": ADMINS, "delete": ADMINS},
    "api:pull-items": {"get": ADMINS},
    "api:pull-fetch": {"post": ADMINS},
    "api:traffic": {"get": ADMINS},
    "api:batch-list": {"get": USERS, "post": USERS},
    "api:batch-detail": {"get": CASE, "delete": ADMINS},
    "api:batch-files": {"get": CASE, "post": UPLOADER},
    "api:label-import-list": {"post": REVIEWERS},
    "api:label-import-apply": {"post": {"reviewer"}},
    "api:report-import-list": {"post": REVIEWERS},
    "api:report-import-apply": {"post": {"reviewer"}},
    "api:report-list": {"get": REVIEWERS, "post": REVIEWERS},
    "api:report-detail": {"get": REVIEWERS},
    "api:report-withdraw": {"post": REVIEWERS},
    "api:score-import-list": {"post": REVIEWERS},
    "api:score-import-apply": {"post": {"reviewer"}},
    "api:score-import-model": {"delete": ADMINS},
    "api:score-import-finding": {"put": ADMINS, "delete": ADMINS},
    "api:vendor-results": {"post": REVIEWERS},
    "api:vendor-unlinked": {"get": ADMINS},
    "api:vendor-products": {"get": ADMINS},
    "api:vendor-product": {"get": ADMINS, "put": ADMINS},
    "api:compare": {"get": REVIEWERS},
    "api:compare-disagreements": {"get": REVIEWERS},
    "api:model-scoring": {"get": REVIEWERS, "put": ADMINS},
    "api:model-scoring-retry": {"post": ADMINS},
    "api:validation-list": {"get": REVIEWERS, "post": REVIEWERS},
    "api:validation-detail": {"get": REVIEWERS, "patch": REVIEWERS, "delete": REVIEWERS},
    **{f"api:validation-{part}": {"get": REVIEWERS} for part in ("size", "progress", "export", "cohort")},
    **{
        f"api:validation-{step}": {"post": REVIEWERS}
        for step in (
            "start",
            "exclude",
            "include",
            "update-references",
            "reassign",
            "stop",
            "freeze",
            "reveal",
        )
    },
    "api:validation-tasks": {"get": {"reviewer"}},
    **{f"api:validation-{step}": {"post": {"reviewer"}} for step in ("reads", "skip", "undo", "finish")},
    "api:model-list": {"get": USERS},
    "api:model-detail": {"get": USERS},
    "api:model-comparison": {"get": REVIEWERS},
    "api:model-activate": {"post": ADMINS},
    "api:model-score-past": {"post": ADMINS, "delete": ADMINS},
    "api:model-operating-point": {"post": ADMINS},
    "api:training-list": {"get": ADMINS, "post": ADMINS},
    "api:training-detail": {"get": ADMINS},
    **{f"api:case-{picture}": {"get": CASE} for picture in ("picture", "heat-map", "overlay")},
    "api:changes": {"get": USERS},
    "api:monitoring": {"get": REVIEWERS},
    "api:alert-list": {"get": REVIEWERS},
    "api:alert-detail": {"get": REVIEWERS},
    "api:alert-validate": {"post": REVIEWERS},
    "api:alert-accept": {"post": ADMINS},
    "api:alert-mended": {"post": ADMINS},
    "api:webhook-list": {"get": ADMINS, "post": ADMINS},
    "api:webhook-discard": {"post": ADMINS},
    "api:webhook-test": {"post": ADMINS},
    "api:webhook-detail": {"get": ADMINS, "patch": ADMINS, "delete": ADMINS},
    "api:webhook-deliveries": {"get": ADMINS},
    "api:webhook-retry": {"post": ADMINS},
    "api:user-list": {"get": ADMINS, "post": ADMINS},
    "api:user-detail": {"get": ADMINS, "patch": ADMINS},
    "api:user-me": {"get": USERS, "patch": USERS},
    "api:token-list": {"get": USERS, "post": USERS},
    "api:token-detail": {"delete": {"reviewer"}},
    "api:audit": {"get": ADMINS},
    "api:site-settings": {"get": ADMINS, "patch": ADMINS},
    "api:site-status": {"get": ADMINS},
    **{
        f"api:site-{step}": {"post": ADMINS}
        for step in ("confirm-half-read", "retry-failed", "remove-samples")
    },
    **{f"api:worklist-{step}": {"post": REVIEWERS} for step in ("next", "skip", "undo", "finish")},
    "api:metrics": {"get": REVIEWERS},
    "api:curves": {"get": REVIEWERS},
    "api:breakdown": {"get": REVIEWERS},
    "api:threshold": {"get": REVIEWERS},
    "api:export": {"get": REVIEWERS},
}


def all_routes(resolver=None, prefix=""):
    """Each URL's name, and the names of its arguments."""
    for entry in (resolver or get_resolver()).url_patterns:
        if isinstance(entry, URLResolver):
            yield from all_routes(entry, f"{entry.namespace}:" if entry.namespace else prefix)
        else:
            yield f"{prefix}{entry.name}", list(entry.pattern.regex.groupindex)


def all_urls(case, batch, reviewer, validation=None):
    """Without a validation, one is made that the reviewer leads, and has finished reading."""
    validation = validation or validations.finished_by(reviewer)
    accounts.create_token(reviewer.user, "token")
    sheet = LabelSheet.objects.create(user=reviewer.user, header=["file", "label"], rows=[])
    report = Report.objects.create(user=reviewer.user, title="Report", body="", figures={})
    session = ReadingSession.objects.create(user=reviewer.user, ended_at=timezone.now())
    peer = Peer.objects.create(name="PACS", aet="PACS", host="127.0.0.1", sends="abnormal")
    peer.deliveries.create(upload=case.uploads.first(), kind="report")
    training = TrainingJob.objects.create(user=reviewer.user, parent=records.version(), status="failed")
    keys = {
        "validation": validation.pk,
        "training": training.pk,
        "webhook": Webhook.objects.create(url="http://127.0.0.1:9/", confirmed=False).pk,
        "alert": Alert.objects.create(kind="drift", message="Changed.", since=case.date).pk,
        "withdraw": report.uuid,
        "finding": "effusion",
        "vendor": products.register(PRODUCT).pk,
        "peer": peer.pk,
        "pull": peer.pulls.create(user=reviewer.user).pk,
        "batch": batch.pk,
        "reading": session.pk,
        "user": reviewer.user.pk,
        "label": sheet.uuid,
        "report": report.uuid,
    }
    values = {
        "uuid": case.uuid,
        "id": case.uuid,
        "pk": records.version().pk,
        "token": accounts.setup_path().split("/")[2],
        "digest": ApiToken.objects.get(user=reviewer.user).digest,
        "name": "resized",
        "code": "effusion",
        "finding": "effusion",
        "model_id": records.version().pk,
        "tab": "errors",
        "provider_id": "sso",
    }
    urls = {}
    for name, arguments in all_routes():
        own = keys.get(name.removeprefix("api:").replace("score-import-apply", "label").split("-")[0])
        given = [values[argument] for argument in arguments]
        urls[name] = reverse(name, args=[own, *given[1:]] if own and given else given)
    export = report_previews.keep_for_preview(reviewer.user, ReportSheet.read(b"accession,report\nR1,Clear."))
    for name in ("report-preview", "api:report-import-apply"):
        urls[name] = reverse(name, args=[export.uuid])
    return urls
