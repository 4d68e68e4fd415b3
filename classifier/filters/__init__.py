"""The one set of filters, read from a URL by pages, the API and exports. None identifies a patient."""

from classifier.filters.cases import CaseFilter, looks_at_results
from classifier.filters.cohorts import CohortFilter, selection_of

__all__ = ["CaseFilter", "CohortFilter", "looks_at_results", "selection_of"]
