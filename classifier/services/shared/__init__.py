"""Building blocks for the other services: the audit trail, errors, files, locks and leased jobs."""
