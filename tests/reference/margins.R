# Writes margins.csv from the simulated DATA of tests/test_delta_method.py, saved as CSV:
#   Rscript margins.R data.csv > margins.csv
library(marginaleffects)
data <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
families <- list(logit = binomial("logit"), probit = binomial("probit"), poisson = poisson())
rows <- lapply(names(families), function(method) {
  data$response <- if (method == "poisson") data$n else data$d
  fit <- glm(response ~ x * g + I(x^2) + z, families[[method]], data, epsilon = 1e-14)
  slopes <- avg_slopes(fit, variables = c("g", "x"), newdata = transform(data, z = 1),
                       numderiv = "richardson")
  cbind(method, as.data.frame(slopes)[c("term", "contrast", "estimate", "std.error")])
})
write.csv(do.call(rbind, rows), row.names = FALSE)
