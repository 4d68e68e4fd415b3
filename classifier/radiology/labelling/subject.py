"""Tell from its wording which kind of examination a name or a report is about."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile a search for whole words in lower-case text."""
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(patterns)})(?![a-z0-9])")


CHEST = _any_of(r"chest|thorax|thoracique|thoraxx|t[oó]rax|torace|lungs?|pulm|r[oö]e?ntgenthorax")
RADIOGRAPH = _any_of(
    r"xr|cr|dx|dr|rx|x[- ]?rays?|radiogra[a-zí]{1,8}|r[oö]e?ntgen[a-z]{0,10}|films?|plain",
    r"pa|ap|lat|lateral|frontal|portable|port|mobile|erect|supine|decubitus|bedside|\d? ?(?:views?|vws?)|\dv",
)
CHEST_RADIOGRAPH = _any_of(
    r"p?cxr|xches[a-z]?|xchab|babygram|r[oö]e?ntgenthorax|acute abdom[a-z]{2,4} series",
    r"(?:chest|thorax)[ ,:-]{1,3}(?:x[- ]?rays?|xr|radiographs?|radiography|films?|pa|ap)",
    r"(?:xr|x[- ]?ray|radiographs?|views?|portable|mobile|pa|ap)[ ,:-]{1,3}(?:of )?(?:the )?(?:chest|thorax)",
)
OTHER_MODALITY = _any_of(
    r"ct|cta|ctpa|hrct|ldct|cect|ncct|cat scan|(?:computed |computeri[sz]ed |computer)tomogra[a-z]{2,5}",
    r"mr|mri|mra|mrt|magnetic resonance|us|uss|ultrasound|ultrasonography|sonogra[a-z]{1,5}|doppler",
    r"echo|echocardiogra[a-z]{1,4}|tte|ecg|ekg|electrocardiogram|dxa|dexa|densitometry|absorptiometry",
    r"pet|spect|nm|v/?q|scintigra[a-z]{1,4}|nuclear|mg|mammogra[a-z]{1,4}|fluoroscop[a-z]{1,2}|barium",
    r"angiogra[a-z]{1,4}|xa|spirometry|pulmonary function|lung function",
)
OTHER_PART = _any_of(
    r"abdomen|abdominal|abdo|axr|kub|pelvis|hips?|knees?|ankles?|foot|feet|toes?|femur|tibia|fibula|patella",
    r"shoulders?|clavicle|scapula|humerus|elbows?|forearm|wrists?|hands?|fingers?|thumb|scaphoid",
    r"spine|lumbar|cervical|sacrum|skull|head|brain|neck|sinuses|facial|mandible|dental|breasts?",
    r"liver|kidneys?|renal|gallbladder|bladder|uterus|thyroid|bowel",
)
# A report of a chest X-ray does not use these to describe its own image.
_OTHER_EVIDENCE = _any_of(
    r"(?:axial|coronal|sagittal|helical|multiplanar) (?:images|sections|slices|reformats?|reconstructions?)",
    r"(?:iv|intravenous) contrast|contrast[- ]enhanced|unenhanced|non-?contrast|(?:lung|mediastinal) windows",
    r"filling defects?|no (?:evidence of )?(?:acute |central )?pulmonary embol[a-z]{1,3}|hounsfield|hu",
    r"series \d{1,3},? image|short[- ]axis|enhancing|enhancement|t[12][- ]weighted|signal intensity|suv(?:max)?|fdg",
    r"(?:an|hypo|hyper)echoic|echogenic(?:ity)?|echotexture|ejection fraction|lvef|regurgitation|systolic",
    r"[tz]-score|bmd|bi-?rads|mmol/l|mg/dl|g/d?l|reference range|sinus rhythm",
    r"centrilobular|paraseptal|tree-in-bud|subcarinal|axillary lymph[a-z]{0,10}|adrenals?|pancreas|spleen",
)
_ELSEWHERE = _any_of(
    r"recommend[a-z]{0,6}|advis[a-z]{1,4}|suggest[a-z]{0,3}|consider[a-z]{0,5}|follow[a-z]{0,3}|further|please",
    r"compar[a-z]{1,6}|correlat[a-z]{1,3}|previous(?:ly)?|prior|recent|earlier|last|since|known|history|post|after",
    r"if|should|would|could|may|will|needed|required|requested|booked|arranged|pending|awaited|planned|urgent",
    r"see|seen|refer[a-z]{0,4}|better|separately|dated|yesterday|on (?:the )?(?:ct|mri?)|indicated|warranted|guided",
)
_CHEST_FINDING = _any_of(
    r"lungs?|pulmonary|pleural?|heart size|cardiomegaly|(?:cardio)?mediastin[a-z]{2}|cardiopulmonary|hil(?:a|ar|um)",
    r"pneumothorax|[a-z]{0,7}pneumonia|consolidation|atelectasis|(?:upper|middle|mid|lower) (?:lobe|zone)s?",
    r"chest|thorax|cxr|costophrenic|carina|ptx|infiltrates?|o?edema|ng|ngt|nasogastric|picc|svc|ett|ribs?",
    r"(?:hemi)?diaphragms?|heart|cardiac|lunge|lungen|pleuraerguss|t[oó]rax|basal|bibas[a-z]{2,4}|airspace",
)
_CHEST_IMAGE = _any_of(
    r"radiograph[a-z]{0,6}|x[- ]?rays?|cxr|film|projection|portable|silhouette|costophrenic|(?:pa|ap|frontal) view"
)
_TITLE_LABEL = re.compile(r"(?:exam(?:ination)?|procedure|study|technique|modality|test)(?: [a-z]{1,12})? ?[:\n]")
_PIECE = re.compile(r"[^.\n\r]+")
_OTHER_LABEL = re.compile(
    r"(?:history|indications?|comparisons?|details|information|reason[a-z ]{0,20}|recommendations?"
    r"|findings|impression|conclusion|report) ?:"
)
_NOT_A_MODALITY = re.compile(r"\b(?:mr|mg|us|nm|pet|echo|xa)\b(?! ?(?:of |-)?(?:the )?(?:chest|thora|abdo|brain|ct))")
# Titles are looked for in the start of a text only.
TITLE_CHARACTERS = 1500
LONGEST_TITLE = 8


def named(name: str) -> bool | None:
    """Return whether the lower-case name of an examination is that of a chest X-ray, if it says."""
    modality, radiograph = OTHER_MODALITY.search(name), CHEST_RADIOGRAPH.search(name)
    if radiograph:
        return True
    if CHEST.search(name):
        if modality:
            return None if re.search(r"\b(?:xr|cr|dx|x[- ]?ray)\b", name) else False
        return True if RADIOGRAPH.search(name) else None
    return False if modality or OTHER_PART.search(name) else None


def _titled(text: str) -> bool | None:
    """Return what a report's title or its statement of technique says about the examination."""
    top = text[:TITLE_CHARACTERS]
    titles = [top[label.end() :].lstrip()[:200] for label in _TITLE_LABEL.finditer(top) if _starts_statement(top, label.start())]
    titles = [piece[0] for title in titles if (piece := _PIECE.match(title))]
    if (first := _PIECE.search(top)) and len(_OTHER_LABEL.split(first[0])[0].split()) <= LONGEST_TITLE:
        opening = _OTHER_LABEL.split(first[0])[0].split(":")[0]
        if not re.search(r"\b(?:no|not|is|are|shows?|with(?! (?:iv )?contrast))\b", opening) and (
            OTHER_MODALITY.search(opening) or RADIOGRAPH.search(opening) or CHEST_RADIOGRAPH.search(opening)
        ):
            titles.append(opening)
    verdicts = set()
    for title in titles:
        title = _OTHER_LABEL.split(title)[0]
        if elsewhere := _ELSEWHERE.search(title):
            title = title[: elsewhere.start()] if CHEST_RADIOGRAPH.search(title) else ""
        verdicts.add(named(_NOT_A_MODALITY.sub("", title)))
    return True if True in verdicts else False if False in verdicts else None


def _starts_statement(text: str, at: int) -> bool:
    before = text[max(at - 20, 0) : at].rstrip(" \t")
    return not before or not before[-1].isalpha()


def subject_of(text: str) -> bool | None:
    """Return True if a text names itself a chest X-ray report, False if it is clearly another, or else None."""
    text = text.lower()
    if (verdict := _titled(text)) is not None:
        return verdict
    if _OTHER_EVIDENCE.search(text) and not _CHEST_IMAGE.search(text):
        own = [piece for piece in _PIECE.findall(text) if not _ELSEWHERE.search(piece)]
        signs = {sign for piece in own for sign in _OTHER_EVIDENCE.findall(piece)}
        if len(signs) >= (2 if _CHEST_FINDING.search(text) else 1):
            return False
    return False if not _CHEST_FINDING.search(text) and OTHER_PART.search(text) else None


def mentions_chest(text: str) -> bool:
    return bool(_CHEST_FINDING.search(text.lower()))
