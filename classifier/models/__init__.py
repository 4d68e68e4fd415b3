from classifier.models.accounts import ApiToken, Role, Scope, User
from classifier.models.audit import Action, AuditedCases, AuditEvent
from classifier.models.cases import AnnotatedCases, Case, CaseQuerySet, Priority, Status
from classifier.models.choices import Answer, Label
from classifier.models.connections import Destination, Peer, Pull, PullItem, RequestedSeries, Traffic
from classifier.models.corrections import Correction
from classifier.models.deliveries import Delivery, Event, Webhook
from classifier.models.findings import Finding, Presence
from classifier.models.jobs import Backfill, CachedPicture, Job, JobStatus
from classifier.models.monitoring import Alert, Change, Departure, Rescoring, StaleDay, WeeklyTally
from classifier.models.operations import PendingRemoval, Process, SiteSettings, Submission, Worker
from classifier.models.originals import Copy, Original
from classifier.models.patients import Patient, Study
from classifier.models.predictions import FeatureSummary, Overlay, Prediction, Score
from classifier.models.radiology import (
    CaseReport,
    DiscardedReport,
    LabelCorrection,
    PhraseList,
    RadiologyReport,
    ReportKey,
    ReportLabel,
    ReportOutcome,
    ReportRoute,
    ReportTally,
    SpotCheck,
)
from classifier.models.reading import Answered, Assignment, Exposure, FindingExposure, Read, ReadingSession
from classifier.models.references import CaseFinding, ConfirmedBy, Pcr, Reference
from classifier.models.reports import FrozenExport, FrozenRows, KeptHeadline, Report, Withdrawal
from classifier.models.uploads import Batch, LabelSheet, Search, Upload
from classifier.models.validations import (
    Amendment,
    Member,
    Participant,
    RemovedMember,
    Task,
    Validation,
    ValidationRead,
)
from classifier.models.versions import ModelVersion, TrainedFilm, TrainedPatient, TrainingJob

__all__ = [
    "Action",
    "Alert",
    "Amendment",
    "AnnotatedCases",
    "Answer",
    "Answered",
    "ApiToken",
    "Assignment",
    "AuditEvent",
    "AuditedCases",
    "Backfill",
    "Batch",
    "CachedPicture",
    "Case",
    "CaseFinding",
    "CaseQuerySet",
    "CaseReport",
    "Change",
    "ConfirmedBy",
    "Copy",
    "Correction",
    "Delivery",
    "Departure",
    "Destination",
    "DiscardedReport",
    "Event",
    "Exposure",
    "FeatureSummary",
    "Finding",
    "FindingExposure",
    "FrozenExport",
    "FrozenRows",
    "Job",
    "JobStatus",
    "KeptHeadline",
    "Label",
    "LabelCorrection",
    "LabelSheet",
    "Member",
    "ModelVersion",
    "Original",
    "Overlay",
    "Participant",
    "Patient",
    "Pcr",
    "Peer",
    "PendingRemoval",
    "PhraseList",
    "Prediction",
    "Presence",
    "Priority",
    "Process",
    "Pull",
    "PullItem",
    "RadiologyReport",
    "Read",
    "ReadingSession",
    "Reference",
    "RemovedMember",
    "Report",
    "ReportKey",
    "ReportLabel",
    "ReportOutcome",
    "ReportRoute",
    "ReportTally",
    "RequestedSeries",
    "Rescoring",
    "Role",
    "Scope",
    "Score",
    "Search",
    "SiteSettings",
    "SpotCheck",
    "StaleDay",
    "Status",
    "Study",
    "Submission",
    "Task",
    "Traffic",
    "TrainedFilm",
    "TrainedPatient",
    "TrainingJob",
    "Upload",
    "User",
    "Validation",
    "ValidationRead",
    "Webhook",
    "WeeklyTally",
    "Withdrawal",
    "Worker",
]
