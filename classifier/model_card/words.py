"""The model card's fixed text: intended use, credits, the paper's published figures and limits."""

INTENDED_USE = [
    "The model is for research on frontal chest X-rays, by people who are qualified to read them. It "
    "estimates whether an image shows no pneumonia pattern, COVID-19 or another pneumonia. It is not a "
    "medical device, and its result is not a diagnosis. Do not use it to decide a patient's care, or in "
    "place of a PCR test.",
    "It is much more reliable at detecting pneumonia than at naming its type. Measure it on your own "
    "confirmed images before you rely on any figure here.",
]

OTHER_FINDINGS = (
    "Many of a hospital's X-rays are abnormal without showing pneumonia, and these are the model's main "
    "source of false alarms."
)
MAIN_METHOD = (
    "The table shows the results for each source's images that were not used for training or calibration, "
    "with 95% confidence intervals. Each source is a data set, described under Data. Small groups are left "
    "out, as are labels that were mined from reports. An image that was held without a result counts as an "
    "error."
)

INPUTS = {
    "lungs": (
        "A small U-Net, the segmenter, outlines the lungs. The image is cropped to their convex hull, and "
        "everything outside the hull is set to black. As in Heidari et al. 2020, the network then receives "
        "three channels: the image, a bilateral-filtered copy and a histogram-equalised copy."
    ),
    "paper": (
        "As in Heidari et al. 2020, the diaphragm is removed, and the network receives three channels: the "
        "image, a bilateral-filtered copy and a histogram-equalised copy."
    ),
    "filters": (
        "The network receives three channels: the image, a bilateral-filtered copy and a "
        "histogram-equalised copy."
    ),
    "plain": "The image is only resized.",
}

# Each source's origin and terms of use. The labels come from the people who published each data set.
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
    "pakistan": (
        "Kiran and Jabeen, doi 10.17632/8j2g3csprk.2: healthy adults",
        "CC BY 4.0, according to works that cite it",
    ),
    "tbx11k": (
        "TBX11K, Liu et al. 2020: tuberculosis in China",
        "CC BY 4.0, according to works that cite it",
    ),
    "hannover": ("Hannover Medical School, doi 10.6084/m9.figshare.12275009", "CC BY 3.0"),
    "teaching": ("The normal X-rays of chestx-ray.com", "not stated: evaluation only"),
}
UNCREDITED = ("Supplied by whoever trained this model", "set by the supplier")
MASK_AND_GATE_CREDITS = (
    "The public corpus's lung masks are from COVID-QU-Ex (Tahir et al. 2021; no licence found). The images "
    "that the gate was trained to hold come from a Roboflow bone-fracture set (CC BY 4.0, according to its "
    "uploader), and from the lateral views and CT slices of Cohen et al."
)
TERMS = (
    "The ImageNet weights are torchvision's, from timm/vgg16.tv_in1k on huggingface.co. Weights trained on "
    "the public corpus are for non-commercial research, under CC BY-NC-SA 4.0."
)

# The accuracy and kappa that Heidari et al. 2020 published for their 848 test images.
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
    "test": "Chest X-rays, test split",
    "external": "Chest X-rays, external split",
    "harsh": "Test X-rays with simulated harsh processing",
    "clouded": "Test X-rays with simulated consolidation or white-out",
}
SHOULD_STOP = {
    "limb": "Limbs",
    "ct": "CT slices",
    "lateral": "Lateral views",
    "negative": "Test X-rays with black and white inverted",
    "turned": "Test X-rays on their side or upside down",
}

LIMITS = [
    "The model has only three classes. An X-ray with a mass, an effusion, a pneumothorax or tuberculosis "
    'is still assigned to one of them, so "No pneumonia pattern" does not mean normal.',
    "The model's probabilities are calibrated for the mix of images that it was validated on. Where "
    "pneumonia or COVID-19 is rarer than in that mix, the probabilities are too high.",
    "The model sees the image at 224 by 224 pixels, and misses finer detail. The heat map shows which "
    "regions influenced the result, on a grid of at most 14 by 14 cells. It does not outline disease.",
]
PUBLIC_CORPUS_LIMITS = [
    "Nearly all of the COVID-19 training images date from 2020 and come from sources that have no other "
    "class. The model therefore tells COVID-19 from other pneumonia partly by the appearance of those "
    "sources' images.",
    "Most of the pneumonia images, and almost all of the images of children, come from one hospital. "
    "Except in kermany and cohen, an image's age group is assumed from its source. The sources rsna and "
    "nih come from the same hospital. There are no patient ids for rsna, pakistan, tbx11k and half of "
    "cxnet, so some patients may be in two splits, and cxnet may hold a cropped copy of a hannover image.",
]
# This is for models that were trained without other diseases or a second hospital's healthy adults.
ONE_STEP_LIMIT = (
    "The model tends to report COVID-19 for unfamiliar types of image, often with high confidence."
)
TWO_STEP_LIMIT = (
    "At a new hospital, the model's ranking of images is more reliable than its threshold. Healthy people "
    "there may be reported as abnormal more often than in these results, and the flag for unfamiliar "
    "images catches only large differences. Confirm the labels of about 100 of your own images, and adapt "
    "the model to them."
)
