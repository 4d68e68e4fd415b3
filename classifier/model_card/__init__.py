"""Generation of a model card from a bundle's manifest. This package does not import Django."""
