"""Installing and activating model versions, and tracking which patients they were trained on."""
