"""From a fit to its statistics: standard errors, tests, measures of fit and diagnostics."""
