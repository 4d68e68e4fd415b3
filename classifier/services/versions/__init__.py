"""Installing and activating model versions, and whom they learnt from."""
