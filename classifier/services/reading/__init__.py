"""Reviewers' answers, the confirmed label, blinding and the worklist."""
