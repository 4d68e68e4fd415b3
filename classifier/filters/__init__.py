"""Filters that pages, the API and exports all read from the query string.

No filter takes a patient identifier, so that identifiers stay out of URLs.
"""

from classifier.filters.cases import CaseFilter, looks_at_results
from classifier.filters.cohorts import CohortFilter, selection_of

__all__ = ["CaseFilter", "CohortFilter", "looks_at_results", "selection_of"]
