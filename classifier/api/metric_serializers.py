"""The response formats of the metrics endpoints."""

from rest_framework import serializers

from classifier.api.case_serializers import Notice


def figure() -> serializers.FloatField:
    return serializers.FloatField(allow_null=True)


class EstimateSerializer(serializers.Serializer):
    """A figure, its 95% interval and the number of images. The first three are null if it is undefined."""

    value = figure()
    low = figure()
    high = figure()
    n = serializers.IntegerField()


class ClassFiguresSerializer(serializers.Serializer):
    precision = figure()
    recall = figure()
    f1 = figure()
    n = serializers.IntegerField()


class OneClassSerializer(ClassFiguresSerializer):
    sensitivity = EstimateSerializer(help_text="The recall, with its interval.")
    specificity = EstimateSerializer()
    ppv = EstimateSerializer(help_text="The precision, with its interval.")
    f1_interval = EstimateSerializer()


class DetectionSerializer(serializers.Serializer):
    sensitivity = EstimateSerializer()
    specificity = EstimateSerializer()
    ppv = EstimateSerializer()
    npv = EstimateSerializer()
    accuracy = EstimateSerializer()
    f1 = figure()


class OverallSerializer(serializers.Serializer):
    n = serializers.IntegerField()
    accuracy = EstimateSerializer()
    kappa = EstimateSerializer()


class IndeterminateSerializer(serializers.Serializer):
    """The images that could not be judged, and the figures that result if they count as wrong."""

    no_result = serializers.IntegerField(help_text="Images that have a reference but no result.")
    no_reference = serializers.IntegerField(
        help_text="Images that were confirmed as unreadable. They lower only the accuracy."
    )
    accuracy = EstimateSerializer()
    sensitivity = EstimateSerializer(help_text="Like `specificity`, undefined if the target is `classes`.")
    specificity = EstimateSerializer()


def for_two_sides() -> EstimateSerializer:
    return EstimateSerializer(allow_null=True, help_text="Null if the target is `classes`.")


class ReadersSerializer(serializers.Serializer):
    kappa = EstimateSerializer(help_text="Agreement between the first two blind readers of each case.")
    model_kappa = EstimateSerializer(help_text="The model's agreement with those two readers.")


class ConfounderSerializer(serializers.Serializer):
    fact = serializers.CharField()
    strength = serializers.FloatField(help_text="Cramér's V between this attribute and the reference.")


class ExtractionSerializer(serializers.Serializer):
    """How the labels that were extracted from reports compare with this site's spot checks."""

    agreement = EstimateSerializer()
    recall = EstimateSerializer()
    precision = EstimateSerializer()


class MetricsSerializer(serializers.Serializer):
    n = serializers.IntegerField()
    patients = serializers.IntegerField()
    labels = serializers.ListField(child=serializers.CharField())
    confusion_matrix = serializers.ListField(
        child=serializers.ListField(child=serializers.IntegerField()),
        help_text="Each row is a reference label and each column a result, in the order of `labels`.",
    )
    accuracy = EstimateSerializer()
    kappa = EstimateSerializer()
    per_class = serializers.DictField(child=OneClassSerializer())
    macro = ClassFiguresSerializer()
    weighted = ClassFiguresSerializer()
    covid19 = DetectionSerializer(allow_null=True)
    any_pneumonia = DetectionSerializer(allow_null=True)
    sensitivity = for_two_sides()
    specificity = for_two_sides()
    ppv = for_two_sides()
    npv = for_two_sides()
    auc = for_two_sides()
    scored_only = OverallSerializer(
        help_text="Repeats `n`, `accuracy` and `kappa`, which exclude held images."
    )
    held_as_wrong = OverallSerializer(
        help_text="The figures when each held image that has a reference counts as an error."
    )
    indeterminate = IndeterminateSerializer()
    other_finding = serializers.ListField(
        child=serializers.IntegerField(),
        allow_null=True,
        help_text="The model's results for images labelled Other finding. Only if the target is `classes`.",
    )
    versions = serializers.DictField(
        child=serializers.IntegerField(), help_text="The number of counted results from each model version."
    )
    blind_share = EstimateSerializer()
    left_out = serializers.DictField(
        child=serializers.IntegerField(), help_text="The number of cases left out of `n`, by reason."
    )
    readers = ReadersSerializer()
    confounders = ConfounderSerializer(many=True)
    uncertain_mentions = serializers.ListField(
        child=serializers.IntegerField(),
        allow_null=True,
        help_text="How often the model gave each of `labels` where the report is uncertain. Null unless "
        "`reference=report`.",
    )
    extraction = ExtractionSerializer(allow_null=True, help_text="Null unless `reference=report`.")
    from_disagreements = serializers.IntegerField(
        help_text="How many counted cases were chosen for reading from the Disagreements list."
    )
    notice = Notice()


class RocSerializer(serializers.Serializer):
    auc = figure()
    auc_interval = EstimateSerializer()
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
    sensitivity = EstimateSerializer(help_text="For the target, or for COVID-19 if that is `classes`.")
    specificity = EstimateSerializer(help_text="For the target, or for COVID-19 if that is `classes`.")
    weak = serializers.ListField(
        child=serializers.CharField(),
        help_text="The figures whose whole interval lies below the value for all selected cases.",
    )


class BreakdownSerializer(serializers.Serializer):
    overall = GroupSerializer()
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
