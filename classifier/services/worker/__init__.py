"""What workers and the sweep do: scoring, backfill and training."""
