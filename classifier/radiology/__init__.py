"""Parsing of radiology reports from HL7, FHIR, CDA and JSON, and extraction of findings from their text."""
