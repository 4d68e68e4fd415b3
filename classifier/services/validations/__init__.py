"""Planned studies: the plan, its own blind reading, and its report."""
