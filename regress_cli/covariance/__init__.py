"""Covariance estimators see scores and degrees of freedom, and know no model."""
