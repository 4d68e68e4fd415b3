"""Infer the type of examination from the wording of a procedure name or a report."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from classifier.radiology.labelling.sections import Body


class Subject(Enum):
    CHEST_XRAY = auto()
    UNSTATED = auto()
    PROBABLY_OTHER = auto()
    """The report gets no labels, but it is kept because it may still be about a chest X-ray."""
    OTHER = auto()


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile a search for whole words in lower-case text."""
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


CHEST = _any_of(r"chest|thorax|t[oó]rax|torace")
_XRAY = _any_of(
    r"xr|cr|dx|rx|x[- ]?rays?|radiogra[a-zí]{1,8}|r[oö]e?ntgen[a-z]{0,10}|films?|\d? ?(?:views?|vws?)|\dv"
)
_VIEW = _any_of(r"pa|ap|lat|lateral|frontal|portable|port|mobile|erect|supine|decubitus|bedside|plain|dr")
_CHEST_XRAY = _any_of(
    r"p?cxr|xches[a-z]?|babygram|r[oö]e?ntgenthorax|acute abdom[a-z]{2,4} series",
    r"(?:chest|thorax)[ ,:-]{1,3}(?:x[- ]?rays?|xr|radiographs?|radiography|films?)",
    r"(?:xr|x[- ]?ray|radiographs?|views?)[ ,:-]{1,3}(?:of )?(?:the )?(?:chest|thorax)",
)
# These terms identify an examination even when no body part is named.
_WHOLE_NAME = _any_of(
    r"ctpa|hrct|ldct|echocardiogra[a-z]{1,4}|electrocardiogram|dxa|dexa|densitometry|absorptiometry",
    r"mammogra[a-z]{1,4}|spirometry|(?:pulmonary|lung) function|v/?q|axr",
)
_MODALITY = _any_of(
    _WHOLE_NAME.pattern,
    r"ct(?! ratio)|cta|cect|ncct|cat scan|(?:computed |computeri[sz]ed |computer)tomogra[a-z]{2,5}",
    r"mr|mri|mra|mrt|magnetic resonance|us|uss|ultrasound|ultrasonography|sonogra[a-z]{1,5}|doppler",
    r"echo|tte|ecg|ekg|pet|spect|nm|scintigra[a-z]{1,4}|nuclear|mg|fluoroscop[a-z]{1,2}|barium",
    r"angiogra[a-z]{1,4}|xa",
)
# A chest X-ray cannot show a distant body part, but it can show the edge of a nearby one.
_DISTANT_PART = _any_of(
    r"pelvis|hips?|knees?|ankles?|foot|feet|toes?|femur|femoral|tibial?|fibula|patellar?|suprapatellar",
    r"forearm|wrists?|fingers?|thumb|scaphoid|(?:meta)?(?:carpal|tarsal)s?|radius|ulna|sacrum|skull|brain",
    r"intracranial|uterus|ovary|ovaries|prostate|bladder",
)
_NEARBY_PART = _any_of(
    r"abdomen|abdominal|abdo|kub|shoulders?|glenohumeral|clavicle|scapula|humerus|elbows?|hands?|joint",
    r"spine|lumbar|cervical|head|neck|sinuses|facial|mandible|dental|breasts?|thyroid",
    r"liver|kidneys?|renal|gallbladder|bowel",
)
_ORGAN = _any_of(r"liver|kidney|kidneys|gallbladder|pancreas|spleen|bowel|gas pattern")
_TITLE_FILLER = _any_of(
    r"with|without|and|of|the|w|wo|o|iv|non|contrast|enhanced|unenhanced|scan|report|study|left|right|lt|rt|both",
    r"low|dose|high|resolution|pulmonary|lungs?|cardiac|heart|thoracic|bone|pe|protocol|complete|transthoracic",
)
_TITLE_WORDS = re.compile(
    "|".join(
        p.pattern
        for p in (_CHEST_XRAY, _MODALITY, CHEST, _XRAY, _VIEW, _DISTANT_PART, _NEARBY_PART, _TITLE_FILLER)
    )
)
# Terms that suggest another type of examination. A chest X-ray report never describes its own image with a
# strong sign, and rarely does with a weak one.
_STRONG_SIGN = _any_of(
    r"(?:axial|coronal|sagittal|helical|multiplanar) (?:ct|images|sections|slices|re[cf][a-z]{5,12})",
    r"(?:iv|intravenous) contrast|contrast[- ]enhanced|unenhanced|non-?contrast|(?:lung|mediastinal) windows",
    r"filling defects?|no (?:evidence of )?(?:acute |central )?pulmonary embol[a-z]{1,3}|hounsfield",
    r"\d{1,3} ?hu|this (?:ct|ctpa|scan)",
    r"series \d{1,3},? image|short[- ]axis|enhancing|t[12][- ]weighted|signal intensity|suv(?:max)?|fdg",
    r"(?:an|hypo|hyper)echoic|echogenic(?:ity)?|echotexture|ejection fraction|lvef|[tz]-score|bmd|bi-?rads",
    r"mmol/l|mg/dl|g/dl|reference range|sinus rhythm",
    r"(?:ct|ctpa|mri) (?:scan |images )?(?:of |through )?(?:the )?(?:chest|thorax) (?:was|were) [a-z]{4,9}ed",
)
_WEAK_SIGN = _any_of(
    r"centrilobular|paraseptal|tree-in-bud|subcarinal|axillary|adrenals?|pancreas|spleen|liver|thyroid",
    r"regurgitation|systolic|enhancement|attenuation|pulmonary embol[a-z]{1,3}|airways are patent",
)
_ELSEWHERE = _any_of(
    r"recommend[a-z]{0,6}|advis[a-z]{1,4}|suggest|suggested|consider[a-z]{0,5}|follow[- ]?up|further|please",
    r"compar[a-z]{1,6}|correlat[a-z]{1,3}|previous(?:ly)?|prior|recent|earlier|last|since|known|history|post",
    r"if|should|would|could|may|will|needed|required|requested|booked|arranged|pending|awaited|planned|urgent",
    r"see|better|separately|dated|yesterday|today|on (?:the )?(?:ct|mri?)|indicated|warranted",
    r"refer[a-z]{0,4}|guided|pre-?op[a-z]{0,7}|helpful|for (?:a )?(?:ct|mri)",
)
_CHEST_FINDING = _any_of(
    r"lungs?|pulmonary|pleural?|cardiomegaly|(?:cardio)?mediastin[a-z]{2}|cardiopulmonary|hil(?:a|ar|um)",
    r"pneumothorax|[a-z]{0,7}pneumonia|consolidation|atelectasis|(?:upper|middle|mid|lower) (?:lobe|zone)s?",
    r"chest|thorax|cxr|costophrenic|carina|ptx|atx|infiltrates?|ng|ngt|nasogastric|picc|svc|ett",
    r"ribs?|[lr][lum]l|opacity|opacities|opacification|shadowing",
    r"(?:hemi)?diaphragms?|heart|cardiac|lungen?|pleuraerguss|t[oó]rax|bibas[a-z]{2,4}|airspace|ctr",
)
_OWN_IMAGE = _any_of(
    r"radiograph[a-z]{0,6}|x[- ]?rays?|cxr|film|projection|portable|silhouette|(?:pa|ap|frontal) view"
)
_OBSERVED = _any_of(
    r"fractures?|normal|unremarkable|effusion|degenerative|osteoarthritis|alignment|intact|no"
)
_LABEL_WORDS = r"(?:exam|examination|procedure|study|technique|modality)(?: type| description| performed)?"
_TITLE_LABEL = re.compile(
    rf"(?m)(?:^ {{0,9}}{_LABEL_WORDS} ?\r?\n"
    r"|\b(?<!prior )(?<!previous )(?<!comparison )(?<!for )(?<!recommended )(?<!next )(?<!last )(?<!the )"
    rf"(?<!follow-up )(?<!follow up ){_LABEL_WORDS} ?:)\s{{0,40}}([^.\n\r]{{1,200}})"
)
_OTHER_LABEL = _any_of(
    r"history|indications?|comparisons?|clinical|reason|recommendations?|findings|impression|conclusion"
)
_REMARK = re.compile(r"[,;(].*|\b(?:mr|us|mg|nm|pet|ecg|ekg)\b")
_PIECE = re.compile(r"[^.\n\r]+")
_LINE_LABEL = re.compile(r"(?<![:\s])[ \t]{0,9}\r?\n\s{0,9}([a-z][a-z /&,-]{2,60}):")
# Titles are looked for in the start of a text only.
TITLE_CHARACTERS = 1500
LONGEST_TITLE = 80
PROBABLE_POINTS, CERTAIN_POINTS = 3, 6


def named(name: str) -> bool | None:
    """Return whether a lower-case examination name denotes a chest X-ray, or None if it is inconclusive."""
    if _CHEST_XRAY.search(name):
        return True
    if _MODALITY.search(name):
        return None if CHEST.search(name) and _XRAY.search(name) else False
    if CHEST.search(name):
        return True if _XRAY.search(name) or _VIEW.search(name) else None
    return False if _DISTANT_PART.search(name) or _NEARBY_PART.search(name) else None


def mentions_chest(text: str) -> bool:
    return bool(_CHEST_FINDING.search(text.lower()))


def _is_title(line: str) -> bool:
    """Return whether a line names an examination and says nothing else."""
    if len(line) > LONGEST_TITLE or not any(p.search(line) for p in (_XRAY, _VIEW, _MODALITY, _CHEST_XRAY)):
        return False
    if any(map(str.isalpha, _TITLE_WORDS.sub("", line))):
        return False
    return any(p.search(line) for p in (CHEST, _WHOLE_NAME, _CHEST_XRAY, _DISTANT_PART, _NEARBY_PART)) or (
        "angiogra" in line
    )


def _titles(top: str) -> Iterator[str]:
    for label in _TITLE_LABEL.finditer(top):
        statement = _OTHER_LABEL.split(label[1])[0]
        if elsewhere := _ELSEWHERE.search(statement):
            statement = statement[: elsewhere.start()] if _CHEST_XRAY.search(statement) else ""
        if _is_title(statement):
            yield statement
        # The rest of a longer statement can be a remark, as in "AP view, head turned".
        elif CHEST.search(opening := _REMARK.sub("", statement)) or _MODALITY.search(opening):
            yield opening
    for piece in _PIECE.findall(_OTHER_LABEL.split(top, maxsplit=1)[0]):
        if _is_title(title := piece.partition(":")[0].strip()):
            yield title
        elif _CHEST_FINDING.search(piece):
            break
    yield from filter(_is_title, _LINE_LABEL.findall(top))


def _points(pieces: list[str]) -> int:
    """Return how strongly these statements suggest a scan or a laboratory result."""
    own = " . ".join(piece for piece in pieces if not _ELSEWHERE.search(piece))
    if _OWN_IMAGE.search(own):
        return 0
    return PROBABLE_POINTS * len(set(_STRONG_SIGN.findall(own))) + len(set(_WEAK_SIGN.findall(own)))


def subject_of(text: str, body: Body) -> Subject:
    """Return what a report is about, by its title or technique and otherwise by what its body describes."""
    verdicts = set(map(named, _titles(text[:TITLE_CHARACTERS].lower())))
    if True in verdicts or False in verdicts:
        return Subject.CHEST_XRAY if True in verdicts else Subject.OTHER
    pieces = [" ".join(text[sentence.start : sentence.end].lower().split()) for sentence in body.sentences]
    described = " . ".join(pieces)
    is_chest = bool(_CHEST_FINDING.search(described))
    points = _points(pieces) if _STRONG_SIGN.search(described) or _WEAK_SIGN.search(described) else 0
    if points >= (CERTAIN_POINTS if is_chest else PROBABLE_POINTS):
        return Subject.OTHER
    if is_chest or mentions_chest(text):
        return Subject.PROBABLY_OTHER if points >= PROBABLE_POINTS else Subject.UNSTATED
    own = " . ".join(piece for piece in pieces if not _ELSEWHERE.search(piece))
    if _OBSERVED.search(own) and (_DISTANT_PART.search(own) or len(set(_ORGAN.findall(own))) > 1):
        return Subject.OTHER
    is_elsewhere = _DISTANT_PART.search(described) or _NEARBY_PART.search(described)
    return Subject.PROBABLY_OTHER if is_elsewhere else Subject.UNSTATED
