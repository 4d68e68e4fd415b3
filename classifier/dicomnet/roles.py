"""Recognises the role of each item in an algorithm's structured report, such as finding or score."""

import re
from dataclasses import dataclass

from classifier.dicomnet.structured_reports import Item
from classifier.vendor_results import standard_key


@dataclass(frozen=True)
class Role:
    """A role that an item can have.

    An item has the role if its name has one of the standard codes in `keys`, or if the name's text matches
    `pattern`.
    """

    keys: str
    pattern: str

    def has_code_of(self, item: Item) -> bool:
        return standard_key(item.name.scheme, item.name.value) in self.keys.split()

    def fits(self, item: Item) -> bool:
        return self.has_code_of(item) or bool(re.fullmatch(self.pattern, item.plain_name))


FINDING = Role(
    "DCM:121071 DCM:111059 DCM:111015 SCT:404684003 SCT:373573001 SCT:373572006 SCT:246090004",
    r"(clinical |imaging |single image |associated )?finding( present| absent)?",
)
DENIAL = Role(
    "SCT:373572006",
    r"(?!.*\b(positive|presen[tc]))(.* )?(absent|absence|negatives?|negated|negation|excluded)( .*)?",
)
SUBTYPE = Role("DCM:112023 DCM:112024", r"(single image finding|composite feature) modifier")
TRACKING = Role("DCM:112039", r"tracking identifier")
PRESENCE = Role(
    "SCT:408729009 SCT:246103008 SCT:705057003 RADLEX:RID29 DCM:121052",
    r"|(.* )?(presence|present|existence|certainty|detected|finding context|result|assessment)( .*)?",
)
# These describe a property of a finding. They are recognised so that "Calcified: No" is not read as "no
# nodule".
ATTRIBUTE = Role(
    "",
    r"(.* )?((calcif|spicul|cavit|locul|displace|malignan)\w*|tension|tubes?|drains?|texture|severity|"
    r"quality|size)( .*)?",
)
RENDERING = Role("DCM:111056", r"rendering intent")
CONFIDENCE = Role("DCM:111012 RADLEX:RID29", r"(.* )?(certainty|confidence)( .*)?")
SCORE = Role("DCM:111047", r"(.* )?(score|probability|likelihood)( .*)?")
SUMMARY = Role("DCM:111017", r"cad processing and findings summary")
OUTCOME = Role("DCM:111064 DCM:111065", r"summary of (detections|analyses)")
STATUS = Role("", r"((ai|algorithm|analysis|processing|inference|study) )?(status|outcome|result|summary)")
FAILURES = Role("DCM:111025 DCM:111024", r"failed (detections|analyses)")
PERFORMED = Role("DCM:111022 DCM:111004", r"(detection|analysis) performed")
# These describe the report, the images or an earlier study, and not the current findings.
BACKGROUND = Role(
    "DCM:111028 DCM:121058 DCM:121049 DCM:121060 DCM:121109 DCM:111549 DCM:121106 DCM:111071 SCT:363698007",
    r"(.* )?(image library|language|procedure(?!.* (findings|results))|disclaimer|title|modality|date|time|"
    r"history|indications?|prior|previous|comment|identifier|uid|(?<!above )(?<!exceeds )threshold|"
    r"operating point|cut ?off|version|algorithm name|site|laterality|intended use)( .*)?",
)
HEADING = Role("", r"(.* )?(impression|conclusion|description|summary|report|text|note|name|label)s?")
