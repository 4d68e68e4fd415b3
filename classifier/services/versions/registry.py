"""Installing model bundles, and choosing which one scores."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from filelock import FileLock

from classifier.models import Action, ModelVersion, SiteSettings, User
from classifier.network.bundle import BadBundle, Bundle
from classifier.services.metrics import comparison
from classifier.services.shared import audit, files, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.versions import provenance

CANNOT_BE_ACTIVE = "Only a version of the built-in model can give the result that clinicians see."
# A bundle's name is a hash, so its title is one of these and a number.
TITLES = {
    ModelVersion.Origin.SHIPPED: "Built-in model",
    ModelVersion.Origin.INSTALLED: "Installed model",
    ModelVersion.Origin.TRAINED: "Site-trained model",
}


def install(
    bundle: Bundle, origin: ModelVersion.Origin, user: User | None = None, parent: ModelVersion | None = None
) -> ModelVersion:
    """Copies the bundle into storage. Installing it again changes nothing."""
    if known := ModelVersion.objects.filter(checksum=bundle.checksum).first():
        return known
    calibration = bundle.manifest["calibration"]
    threshold = calibration.get("threshold")
    version = ModelVersion(
        name=bundle.version,
        checksum=bundle.checksum,
        manifest=bundle.manifest,
        file_names=bundle.file_names,
        origin=origin,
        parent=parent,
        thresholds={} if threshold is None else {calibration["target"]: threshold},
    )
    for name, key in zip(bundle.file_names, version.file_keys, strict=True):
        files.write(key, (bundle.folder / name).read_bytes())
    with case_lock():
        version.title = version.base.title or _next_title(origin)
        version.save()
        provenance.note_version(version)
        audit.record(user, Action.CHANGED_MODEL, detail=origin.label, version=version)
    return version


def _next_title(origin: ModelVersion.Origin) -> str:
    earlier = ModelVersion.objects.filter(origin=origin).exclude(title="")
    return f"{TITLES[origin]} {earlier.count() + 1}"


def local_bundle(version: ModelVersion) -> Bundle:
    """The version's bundle in this machine's cache, fetched from storage if need be."""
    folder = settings.BUNDLE_CACHE_DIR / version.checksum
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        try:
            return Bundle.open(folder)
        except BadBundle:
            for name, key in zip(version.file_names, version.file_keys, strict=True):
                (folder / name).write_bytes(files.read(key))
            return Bundle.open(folder)


def activate(user: User | None, version: ModelVersion) -> None:
    """Workers switch at their next case."""
    version.refresh_from_db()
    if not version.kind.can_be_active:
        raise Refusal(CANNOT_BE_ACTIVE)
    refused = comparison.is_refused(version)  # Before the lock, since it reads every held-out case.
    with transaction.atomic():
        SiteSettings.objects.select_for_update().first()
        version.refresh_from_db()
        if version.active:
            return
        rollback = version.activated_at is not None
        if refused:
            raise Refusal(f"{version.name} did worse on the held-out patients, so it cannot be activated.")
        ModelVersion.objects.filter(active=True).update(active=False)
        version.active, version.activated_at = True, timezone.now()
        version.save(update_fields=["active", "activated_at"])
        audit.record(
            user, Action.CHANGED_MODEL, detail="Activated again" if rollback else "Activated", version=version
        )
    if user:
        wakeups.wake(wakeups.SCORING)  # so that it is warm before the next film
