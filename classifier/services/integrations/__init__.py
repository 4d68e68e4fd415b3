"""Integrations with other systems: DICOM nodes, HL7, webhooks, result delivery and pulls of past studies."""
