"""DICOM nodes, counts of the objects that they have sent, and pulls of past studies."""

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from classifier.models.accounts import User
from classifier.models.jobs import Job
from classifier.models.patients import FACT_LENGTH, UID_LENGTH

AE_TITLE = RegexValidator(
    r"\A[ -\[\]-~]{1,16}\Z", "An AE title is up to 16 plain characters, with no backslash."
)
HOST = RegexValidator(
    r"\A([A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*|[0-9A-Fa-f.]*(:[0-9A-Fa-f.]*){2,7})\Z",
    "Give a host name or an IP address, without a port.",
)
RESTORED = "Paused because this site was restored from a backup."


class Destination(models.Model):
    """A system that CXRweb sends data to. While it is down or paused, its deliveries wait."""

    paused = models.BooleanField(default=False)
    problem = models.TextField(blank=True, editable=False)
    failures = models.PositiveIntegerField(default=0, editable=False)
    not_before = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True


class Peer(Destination):
    """A DICOM node, such as a PACS.

    `sends` and `results_to` say which results are sent, and where, for the images that this node sends live
    (that is, not in response to a pull).
    """

    class Sends(models.TextChoices):
        NOTHING = "nothing", "Nothing"
        ABNORMAL = "abnormal", "Only abnormal results"
        ALL = "all", "All results"

    name = models.CharField(max_length=60, unique=True)
    aet = models.CharField("AE title", max_length=16, validators=[AE_TITLE])
    host = models.CharField(max_length=253, validators=[HOST])
    port = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(65535)]
    )
    tls = models.BooleanField("call it with TLS", default=False)
    sends = models.CharField("results to send", max_length=8, choices=Sends, default=Sends.NOTHING)
    results_to = models.ForeignKey(
        "self", models.PROTECT, null=True, blank=True, related_name="routed_here", verbose_name="send them to"
    )
    site = models.CharField(max_length=FACT_LENGTH, blank=True)
    clinicians = models.ManyToManyField(User, blank=True, related_name="peers")
    account = models.OneToOneField(
        User, models.PROTECT, null=True, blank=True, related_name="stow_peer", verbose_name="STOW-RS account"
    )
    last_heard_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["aet", "host"],
                name="one_peer_an_address",
                violation_error_message="Another DICOM node has this AE title and host.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("peer", args=[self.pk])

    @property
    def recipient(self) -> "Peer":
        """Return the node that receives the results for this node's images."""
        return self.results_to or self

    @property
    def routing(self) -> str:
        """Return a description of where this node's results go, and which nodes' results it receives."""
        where = f"to {self.results_to}" if self.results_to else "back to it"
        is_off = self.sends == self.Sends.NOTHING
        own = "No results are sent for its images" if is_off else f"{self.get_sends_display()} go {where}"
        senders = ", ".join(map(str, self.routed_here.exclude(sends=self.Sends.NOTHING)))
        return f"{own}. It receives the results of {senders}" if senders else own

    def clean(self) -> None:
        if self.pk and self.results_to_id == self.pk:
            self.results_to = None
        if self.results_to and not self.results_to.port:
            raise ValidationError(
                {"results_to": f"{self.results_to} has no port, so it cannot receive results."}
            )
        receives_own = self.sends != self.Sends.NOTHING and not self.results_to
        if not self.port and (receives_own or (self.pk and self.routed_here.exists())):
            raise ValidationError({"port": "A node that receives results needs a port."})


class Traffic(models.Model):
    """The number of objects from one sender that had one outcome on one day.

    `reason` is always text written by CXRweb, and never a value from a DICOM tag.
    """

    class Outcome(models.TextChoices):
        STORED = "stored"
        REPEATED = "repeated"
        DROPPED = "dropped"
        REFUSED = "refused"

    day = models.DateField()
    sender = models.CharField(max_length=200)
    outcome = models.CharField(max_length=8, choices=Outcome)
    reason = models.CharField(max_length=200, blank=True)
    count = models.PositiveIntegerField(default=0)
    last_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["day", "sender", "outcome", "reason"], name="one_tally")
        ]

    def __str__(self) -> str:
        return f"Traffic {self.pk}"


class Pull(Job):
    """A search of a DICOM node for past studies.

    They are fetched as a batch once an admin confirms the list.
    """

    peer = models.ForeignKey(Peer, models.CASCADE, related_name="pulls")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    batch = models.OneToOneField("Batch", models.CASCADE, null=True, related_name="pull")
    created_at = models.DateTimeField(default=timezone.now)
    # A pull of a date range does not list the studies that have no chest X-ray.
    is_by_date = models.BooleanField(default=False)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Pull {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("pull", args=[self.pk])


class PullItem(models.Model):
    """One entry in a pull: an accession number or a day to look up, or a study that was found."""

    class State(models.TextChoices):
        FAILED = "failed", "Failed"
        UNKNOWN = "unknown", "Unknown to the node"
        INCOMPLETE = "incomplete", "List may be incomplete"
        NO_CHEST = "no_chest", "No chest X-ray"
        ASKED = "asked", "To look up"
        FOUND = "found", "To fetch"
        FETCHED = "fetched", "Fetched"

    pull = models.ForeignKey(Pull, models.CASCADE, related_name="items")
    state = models.CharField(max_length=10, choices=State, default=State.ASKED)
    accession = models.CharField(max_length=FACT_LENGTH, blank=True, db_index=True)
    study_date = models.DateField(null=True)
    study_uid = models.CharField(max_length=UID_LENGTH, blank=True, db_index=True)
    series_uids = models.JSONField(default=list)
    # Keyed hashes of the study's patient id and birth date, so that erasure can find the row.
    patient_id_key = models.CharField(max_length=16, blank=True, db_index=True)
    birth_key = models.CharField(max_length=16, blank=True)
    reason = models.TextField(blank=True)

    tries = models.PositiveSmallIntegerField(default=0)
    # How many times CXRweb's own receiver stopped during a C-MOVE of this study.
    interruptions = models.PositiveSmallIntegerField(default=0)
    not_before = models.DateTimeField(null=True)
    # When the latest C-MOVE began, when it ended, and the node's error if it gave one.
    moved_at = models.DateTimeField(null=True)
    answered_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    # The outcome of each object received since that C-MOVE began, as a list of `pull_arrivals.Arrival`.
    arrivals = models.JSONField(default=list)

    class Meta:
        ordering = ["pk"]
        indexes = [
            models.Index(fields=["pull", "state", "tries", "id"], name="pull_items_in_order"),
            models.Index(
                fields=["pull", "id"],
                name="pull_items_to_judge",
                condition=models.Q(state="found", answered_at__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"Pull item {self.pk}"


class RequestedSeries(models.Model):
    """A series that a pull has requested.

    It holds only keyed hashes, so it can be kept after the pull is gone.
    """

    key = models.CharField(max_length=16, primary_key=True)
    moves = models.PositiveIntegerField(default=0)
    # How many times each instance has arrived in response, keyed by the hash of its SOP Instance UID.
    answers = models.JSONField(default=dict)
    # True once a response has included a Move Originator. From then on, an object without one is treated as
    # live.
    is_marked = models.BooleanField(default=False)
    # True if the patient was erased after the request, in which case late responses are dropped.
    is_erased = models.BooleanField(default=False)
    used_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.key
