from classifier.models.accounts import ApiToken, Role, User
from classifier.models.audit import Action, AuditEvent
from classifier.models.cases import AnnotatedCases, Case, CaseQuerySet, Pcr, Priority, Source, Status
from classifier.models.choices import Answer, Label
from classifier.models.operations import PendingRemoval, SiteSettings, Worker
from classifier.models.predictions import Overlay, Prediction
from classifier.models.reading import Assignment, Exposure, Read, Sitting
from classifier.models.reports import Report
from classifier.models.uploads import Batch, LabelSheet, Upload
from classifier.models.versions import ModelVersion, TrainedFilm, TrainedPatient, TrainingJob

__all__ = [
    "Action",
    "AnnotatedCases",
    "Answer",
    "ApiToken",
    "Assignment",
    "AuditEvent",
    "Batch",
    "Case",
    "CaseQuerySet",
    "Exposure",
    "Label",
    "LabelSheet",
    "ModelVersion",
    "Overlay",
    "Pcr",
    "PendingRemoval",
    "Prediction",
    "Priority",
    "Read",
    "Report",
    "Role",
    "SiteSettings",
    "Sitting",
    "Source",
    "Status",
    "TrainedFilm",
    "TrainedPatient",
    "TrainingJob",
    "Upload",
    "User",
    "Worker",
]
