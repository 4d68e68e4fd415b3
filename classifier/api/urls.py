from django.urls import path
from rest_framework.routers import SimpleRouter

from classifier.api import batches, cases, figures, label_imports

router = SimpleRouter()
router.register("cases", cases.CaseViewSet, "case")
router.register("batches", batches.BatchViewSet, "batch")
router.register("label-imports", label_imports.LabelImportViewSet, "label-import")
router.register("reports", figures.ReportViewSet, "report")

app_name = "api"
urlpatterns = [
    *router.urls,
    path("metrics/", figures.MetricsView.as_view(), name="metrics"),
    path("metrics/curves/", figures.CurvesView.as_view(), name="curves"),
    path("metrics/breakdown/", figures.BreakdownView.as_view(), name="breakdown"),
    path("metrics/threshold/", figures.ThresholdView.as_view(), name="threshold"),
    path("export/", figures.ExportView.as_view(), name="export"),
]
