"""Tests reading the structured reports of vendors' products."""

import io
import random
from copy import deepcopy

import pydicom
import pytest
from pydicom import uid

from classifier.dicomnet import radiologist_reports, vendor_reports
from classifier.dicomnet.vendor_reports import Unusable
from classifier.vendor_results import VendorResult
from tests.support import pacs
from tests.support import vendor_reports as sr
from tests.support.report_messages import dataset, structured_report
from tests.support.vendor_reports import EFFUSION, FINDING, MODIFIER, PNEUMOTHORAX

FLUID, AIR = "SCT:60046008", "RADLEX:RID5352"
YES, NO = ("373066001", "SCT", "Yes"), ("373067005", "SCT", "No")
MILVUE = [
    ("Pulmonary opacity", "present", None),
    ("Pleural effusion", "suspected", None),
    *((name, "absent", None) for name in ("Pulmonary nodule", "Fracture", "Pneumothorax", "Dislocation")),
]
SAMPLES = {
    "siemens_cxr_sr.dcm": [("Pneumothorax", "present", 7)],
    "milvue_cxr_sr.dcm": MILVUE,
    "milvue_cxr_locations_sr.dcm": MILVUE,
    "ihe_cxr_present_sr.dcm": [("Embolism", "present", None)],
    "milvue_2024_foot_sr.dcm": Unusable.OTHER_EXAMINATION,
    "qure_ct_sr.dcm": Unusable.OTHER_EXAMINATION,
    "ihe_pneumonia_absent_sr.dcm": Unusable.OTHER_EXAMINATION,
    "ihe_result_tree_sr.dcm": Unusable.POINTERS,
    "milvue_2024_foot_sc.dcm": None,
    "qure_ct_sc.dcm": None,
}


def read(*content, **changes):
    return vendor_reports.read(sr.report(1, *content, **changes))


def said(result):
    return [(each.concept.key, each.said, each.number) for each in result.statements]


def written(document):
    document.save_as(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(("name", "expected"), SAMPLES.items())
def test_each_public_sample_is_read_or_has_a_reason(shared, name, expected):
    data = (shared / "vendors" / name).read_bytes()

    result = vendor_reports.read(data)

    assert radiologist_reports.read(data) is None
    if isinstance(expected, list):
        assert [(each.concept.name, each.said, each.number) for each in result.statements] == expected
        assert len(result.images) == 1  # Siemens also lists its overlay.
    else:
        assert result == expected


def test_a_finding_may_be_named_only_in_its_tracking_identifier(shared):
    document = pydicom.dcmread(shared / "vendors" / "milvue_cxr_sr.dcm")
    for group in document.ContentSequence[2].ContentSequence:
        del group.ContentSequence[2].ConceptCodeSequence

    assert said(vendor_reports.read(written(document))) == [
        (f"name:{name.lower().replace(' ', '')}", answer, None) for name, answer, _ in MILVUE
    ]


def test_the_layout_of_the_ct_sample_is_read_when_it_is_about_an_x_ray(shared):
    groups = pydicom.dcmread(shared / "vendors" / "qure_ct_sr.dcm").ContentSequence[4]

    assert said(read(groups)) == [("name:nodule", "present", None)] * 3


def modifier(name, value, relationship=MODIFIER):
    return sr.coded(name, value, relationship=relationship)


@pytest.mark.parametrize(
    "content",
    [
        sr.denied(EFFUSION),
        sr.denied(EFFUSION, modifier(sr.CERTAINTY, YES)),
        sr.denied(EFFUSION, sr.number("Confidence", 95, "%")),
        sr.found(EFFUSION, modifier(sr.CERTAINTY, ("RID28475", "RADLEX", "Nein"))),
        sr.found(EFFUSION, modifier(("408729009", "SCT", "Contexte"), ("410516002", "SCT", "Connu"))),
        sr.found(EFFUSION, modifier("Presence", "Not detected", "CONTAINS")),
        sr.found(EFFUSION, modifier("Vorhandensein", ("R-4089B", "SRT", "Fehlt"))),
        sr.found(EFFUSION, modifier("Negated", YES)),
        sr.found(EFFUSION, sr.text("Result", "negative")),
        sr.group(sr.coded(FINDING, EFFUSION, modifier("Presence", NO, "HAS PROPERTIES"))),
        sr.found(("60046008", "SCT", "No pleural effusion")),
        sr.container("Pertinent negatives", sr.found(EFFUSION)),
        sr.container(sr.ABSENT, sr.coded(FINDING, EFFUSION)),
        sr.container(EFFUSION, modifier("Presence", "Absent")),
        sr.group(sr.coded(EFFUSION, NO), tracking="Group 1"),
        sr.coded(EFFUSION, ("2667000", "SCT", "Absent")),
        sr.found(EFFUSION, sr.container("Qualitative Evaluations", sr.coded("Presence", NO))),
        sr.found(EFFUSION, sr.coded("Effusion detected", NO)),
        sr.found(EFFUSION, sr.coded("Pleural effusion", NO)),
        sr.found(EFFUSION, sr.coded("Above threshold", NO)),
    ],
)
def test_every_form_of_negation_is_read_as_absent(content):
    assert said(read(content)) == [(FLUID, "absent", None)]


@pytest.mark.parametrize(
    "content",
    [
        sr.found(EFFUSION, modifier("Presence", "Ei havaittu")),
        sr.found(EFFUSION, modifier("Verdict", NO, "CONTAINS")),
        sr.found(EFFUSION, sr.text("Description", "There is no sign of it.")),
        sr.found(EFFUSION, modifier("Presence", YES), modifier("Result", "Negative")),
        sr.found(("60046008", "SCT", "Kein Pleuraerguss")),
        sr.found(EFFUSION, sr.number("Probability", None)),
        sr.found(EFFUSION, sr.coded("Likelihood", "Low")),
        sr.found(EFFUSION, sr.coded("Meniscus present", NO)),
        sr.found(EFFUSION, sr.coded("Meniscus absent", YES)),
        sr.group(sr.text(EFFUSION, "Moderate, on the left"), sr.text(PNEUMOTHORAX, "No")),
        sr.group(sr.coded(FINDING, EFFUSION), sr.coded(FINDING, PNEUMOTHORAX), modifier("Presence", NO)),
    ],
)
def test_what_may_be_a_negation_is_a_failure_and_not_a_presence(content):
    assert said(read(content))[0] == (FLUID, "failed", None)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (sr.found(("D2-80100", "SRT", "Effusion")), [(FLUID, "present", None)]),
        (sr.found(EFFUSION, sr.number("Diameter", 12, "mm")), [(FLUID, "present", None)]),
        (sr.found(EFFUSION, sr.number("Score threshold", 50), sr.number("Score", 2)), [(FLUID, "", 2)]),
        (sr.denied(EFFUSION, sr.number("Probability", 0.1)), [(FLUID, "absent", 0.1)]),
        (sr.found(EFFUSION, modifier(sr.CERTAINTY, sr.SUSPECTED)), [(FLUID, "suspected", None)]),
        (
            sr.group(sr.number(EFFUSION, 0.3), sr.number(PNEUMOTHORAX, 0.9)),
            [(FLUID, "", 0.3), (AIR, "", 0.9)],
        ),
        (sr.group(sr.number("TB score", 61), tracking="Result 1"), [("name:tbscore", "", 61)]),
        (sr.group(sr.number("Probability", 61), tracking="COVID-19 2"), [("name:covid19", "", 61)]),
        (sr.group(sr.coded(FINDING, NO), tracking="Nodule3"), [("name:nodule", "absent", None)]),
        (sr.coded("ABNORMALITY SCORE", "0,87"), [("name:abnormalityscore", "", 0.87)]),
        (sr.found("Blunted angle (87%)"), [("name:bluntedangle", "", 87)]),
        (sr.found("Nodule: not detected"), [("name:nodule", "absent", None)]),
        (sr.container("Prior findings", sr.found(EFFUSION)), []),
        (sr.container("Findings above threshold", sr.found(EFFUSION)), [(FLUID, "present", None)]),
        (sr.container("Positive and negative findings", sr.found(EFFUSION)), [(FLUID, "present", None)]),
        (sr.found(PNEUMOTHORAX, sr.coded("Chest tube present", NO)), [(AIR, "present", None)]),
        (sr.found(EFFUSION, sr.coded("Status", "Suspected")), [(FLUID, "suspected", None)]),
        (sr.found(EFFUSION, sr.text("Score range", "0 to 100")), [(FLUID, "present", None)]),
        (sr.found(EFFUSION, sr.coded("Status", "Final")), [(FLUID, "present", None)]),
        (sr.found(EFFUSION, sr.coded("Confidence", "Low")), [(FLUID, "suspected", None)]),
        (sr.found(EFFUSION, sr.number("Probability", 0.3, "ratio")), [(FLUID, "", 0.3)]),
        (sr.found(EFFUSION, sr.container("Measurements", sr.number("Score", 3))), [(FLUID, "", 3)]),
        (sr.found(EFFUSION, sr.number("Severity score", 2), sr.number("Score", 90)), [(FLUID, "", 90)]),
        (
            sr.group(sr.coded("TEXTURE", "Non-solid"), sr.coded("CALCIFIED", NO), tracking="Nodule 1"),
            [("name:nodule", "present", None)],
        ),
        (
            sr.group(sr.coded("Effusion detected", NO), sr.coded("Nodule detected", YES), tracking="Result"),
            [("name:effusiondetected", "absent", None), ("name:noduledetected", "present", None)],
        ),
        (
            sr.found("Lung disease", sr.number("Nodule score", 5), sr.number("TB score", 90)),
            [("name:lungdisease", "present", None), ("name:nodulescore", "", 5), ("name:tbscore", "", 90)],
        ),
        (
            sr.group(
                *(sr.coded(FINDING, EFFUSION), modifier("Presence", NO)),
                *(sr.coded(FINDING, PNEUMOTHORAX), modifier("Presence", YES)),
            ),
            [(FLUID, "absent", None), (AIR, "present", None)],
        ),
    ],
)
def test_other_layouts_are_read(content, expected):
    assert said(read(content)) == expected


def test_a_chest_cad_report_gives_its_findings_their_images_and_its_failed_algorithms():
    def finding(code, intent, position):
        source = dataset(RelationshipType="SELECTED FROM", ReferencedContentItemIdentifier=[1, 2, position])
        return sr.coded(
            ("111059", "DCM", "Single Image Finding"),
            ("112033", "DCM", "Abnormal opacity"),
            modifier(("112024", "DCM", "Single Image Finding Modifier"), code),
            modifier(("111056", "DCM", "Rendering Intent"), (intent, "DCM", "Presentation")),
            sr.number(("111012", "DCM", "Certainty of Finding"), 80, "%"),
            sr.item("SCOORD", ("111010", "DCM", "Center"), source, relationship="HAS PROPERTIES"),
            relationship="INFERRED FROM",
        )

    lateral = sr.image("1.2", sr.coded(("111031", "DCM", "Image View"), "left lateral"))
    findings = finding(("M-03010", "SRT", "Nodule"), "111150", 1), finding(EFFUSION, "111152", 1)
    attempt = sr.coded(("111022", "DCM", "Detection Performed"), PNEUMOTHORAX)
    failures = sr.container(("111025", "DCM", "Failed Detections"), attempt)

    result = read(
        sr.container(("111028", "DCM", "Image Library"), sr.image("1.1"), lateral),
        sr.summary("111244", "Not all algorithms succeeded; with findings", *findings),
        sr.coded(("111064", "DCM", "Summary of Detections"), ("111223", "DCM", "Partially"), failures),
        images=["1.1", "1.2"],
        SOPClassUID=uid.ChestCADSRStorage,
    )

    assert said(result) == [("SCT:27925004", "present", 80), (AIR, "failed", None)]
    assert result.statements[0].images == (0,)
    assert [each.is_side_view for each in result.images] == [False, True]
    assert "some of its algorithms failed" in result.failure


def test_a_failure_and_a_report_without_findings_are_distinct():
    silent = read(sr.summary("111241", "All algorithms succeeded; without findings"))
    failed = read(sr.summary("111245", "No algorithms succeeded; without findings"))

    assert (silent.statements, silent.failure) == ((), "")
    assert "its algorithm failed" in failed.failure
    assert read(sr.text("Impression", "A large effusion.")) == Unusable.FREE_TEXT


@pytest.mark.parametrize(
    ("content", "has_failed"),
    [
        (sr.coded("Processing status", "Failed"), True),
        (sr.coded("Analysis result", "Image not processed"), True),
        (sr.summary("1", "Unsupported image"), True),
        (sr.coded("Processing status", "Completed without errors"), False),
        (sr.coded("Result", "Heart failure"), False),
    ],
)
def test_a_failure_in_the_products_own_words_is_not_silence(content, has_failed):
    assert bool(read(content).failure) == has_failed


def test_findings_that_are_only_in_free_text_are_not_silence():
    prose = sr.text("Impression", "A large effusion.")

    assert read(sr.summary(), prose) == Unusable.FREE_TEXT
    assert read(sr.summary("111241", "Without findings"), sr.text("Impression", "Clear.")).statements == ()


def test_an_item_that_is_both_a_finding_and_a_tracking_identifier_does_not_crash_the_reader():
    assert said(read(sr.group(sr.text(("112039", "DCM", "Finding"), "Nodule 1")))) == [
        ("name:nodule", "present", None)
    ]


def test_an_image_that_is_only_listed_as_evidence_beside_the_image_library_was_not_analysed():
    library = sr.container(("111028", "DCM", "Image Library"), sr.image("1.2"))

    result = read(library, sr.found(EFFUSION), images=["1.1", "1.2"])

    assert [each.identifier for each in result.images] == ["1.2"]


def test_the_product_is_not_named_after_the_x_ray_unit_or_versioned_only_by_its_platform():
    purpose = [dataset(CodeValue="109101", CodingSchemeDesignator="DCM", CodeMeaning="Acquisition")]
    unit = dataset(
        ManufacturerModelName="Room 2", SoftwareVersions="9", PurposeOfReferenceCodeSequence=purpose
    )

    def algorithm(version):
        return sr.text(("111003", "DCM", "Algorithm Version"), version, MODIFIER)

    assert read(product="", version="", ContributingEquipmentSequence=[unit]).product == ("Acme", "", "")
    versions = [read(algorithm(each)).product.software_version for each in ("1.0", "3", "4")]
    assert versions == ["1.0", "1.0, 3", "1.0, 4"]
    assert read(sr.found(EFFUSION, algorithm("3"))).product.software_version == "1.0"


def test_a_report_that_names_no_author_is_a_vendors_only_if_it_gives_a_score():
    def unsigned(*content):
        subject = sr.item("PNAME", ("121029", "DCM", "Subject Name"), PersonName="DOE^J")
        document = pydicom.dcmread(io.BytesIO(sr.report(1, subject, *content, VerificationFlag="VERIFIED")))
        del document.ContentSequence[0], document.ConceptNameCodeSequence
        assert radiologist_reports.read(written(document)) is None
        return vendor_reports.read(written(document))

    assert said(unsigned(sr.number("TB score", 61))) == [("name:tbscore", "", 61)]
    assert unsigned(sr.found(EFFUSION)) == Unusable.NO_AUTHOR
    assert unsigned(sr.text("Impression", "A large effusion.")) is None


def test_a_finding_on_an_earlier_study_is_left_out():
    earlier = sr.evidence("9.9", "9.9.1")

    result = read(sr.found(EFFUSION, sr.image("9.9.1")), PertinentOtherEvidenceSequence=earlier)

    assert ([each.identifier for each in result.images], result.statements) == ([sr.uid_of(1)], ())


@pytest.mark.parametrize(
    "data",
    [
        structured_report(),
        structured_report(ContentTemplateSequence=[dataset(TemplateIdentifier="1500")]),
        sr.report(1, sr.found(EFFUSION), ContentTemplateSequence=[dataset(TemplateIdentifier="10001")]),
        sr.report(1, sr.found(EFFUSION), SOPClassUID=uid.XRayRadiationDoseSRStorage),
        sr.report(1, sr.text(("121014", "DCM", "Device Observer Manufacturer"), "CXRweb")),
        pacs.instance(1),
    ],
    ids=["radiologist", "measured by a person", "dose", "dose class", "our own", "image"],
)
def test_other_objects_are_not_a_vendors(data):
    assert vendor_reports.read(data) is None


def test_a_report_past_a_limit_is_refused():
    nested = sr.found(EFFUSION)
    for _ in range(25):
        nested = sr.container("Level", nested)

    assert read(nested) == Unusable.TOO_LARGE
    assert read(images=[f"1.{number}" for number in range(51)]) == Unusable.TOO_LARGE
    assert read(*[sr.item("TEXT", None)] * vendor_reports.MOST_ITEMS) == Unusable.TOO_LARGE


@pytest.mark.parametrize("has_lengths", [True, False])
def test_a_report_that_is_cut_short_never_loses_its_negation(has_lengths):
    document = pydicom.dcmread(io.BytesIO(sr.report(1, sr.found(EFFUSION, modifier("Presence", NO)))))
    for element in document.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = not has_lengths
    whole = vendor_reports.read(data := written(document))

    results = {vendor_reports.read(data[:length]) for length in range(0, len(data), 3)}

    assert said(whole) == [(FLUID, "absent", None)]
    assert {each for each in results if isinstance(each, VendorResult)} <= {whole}


def damaged(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 2, 8])):
        at, source = generator.randrange(132, len(data)), generator.randrange(132, len(data))
        pieces = [generator.randbytes(1), b"\xff" * 4, bytes(4), data[source : source + 60], b"SQ", b"UN"]
        piece = generator.choice(pieces)
        data[at : at + generator.choice([len(piece)] * 3 + [0])] = piece
    return bytes(data)


def rearranged(data, generator):
    """Drop, swap or move parts of a report's content, while keeping the file well formed."""
    document = pydicom.dcmread(io.BytesIO(data))
    parts = [each for element in document.iterall() if element.VR == "SQ" for each in element.value]
    for _ in range(generator.choice([1, 4, 20])):
        one, other = generator.sample(parts, 2)
        if not (tags := [each.tag for each in other if each.keyword != "ContentSequence"]):
            continue
        tag, action = generator.choice(tags), generator.random()
        if action < 0.4:
            del other[tag]
        elif action < 0.5:
            one.ReferencedContentItemIdentifier = [generator.randrange(4) for _ in range(3)]
        elif other[tag].VR != "SQ" or ("ValueType" in one and "ValueType" in other):
            one[tag] = deepcopy(other[tag])  # Without a copy, a sequence could come to contain itself.
    return written(document)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rounds", [60, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("change", [damaged, rearranged])
def test_no_mutated_report_crashes_the_reader(shared, change, rounds):
    generator = random.Random(rounds)
    seeds = [path.read_bytes() for path in sorted((shared / "vendors").glob("*_sr.dcm"))]

    results = [vendor_reports.read(change(generator.choice(seeds), generator)) for _ in range(rounds)]

    readable = [each for each in results if isinstance(each, VendorResult)]
    assert 0 < len(readable) < rounds
    assert all(at < len(each.images) for each in readable for one in each.statements for at in one.images)


def invented(generator, depth=0):
    """Build a random item from names and values that the parser recognises, in meaningless combinations."""
    codes = ("121071", "112039", "111017", "111022", "111025", "111028", "111056", "112024", "111012", "1")
    meanings = ("Finding", "Tracking Identifier", "Presence", "Score", "Negatives", "Nodule", "No", "0.5", "")

    def code():
        return generator.choice(codes), "DCM", generator.choice(meanings)

    children = [invented(generator, depth + 1) for _ in range(generator.randrange(4 - depth))]
    made = generator.choice(
        [
            sr.container(code()),
            sr.coded(code(), code(), relationship=generator.choice(["CONTAINS", MODIFIER])),
            sr.text(code(), generator.choice(meanings)),
            sr.number(code(), generator.choice([None, 3])),
            sr.image(sr.uid_of(generator.randrange(2))),
        ]
    )
    made.ContentSequence = children
    return made


@pytest.mark.parametrize("rounds", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_no_invented_report_crashes_the_reader(rounds):
    generator = random.Random(rounds)

    results = [read(invented(generator), invented(generator)) for _ in range(rounds)]

    assert any(isinstance(each, VendorResult) and each.statements for each in results)
