import pytest

from classifier.radiology.examinations import is_chest_xray

NORMAL = "The lungs are clear. Heart size is normal."


@pytest.mark.parametrize(
    "examination",
    [
        "XR Chest",
        "XR chest and abdomen",
        "Thorax pa",
        "CHEST PORTABLE",
        "XR_CHEST_2V",
        "Ribs left with PA chest",
        "Chest 1 view CR",
        "Chest",
        "CXR post CT guided biopsy",
        "XCHES",
        "XR abdomen; XR chest",
        "XR chest with AI",
        "36643-5",
        "71046 RAD",
        "Röntgen Thorax",
        "Chest X-ray, MR angiography of the head",
    ],
)
def test_a_chest_x_ray_is_known_by_its_name_or_code(examination):
    assert is_chest_xray(examination, "Report to follow.") is True


@pytest.mark.parametrize(
    "examination",
    [
        "CT CHEST",
        "Chest CT",
        "CT chest AP",
        "CT Chest; XR",
        "CT chest; CTCH; Radiography",
        "Chest X-ray AI result",
        "CTPA",
        "HRCT",
        "MRI thorax",
        "US chest",
        "Echocardiogram",
        "DXA",
        "38269-7",
        "71260",
        "CCHES",
        "XR Knee Lt CR",
        "XR thoracic spine",
        "XR abdomen DX",
        "NM lung V/Q",
        "CT",
    ],
)
def test_another_examination_is_known_by_its_name_or_code(examination):
    assert is_chest_xray(examination, NORMAL) is False


@pytest.mark.parametrize("examination", ["", "Diagnostic imaging report", "RAD", "CR"])
@pytest.mark.parametrize(
    "text",
    [
        "CT CHEST WITH CONTRAST\nSmall left effusion.",
        "St Elsewhere Hospital\nRadiology\nCT Thorax\nSmall left effusion.",
        "Clinical details: cough\nCT Thorax with contrast:\nSmall left effusion.",
        "HISTORY: cough TECHNIQUE: CT of the chest without contrast. FINDINGS: Small effusion.",
        "Comparison: chest X-ray.\nFindings: No filling defect. An enhancing mass in the left lung.",
        "EXAM: MRI brain\nNormal.",
        "XR Shoulder Rt\nNo fracture. The visible lung is clear.",
        "There is no fracture of the ankle.",
        "The liver, kidneys and spleen are normal.",
        "Sodium 140 mmol/L",
        "The ejection fraction is 55%.",
    ],
)
def test_another_examination_is_known_by_its_text(examination, text):
    assert is_chest_xray(examination, text) is False


@pytest.mark.parametrize("examination", ["", "Diagnostic imaging report", "Chest", "DX"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        NORMAL,
        "Report to follow.",
        "Report to follow. Please ring Mr Foot on the renal unit.",
        "Kein Infiltrat. Kein Erguss. CT-Thorax empfohlen.",
        "CT chest recommended. Left hilar mass.",
        "Left hilar mass.\nRecommendation:\nCT chest with contrast",
        "Left hilar mass.\nCT chest.",
        "Comparison:\nCT chest\nFindings: Clear lungs.",
        "Comparison study: CT chest. Clear lungs.",
        "Prior exam: CT thorax\nClear lungs.",
        "Lungs as on the last examination\nMr Smith was told.",
        "Technique: AP chest, ECG leads in place.\nClear lungs.",
        "Left hilar mass. Follow-up exam: CT chest.",
        "Right CT in place. No PTX.",
        "CT ratio 14/30. Clear lungs.",
        "The enhancing mass on the CT of 3 May is larger. An unenhanced CT would help.",
        "Technique: AP supine, head turned.\nClear lungs.",
        "Indication: before a knee replacement.\nNo acute abnormality.",
        "Pre-op hip fracture. No acute abnormality.",
        "No acute abnormality. Degenerative change in the spine.",
        "History: ejection fraction 20%, sodium 120 mmol/L.\nFindings: Cardiomegaly.",
        "Addendum: discussed with the CT department.",
    ],
)
def test_a_possible_chest_x_ray_is_never_ruled_out(examination, text):
    assert is_chest_xray(examination, text) is not False


def test_a_title_decides_when_the_name_is_generic():
    assert is_chest_xray("RAD", f"Chest portable\n{NORMAL}") is True
    assert is_chest_xray("RAD", NORMAL) is None


def test_a_title_that_contradicts_the_name_leaves_it_open():
    assert is_chest_xray("CT", f"Chest X-ray\n{NORMAL}") is None


def test_a_laboratory_name_gives_way_to_a_text_about_the_chest():
    assert is_chest_xray("Microscopic observation", "") is False
    assert is_chest_xray("Microscopic observation", NORMAL) is None
