"""How films come in and go: intake, patients, copies, search, erasure and retention."""
