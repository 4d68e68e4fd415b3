"""Monitoring of the model's results and the site's operation, and the alerts that it raises."""
