from django.urls import path
from rest_framework.routers import SimpleRouter

from classifier.api import (
    accounts,
    batches,
    cases,
    changes,
    comparisons,
    connections,
    findings,
    label_imports,
    metrics,
    monitoring,
    radiology,
    report_imports,
    report_intake,
    reports,
    shadows,
    site,
    validations,
    vendors,
    versions,
    worklist,
)

router = SimpleRouter()
router.register("cases", cases.CaseViewSet, "case")
router.register("batches", batches.BatchViewSet, "batch")
router.register("label-imports", label_imports.LabelImportViewSet, "label-import")
router.register("report-imports", report_imports.ReportImportViewSet, "report-import")
router.register("findings", findings.FindingViewSet, "finding")
router.register("reports", reports.ReportViewSet, "report")
router.register("score-imports", label_imports.ScoreImportViewSet, "score-import")
router.register("validations", validations.ValidationViewSet, "validation")
router.register("models", versions.VersionViewSet, "model")
router.register("trainings", versions.TrainingViewSet, "training")
router.register("peers", connections.PeerViewSet, "peer")
router.register("pulls", connections.PullViewSet, "pull")
router.register("webhooks", monitoring.WebhookViewSet, "webhook")
router.register("alerts", monitoring.AlertViewSet, "alert")
router.register("users", accounts.UserViewSet, "user")
router.register("tokens", accounts.TokenViewSet, "token")
router.register("worklist", worklist.WorklistViewSet, "worklist")
router.register("spot-checks", radiology.SpotCheckViewSet, "spot-check")
router.register("site", site.SiteViewSet, "site")

app_name = "api"
urlpatterns = [
    *comparisons.urlpatterns,
    *shadows.urlpatterns,
    *vendors.urlpatterns,
    *router.urls,
    path("metrics/", metrics.MetricsView.as_view(), name="metrics"),
    path("metrics/curves/", metrics.CurvesView.as_view(), name="curves"),
    path("metrics/breakdown/", metrics.BreakdownView.as_view(), name="breakdown"),
    path("metrics/threshold/", metrics.ThresholdView.as_view(), name="threshold"),
    path("radiology-reports/", report_intake.ReportIntakeView.as_view(), name="report-intake"),
    path("monitoring/models/<int:pk>/", monitoring.ModelWeeksView.as_view(), name="model-weeks"),
    path("changes/", changes.ChangesView.as_view(), name="changes"),
    path("monitoring/", monitoring.WeeksView.as_view(), name="monitoring"),
    path("radiology-reports/totals/", radiology.TotalsView.as_view(), name="radiology-totals"),
    path("radiology-reports/mismatched/", radiology.MismatchesView.as_view(), name="radiology-mismatched"),
    path("radiology-reports/phrases/", radiology.PhrasesView.as_view(), name="radiology-phrases"),
    path("audit/", site.AuditView.as_view(), name="audit"),
    path("traffic/", connections.TrafficView.as_view(), name="traffic"),
    path("export/", metrics.ExportView.as_view(), name="export"),
]
