"""What every other service stands on: audit, errors, files, locks and leased jobs."""
