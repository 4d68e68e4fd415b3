from django.db import models

from classifier import labels


class Label(models.TextChoices):
    NORMAL = labels.NORMAL, labels.LABEL_NAMES[labels.NORMAL]
    PNEUMONIA = labels.PNEUMONIA, labels.LABEL_NAMES[labels.PNEUMONIA]
    COVID19 = labels.COVID19, labels.LABEL_NAMES[labels.COVID19]


class Answer(models.TextChoices):
    """What a reader may say. The last two are counted beside the matrix and never trained on."""

    NORMAL = Label.NORMAL.value, Label.NORMAL.label
    PNEUMONIA = Label.PNEUMONIA.value, Label.PNEUMONIA.label
    COVID19 = Label.COVID19.value, Label.COVID19.label
    OTHER_FINDING = "other_finding", "Other finding"
    UNREADABLE = "unreadable", "Unreadable"
