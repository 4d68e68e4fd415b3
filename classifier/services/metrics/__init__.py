"""Measures models on the site's cases: figures, comparisons, exports and frozen reports."""
