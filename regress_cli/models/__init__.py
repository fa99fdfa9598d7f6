"""Estimators, and the frames that they fit."""
