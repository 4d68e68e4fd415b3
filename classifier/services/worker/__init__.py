"""Background work done by workers and the periodic sweep: scoring, backfills, training and clean-up."""
