"""Services that manage cases: intake, patient identity, duplicates, search, erasure and retention."""
