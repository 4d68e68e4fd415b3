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

    no_result = serializers.IntegerField(help_text="They have a reference, but the model did not score them.")
    no_reference = serializers.IntegerField(
        help_text="They were confirmed as unreadable, and lower only the accuracy."
    )
    accuracy = EstimateSerializer()
    sensitivity = EstimateSerializer(help_text="This and the specificity are undefined for `classes`.")
    specificity = EstimateSerializer()


def for_two_sides() -> EstimateSerializer:
    return EstimateSerializer(allow_null=True, help_text="For any target but `classes`.")


class ReadersSerializer(serializers.Serializer):
    kappa = EstimateSerializer(help_text="Reader against reader, where two read blind.")
    model_kappa = EstimateSerializer(help_text="The model against each of those readers.")


class ConfounderSerializer(serializers.Serializer):
    fact = serializers.CharField()
    strength = serializers.FloatField(help_text="Cramér's V with the reference.")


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
        help_text="Rows confirmed, columns predicted.",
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
    scored_only = OverallSerializer(help_text="As `accuracy` and `kappa` are.")
    held_as_wrong = OverallSerializer(
        help_text="With the held films that have a reference, each as an error."
    )
    indeterminate = IndeterminateSerializer()
    other_finding = serializers.ListField(
        child=serializers.IntegerField(),
        allow_null=True,
        help_text="For `classes`: the matrix's extra row, for images with another finding.",
    )
    versions = serializers.DictField(
        child=serializers.IntegerField(), help_text="The counted results of each."
    )
    blind_share = EstimateSerializer()
    left_out = serializers.DictField(
        child=serializers.IntegerField(), help_text="The cases that are not in `n`."
    )
    readers = ReadersSerializer()
    confounders = ConfounderSerializer(many=True)
    uncertain_mentions = serializers.ListField(
        child=serializers.IntegerField(),
        allow_null=True,
        help_text="For `reference=report`: the model's calls where the report is uncertain, in label order.",
    )
    extraction = ExtractionSerializer(allow_null=True, help_text="For `reference=report`.")
    from_disagreements = serializers.IntegerField(
        help_text="The counted cases that were read because a model and their report differ."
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
        child=serializers.CharField(), help_text="Figures clearly below the cohort's."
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
