"""Cohorts, their metrics, comparisons, exports and reports."""
