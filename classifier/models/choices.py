from django.db import models

from classifier import labels


class PredictedClass(models.TextChoices):
    """One of the three classes that the built-in model can give."""

    NORMAL = labels.NORMAL, labels.LABEL_NAMES[labels.NORMAL]
    PNEUMONIA = labels.PNEUMONIA, labels.LABEL_NAMES[labels.PNEUMONIA]
    COVID19 = labels.COVID19, labels.LABEL_NAMES[labels.COVID19]


class Label(models.TextChoices):
    """A label that a reviewer can give. The last two are counted outside the three-class confusion matrix."""

    NORMAL = PredictedClass.NORMAL.value, PredictedClass.NORMAL.label
    PNEUMONIA = PredictedClass.PNEUMONIA.value, PredictedClass.PNEUMONIA.label
    COVID19 = PredictedClass.COVID19.value, PredictedClass.COVID19.label
    OTHER_FINDING = "other_finding", "Other finding"
    UNREADABLE = "unreadable", "Unreadable"
