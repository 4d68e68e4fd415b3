"""The model card's fixed text: intended use, credits, the paper's published figures and limits."""

INTENDED_USE = [
    "The model is for research on frontal chest X-rays, by people who can read them. It estimates whether an "
    "image shows no pneumonia pattern, COVID-19 or another pneumonia. It is not a medical device, and its "
    "result is not a diagnosis. Do not use it to decide a patient's care, or in place of a PCR test.",
    "It is much more reliable at detecting pneumonia than at naming its type. Measure it on your own "
    "confirmed images before you rely on any figure here.",
]

OTHER_FINDINGS = (
    "Many of a hospital's X-rays are abnormal without showing pneumonia, and these are the model's main "
    "source of false alarms."
)
MAIN_METHOD = (
    "The table lists each source's images that were not used for training or calibration, with 95% "
    "intervals. It leaves out small groups, and labels that were mined from reports. A held image counts as "
    "called wrongly."
)

INPUTS = {
    "lungs": "A small U-Net outlines the lungs. The image is cropped to their convex hull and made black "
    "outside it, and becomes the three channels of Heidari et al. 2020: itself, its bilateral filtering "
    "and its histogram equalisation.",
    "paper": "As in Heidari et al. 2020, the diaphragm is removed, and the image becomes three channels: "
    "itself, its bilateral filtering and its histogram equalisation.",
    "filters": "The image becomes three channels: itself, its bilateral filtering and its histogram "
    "equalisation.",
    "plain": "The image is only resized.",
}

# Origin and terms. The labels are those of the people who published each set.
CREDITS = {
    "kermany": ("Kermany et al. 2018: children aged 1 to 5, Guangzhou", "CC BY 4.0"),
    "rsna": (
        "RSNA Pneumonia Detection Challenge 2018, as packed in COVID-QU-Ex, the COVID-19 Radiography "
        "Database and the Mendeley Lung X-Ray Image Dataset",
        "free with attribution",
    ),
    "nih": (
        "NIH Clinical Center ChestX-ray, Wang et al. 2017; labels mined from reports",
        "free with attribution",
    ),
    "cohen": (
        "Cohen et al. 2020: journals and teaching sites",
        "per image: mostly CC BY-NC-SA or not stated",
    ),
    "cxnet": ("COVID-CXNet, Haghanifar et al. 2020: gathered from the web", "CC BY 4.0 as a collection"),
    "figure1": ("Figure 1 COVID-19 data initiative, Chung et al. 2020", "research only"),
    "pakistan": ("Kiran and Jabeen, doi 10.17632/8j2g3csprk.2: healthy adults", "CC BY 4.0, per its citers"),
    "tbx11k": ("TBX11K, Liu et al. 2020: tuberculosis in China", "CC BY 4.0, per its citers"),
    "hannover": ("Hannover Medical School, doi 10.6084/m9.figshare.12275009", "CC BY 3.0"),
    "teaching": ("The normal X-rays of chestx-ray.com", "not stated: evaluation only"),
}
UNCREDITED = ("Supplied by whoever trained this model", "theirs")
MASK_AND_GATE_CREDITS = (
    "The public corpus's lung masks are from COVID-QU-Ex (Tahir et al. 2021; no licence found). Its "
    "unsuitable images are a Roboflow bone-fracture set (CC BY 4.0, per its uploader), and lateral views and "
    "CT slices from Cohen et al."
)
TERMS = (
    "The ImageNet weights are torchvision's, from timm/vgg16.tv_in1k on huggingface.co. Weights trained on "
    "the public corpus are for non-commercial research, under CC BY-NC-SA 4.0."
)

# Accuracy and kappa on the paper's 848 test images.
PAPER_RESULTS = {
    "paper": ("Whole method", "93.9%, 0.88"),
    "paper-filters": ("No diaphragm removal", "91%, 0.82"),
    "paper-plain": ("No preprocessing", "88%, 0.75"),
    "paper-unaugmented": ("No augmentation", "about 78%"),
}

CHANGES = {
    "jpeg_90": "Saved again as JPEG at quality 90",
    "gamma_0.8": "Gamma 0.8",
    "side_marker": "A side marker added",
    "trim_3": "3% trimmed from each edge",
}
SHOULD_PASS = {
    "test": "Chests of test",
    "external": "Chests of external",
    "harsh": "Chests of test with simulated harsh processing",
    "clouded": "Chests of test with simulated consolidation or white-out",
}
SHOULD_STOP = {
    "limb": "Limbs",
    "ct": "CT slices",
    "lateral": "Side views",
    "negative": "Chests of test as negatives",
    "turned": "Chests of test on their side or upside down",
}

LIMITS = [
    "The model has only three classes. An X-ray with a mass, an effusion, a pneumothorax or tuberculosis "
    'gets one of them, so "No pneumonia pattern" does not mean normal.',
    "Its probabilities are calibrated for the mix of images that it was validated on. Where pneumonia or "
    "COVID-19 is rarer, they overstate it.",
    "It sees the image at 224 by 224 pixels, and misses finer detail. The heat map shows which regions "
    "influenced the result, on a grid of at most 14 by 14 cells. It does not outline disease.",
]
PUBLIC_CORPUS_LIMITS = [
    "Nearly all of its COVID-19 images date from 2020 and come from sources that give no other class. It "
    "therefore tells COVID-19 from other pneumonia partly by the appearance of those sources' images.",
    "Most of its pneumonia images, and almost all of its children, come from one hospital. Except in kermany "
    "and cohen, an image's age group is assumed from its source. The sources rsna and nih are one hospital. "
    "There are no patient ids for rsna, pakistan, tbx11k and half of cxnet, so some patients may be in two "
    "splits, and cxnet may hold a cropped copy of a hannover image.",
]
# This is for models that were trained without other diseases or a second hospital's healthy adults.
ONE_STEP_LIMIT = "It tends to call an unfamiliar kind of image COVID-19, often with confidence."
TWO_STEP_LIMIT = (
    "At a new hospital its ranking of images holds up better than its threshold. Healthy people there may be "
    "called abnormal more often than here, and the flag for unfamiliar images catches only large "
    "differences. Confirm about 100 of your own images, and train it on them."
)
