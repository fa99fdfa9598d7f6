"""Formatting of results as documents and tables, with one writer per output format."""
