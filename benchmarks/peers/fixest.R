# Rscript fixest.R FORMULA FILE VCOV [WEIGHTS]. VCOV is iid, hetero or ~cluster.
library(data.table)
library(fixest)
setDTthreads(0) # 0 is every core; both default to half
setFixest_nthreads(0)

args <- commandArgs(trailingOnly = TRUE)
formula <- as.formula(args[1])
covariance <- if (startsWith(args[3], "~")) as.formula(args[3]) else args[3]
weights <- if (length(args) > 3) as.formula(args[4])
used <- unique(c(all.vars(formula), all.vars(covariance), all.vars(weights)))

data <- fread(args[2], select = used)
print(summary(feols(formula, data, vcov = covariance, weights = weights), n = 1000))
