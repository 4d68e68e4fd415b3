"""Receives radiology reports, matches them to images, and extracts labels to measure models against."""
