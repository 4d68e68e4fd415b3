from django.urls import path
from rest_framework.routers import SimpleRouter

from classifier.api import batches, cases, connections, label_imports, metrics, validations, versions

router = SimpleRouter()
router.register("cases", cases.CaseViewSet, "case")
router.register("batches", batches.BatchViewSet, "batch")
router.register("label-imports", label_imports.LabelImportViewSet, "label-import")
router.register("reports", metrics.ReportViewSet, "report")
router.register("score-imports", label_imports.ScoreImportViewSet, "score-import")
router.register("validations", validations.ValidationViewSet, "validation")
router.register("models", versions.VersionViewSet, "model")
router.register("trainings", versions.TrainingViewSet, "training")
router.register("peers", connections.PeerViewSet, "peer")
router.register("pulls", connections.PullViewSet, "pull")

app_name = "api"
urlpatterns = [
    *router.urls,
    path("metrics/", metrics.MetricsView.as_view(), name="metrics"),
    path("metrics/curves/", metrics.CurvesView.as_view(), name="curves"),
    path("metrics/breakdown/", metrics.BreakdownView.as_view(), name="breakdown"),
    path("metrics/threshold/", metrics.ThresholdView.as_view(), name="threshold"),
    path("traffic/", connections.TrafficView.as_view(), name="traffic"),
    path("export/", metrics.ExportView.as_view(), name="export"),
]
