"""Figures. matplotlib draws them straight to a file, so no display is needed."""
