"""Other systems: peers, films in, results out, and look backs."""
