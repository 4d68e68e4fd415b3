"""Records reviewers' reads, derives each case's confirmed label, and chooses the cases to read next."""
