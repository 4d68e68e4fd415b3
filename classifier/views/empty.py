"""Explains why the selected cases have no metrics, so that an empty page can say what to do next."""

from dataclasses import dataclass

from classifier.services.metrics.cohort import Cohort, Standing


@dataclass(frozen=True)
class Cause:
    text: str
    url_name: str = ""
    action: str = ""


# The first cause that applies is shown. Causes for the cases that are closest to being counted come first.
CAUSES = {
    Standing.TRAINED_ON: Cause(
        "This version was trained on all of these patients, so their images cannot be used to measure it."
    ),
    Standing.UNMENTIONED: Cause(
        "This model does not mention the finding on these cases, and it is not known whether that means "
        "the finding is absent."
    ),
    Standing.MODEL_FAILED: Cause("This version failed on these cases.", "models", "Models"),
    Standing.NOT_SCORED: Cause("This version has not scored these cases.", "models", "Models"),
    Standing.NOT_BLIND: Cause("None of the confirmed cases here was read blind."),
    Standing.NO_PCR: Cause(
        "None of the cases whose result you may see has a PCR result.", "labels", "Import PCR results"
    ),
    Standing.HIDDEN: Cause(
        "The metrics are hidden because you read blind. So few of these cases have a report that figures "
        "would give their results away."
    ),
    Standing.UNCERTAIN: Cause("The radiology reports of these cases are uncertain about this finding."),
    Standing.NO_CLASS: Cause(
        "These cases are labelled only as pneumonia or not. Choose Pneumonia as the target."
    ),
    Standing.NO_REFERENCE: Cause(
        "The reference does not say whether these cases show this finding.", "labels", "Import labels"
    ),
    Standing.NO_REPORT: Cause(
        "None of these cases has a radiology report.", "import-reports", "Import reports"
    ),
    Standing.UNREAD: Cause("These cases have yet to be read.", "worklist", "Start reading"),
    Standing.DISPUTED: Cause("These cases await adjudication.", "worklist", "Start reading"),
    Standing.WAITING: Cause("These cases are still waiting for the model."),
}
NO_CASES = Cause("There are no cases yet.", "upload", "Upload X-rays")
NO_SAMPLES = Cause("The public samples have not been loaded.")
NO_MATCH = Cause("No case passes these filters.")


def why_empty(cohort: Cohort, without_cases: Cause) -> Cause | None:
    """Return why the cohort has no figures, or None if it has some.

    `without_cases` is the cause to return if the cohort has no cases at all.
    """
    standings = set(cohort.cases.order_by().values_list("standing", flat=True).distinct())
    if Standing.COUNTED in standings:
        return None
    if not standings:
        return without_cases
    if not (cohort.version or cohort.follows_from_label):
        return Cause(
            "No model has scores for this finding.",
            "scores",
            "Import a model\N{RIGHT SINGLE QUOTATION MARK}s scores",
        )
    other = Cause(
        "None of these cases has both a model result and a confirmed label that can be counted.",
        "cases",
        "Cases",
    )
    return next((cause for standing, cause in CAUSES.items() if standing in standings), other)
