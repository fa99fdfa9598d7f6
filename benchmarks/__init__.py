"""Speed against other tools, and the coverage of confidence intervals."""
