from rest_framework import serializers

from classifier.api.case_serializers import Notice


def figure() -> serializers.FloatField:
    return serializers.FloatField(allow_null=True)


class EstimateSerializer(serializers.Serializer):
    """A figure with its 95% interval and its number of films. Null where undefined."""

    value = figure()
    low = figure()
    high = figure()
    n = serializers.IntegerField()


class ClassFiguresSerializer(serializers.Serializer):
    precision = figure()
    recall = figure()
    f1 = figure()
    n = serializers.IntegerField()


class DetectionSerializer(serializers.Serializer):
    sensitivity = EstimateSerializer()
    specificity = EstimateSerializer()
    accuracy = EstimateSerializer()
    f1 = figure()


class ReadersSerializer(serializers.Serializer):
    kappa = EstimateSerializer(help_text="Reader against reader, where two read blind.")
    model_kappa = EstimateSerializer(help_text="The model against each of those readers.")


class ConfounderSerializer(serializers.Serializer):
    fact = serializers.CharField()
    strength = serializers.FloatField(help_text="Cramér's V with the reference.")


class MetricsSerializer(serializers.Serializer):
    n = serializers.IntegerField()
    patients = serializers.IntegerField()
    labels = serializers.ListField(child=serializers.CharField())
    confusion_matrix = serializers.ListField(
        child=serializers.ListField(child=serializers.IntegerField()),
        help_text="Rows confirmed, columns predicted.",
    )
    accuracy = EstimateSerializer()
    kappa = EstimateSerializer()
    per_class = serializers.DictField(child=ClassFiguresSerializer())
    macro = ClassFiguresSerializer()
    weighted = ClassFiguresSerializer()
    covid19 = DetectionSerializer()
    blind_share = EstimateSerializer()
    left_out = serializers.DictField(
        child=serializers.IntegerField(), help_text="The cases that are not in `n`."
    )
    readers = ReadersSerializer()
    confounders = ConfounderSerializer(many=True)
    notice = Notice()


class RocSerializer(serializers.Serializer):
    auc = figure()
    positives = serializers.IntegerField()
    negatives = serializers.IntegerField()
    false_positive_rates = serializers.ListField(child=serializers.FloatField())
    sensitivities = serializers.ListField(child=serializers.FloatField())


class CalibrationBinSerializer(serializers.Serializer):
    confidence = serializers.FloatField()
    right = EstimateSerializer()


class CurvesSerializer(serializers.Serializer):
    n = serializers.IntegerField()
    roc = serializers.DictField(child=RocSerializer())
    calibration = CalibrationBinSerializer(many=True)
    calibration_error = figure()


class GroupSerializer(serializers.Serializer):
    name = serializers.CharField(allow_blank=True)
    n = serializers.IntegerField()
    small = serializers.BooleanField()
    kappa = EstimateSerializer()
    accuracy = EstimateSerializer()
    sensitivity = EstimateSerializer(help_text="For COVID-19.")
    specificity = EstimateSerializer(help_text="For COVID-19.")


class BreakdownSerializer(serializers.Serializer):
    subgroups = serializers.DictField(child=GroupSerializer(many=True))
    periods = GroupSerializer(many=True)


class OperatingPointSerializer(serializers.Serializer):
    threshold = serializers.FloatField(min_value=0, max_value=1, default=0.5)
    prevalence = serializers.FloatField(min_value=0, max_value=1, default=0.1)


class DecisionSerializer(OperatingPointSerializer):
    sensitivity = EstimateSerializer()
    specificity = EstimateSerializer()
    positive_predictive_value = figure()
    negative_predictive_value = figure()
