"""Validates the description of a model whose scores are imported, and stores its model version."""

import hashlib
import json
import re
from collections.abc import Collection, Sequence

from classifier.model_kinds import ImportedClasses, ImportedScores
from classifier.models import Action, Finding, ModelVersion, User
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.versions import admission, imported
from classifier.sheets.score_models import OutsideModel, Target, on_scale

NAME = re.compile(r"\w([\w .+()-]{0,118}[\w)])?")


def describe(
    name: str,
    targets: Sequence[str],
    thresholds: Sequence[float | None],
    out_of: float,
    confirm_scale: bool = False,
    replace: bool = False,
) -> OutsideModel:
    """Validate the user's description of a model, and return it as an `OutsideModel`.

    `thresholds` are on the sheet's scale and in the same order as `targets`. A finding without a given
    threshold keeps its stored one. There is no default threshold.
    """
    findings, codes = Finding.objects.in_bulk(), [code for code in targets if code]
    given = list(thresholds) if any(each is not None for each in thresholds) else [None] * len(codes)
    if not NAME.fullmatch(name):
        raise Refusal("A model's name can have up to 120 letters, digits, spaces and the signs . + - ( ).")
    admission.check_name(name)
    if unknown := [code for code in codes if code not in findings]:
        raise Refusal(f"'{unknown[0]}' is not the code of a finding. Choose from {', '.join(findings)}.")
    if len(set(codes)) < len(codes):
        raise Refusal("A finding is given twice. Give each finding once.")
    if given and not codes:
        raise Refusal("A threshold needs a target. A model that gives three probabilities has no threshold.")
    if len(given) != len(codes):
        raise Refusal("Give one threshold for each target, in the same order.")
    imported.check_scale(out_of)
    known = ModelVersion.objects.filter(name=name).values_list("thresholds", flat=True).first() or {}
    chosen = [
        Target(
            code,
            findings[code].name,
            known.get(code) if threshold is None else imported.threshold_from(threshold, out_of),
            list(filter(None, (findings[code].snomed_code, findings[code].radlex_code))),
            is_stored=code in known,
        )
        for code, threshold in zip(codes, given, strict=True)
    ]
    model = OutsideModel(name, chosen, out_of, confirm_scale, replace)
    stored_version(model)
    return model


def stored_version(model: OutsideModel) -> ModelVersion | None:
    """Return the stored version with this model's name, or None.

    Raise `Refusal` if the model's scores cannot be added to that version.
    """
    named = ModelVersion.objects.filter(name=model.name)
    if not (known := named.first() or ModelVersion.objects.filter(title__iexact=model.name).first()):
        return None
    if not known.kind.takes_sheets:
        raise Refusal(f"{model.name} is the name of an installed or vendor's model. Choose a new name.")
    if imported.being_removed(known):
        raise Refusal(
            f"Scores of {model.name} are being removed. Wait a moment, or ask an admin to finish the removal "
            "on the model's page."
        )
    if known.gives_classes == bool(model.targets):
        kind = "three probabilities" if known.gives_classes else "a score for each finding"
        raise Refusal(f"{model.name} was imported with {kind}. Import the same kind, or choose a new name.")
    for target in model.targets:
        if (threshold := known.thresholds.get(target.code, target.threshold)) == target.threshold:
            continue
        if threshold is None:
            raise Refusal(
                f"{model.name} gives no numbers for {target.name}. Give no threshold, or choose a new name."
            )
        raise Refusal(
            f"{model.name} already has the threshold {on_scale(threshold, model.out_of):g} for "
            f"{target.name}. Use it, choose a new name, or ask an admin to correct it on the model's page."
        )
    if model.replace:
        imported.check_unused(known, [each.code for each in model.targets])
    return known


def saved_version(user: User | None, model: OutsideModel, scored: Collection[str | None]) -> ModelVersion:
    """Create or update the model's version so that it covers every finding in `scored`.

    The caller must hold the case lock.
    """
    thresholds = {target.code: target.threshold for target in model.targets if target.code in scored}
    if not (version := stored_version(model)):
        # Reports identify the version by its checksum, so findings added later must not change it.
        first = min(thresholds, default="")
        defining = {"name": model.name, "target": first, "threshold": thresholds.get(first)}
        version = ModelVersion.objects.create(
            name=model.name,
            checksum=hashlib.sha256(json.dumps(defining).encode()).hexdigest(),
            origin=ModelVersion.Origin.IMPORTED,
            kind_code=(ImportedScores if model.targets else ImportedClasses).code,
            thresholds=thresholds,
            manifest={},
            file_names=[],
        )
        audit.record(user, Action.CHANGED_MODEL, detail=version.get_origin_display(), version=version)
    elif added := sorted(thresholds.keys() - version.thresholds.keys()):
        version.thresholds |= thresholds
        detail = f"Added imported scores for {', '.join(added)}"
        audit.record(user, Action.CHANGED_MODEL, detail=detail, version=version)
    version.manifest[imported.SCALES] = imported.scales_of(version) | dict.fromkeys(thresholds, model.out_of)
    version.save(update_fields=["thresholds", "manifest"])
    return version
