"""Installing models, and choosing which one is active."""

from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from filelock import FileLock

from classifier.model_kinds import ModelKind, Vgg16
from classifier.models import Action, ModelVersion, SiteSettings, User
from classifier.network.bundle import Bundle
from classifier.network.packages import BadModel, Package
from classifier.services.metrics import comparison
from classifier.services.shared import audit, files, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.versions import admission, provenance

CANNOT_BE_ACTIVE = "Only a version of the built-in model can give the result that clinicians see."
FILES_LOST = "The model's files are missing from the file store, or damaged there."
# A bundle's name is a hash, so it is shown under one of these titles followed by a number.
TITLES = {
    ModelVersion.Origin.SHIPPED: "Built-in model",
    ModelVersion.Origin.INSTALLED: "Installed model",
    ModelVersion.Origin.TRAINED: "Site-trained model",
}


def install(
    bundle: Bundle, origin: ModelVersion.Origin, user: User | None = None, parent: ModelVersion | None = None
) -> ModelVersion:
    """Copy a bundle into storage and register it as a version. Installing it again changes nothing."""
    return _install(Vgg16(), bundle.folder, bundle.package, origin, user, parent)


def install_folder(folder: Path) -> ModelVersion:
    """Check and install the model in this folder, whatever its kind. Raise `Refusal` if a check fails."""
    try:
        kind = ModelKind.of_folder(folder)
        package = kind.open(folder)
    except BadModel as error:
        raise Refusal(str(error)) from error
    admission.check(kind, folder, package)
    return _install(kind, folder, package, ModelVersion.Origin.INSTALLED)


def _installed_as(package: Package) -> ModelVersion | None:
    """Return the version that has these files, if any. Refuse if another version has their name."""
    if known := ModelVersion.objects.filter(checksum=package.checksum).first():
        return known
    if ModelVersion.objects.filter(Q(name__iexact=package.name) | Q(title__iexact=package.name)).exists():
        raise Refusal(
            f"The name “{package.name}” is taken by a model with different files or settings. "
            "A model never changes once it has results, so give this one a new name."
        )
    return None


def _install(
    kind: ModelKind,
    folder: Path,
    package: Package,
    origin: ModelVersion.Origin,
    user: User | None = None,
    parent: ModelVersion | None = None,
) -> ModelVersion:
    if known := _installed_as(package):
        return known
    version = ModelVersion(
        name=package.name,
        kind_code=kind.code,
        checksum=package.checksum,
        manifest=package.manifest,
        file_names=package.file_names,
        origin=origin,
        parent=parent,
        thresholds=package.thresholds,
        default_threshold=package.default_threshold,
    )
    for name, key in zip(package.file_names, version.file_keys, strict=True):
        files.write(key, (folder / name).read_bytes())
    with case_lock():
        if known := _installed_as(package):  # Someone else has installed it in the meantime.
            return known
        if not package.is_name_readable:
            version.title = version.base.title or _next_title(origin)
        version.save()
        provenance.note_version(version)
        audit.record(user, Action.CHANGED_MODEL, detail=origin.label, version=version)
    return version


def _next_title(origin: ModelVersion.Origin) -> str:
    earlier = ModelVersion.objects.filter(origin=origin).exclude(title="")
    return f"{TITLES[origin]} {earlier.count() + 1}"


def local_folder(version: ModelVersion) -> Path:
    """Return this machine's verified copy of the version's files, fetching them from storage if need be."""
    folder = settings.BUNDLE_CACHE_DIR / version.checksum
    folder.mkdir(parents=True, exist_ok=True)

    def verify() -> None:
        if version.kind.open(folder).checksum != version.checksum:
            raise BadModel("The model's files do not match its checksum.")

    with FileLock(folder.with_suffix(".lock")):
        try:
            verify()
        except (BadModel, FileNotFoundError):
            for name, key in zip(version.file_names, version.file_keys, strict=True):
                (folder / name).write_bytes(files.read(key))
            verify()
    return folder


def local_bundle(version: ModelVersion) -> Bundle:
    return Bundle.open(local_folder(version))


def activate(user: User | None, version: ModelVersion) -> None:
    """Make this the version whose results clinicians see. Workers switch at their next case."""
    version.refresh_from_db()
    if not version.kind.can_be_active:
        raise Refusal(CANNOT_BE_ACTIVE)
    # The comparison reads every case that both versions scored, so it runs before the lock is taken.
    lost = comparison.refusal(version)
    with transaction.atomic():
        SiteSettings.objects.select_for_update().first()
        version.refresh_from_db()
        if version.active:
            return
        rollback = version.activated_at is not None
        if lost:
            raise Refusal(f"{version.label} did worse than {lost.baseline.label}, so it cannot be activated.")
        ModelVersion.objects.filter(active=True).update(active=False)
        version.active, version.shadow, version.activated_at = True, False, timezone.now()
        version.save(update_fields=["active", "shadow", "activated_at"])
        audit.record(
            user, Action.CHANGED_MODEL, detail="Activated again" if rollback else "Activated", version=version
        )
    if user:
        # Wake a worker so that it loads the model before the next image arrives.
        wakeups.wake(wakeups.SCORING)
