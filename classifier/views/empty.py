"""Why a selection has no figures, so that an empty page names the cause and the way on."""

from dataclasses import dataclass

from classifier.services.metrics.cohort import Cohort, Standing


@dataclass(frozen=True)
class Cause:
    text: str
    url_name: str = ""
    action: str = ""


# The nearest to being counted comes first.
CAUSES = {
    Standing.TRAINED_ON: Cause("This version learnt from all of these patients, so they cannot measure it."),
    Standing.NOT_SCORED: Cause("This version has not scored these cases.", "models", "Models"),
    Standing.NOT_BLIND: Cause("None of the confirmed cases here was read blind."),
    Standing.NO_PCR: Cause(
        "None of the cases whose result you may see has a PCR result.", "labels", "Import PCR results"
    ),
    Standing.UNREAD: Cause("These cases have yet to be read.", "worklist", "Start reading"),
    Standing.DISPUTED: Cause("These cases await adjudication.", "worklist", "Start reading"),
    Standing.WAITING: Cause("These cases are still waiting for the model."),
}


def why_empty(cohort: Cohort, narrowed: bool) -> Cause | None:
    """None if there are figures."""
    standings = set(cohort.cases.order_by().values_list("standing", flat=True).distinct())
    if Standing.COUNTED in standings:
        return None
    if not standings:
        return (
            Cause("No case passes these filters.")
            if narrowed
            else Cause("There are no cases yet.", "upload", "Upload films")
        )
    other = Cause("No case here is both scored and confirmed as one of the three classes.", "cases", "Cases")
    return next((cause for standing, cause in CAUSES.items() if standing in standings), other)
