"""Formulas and expressions: parsed into a validated syntax tree, never executed as Python."""
