"""From fitted models to records and tables."""
