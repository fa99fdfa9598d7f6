# Rscript fixest_glm.R FORMULA FILE FAMILY VCOV. VCOV is iid or ~cluster.
library(data.table)
library(fixest)
setDTthreads(0)
setFixest_nthreads(0)

args <- commandArgs(trailingOnly = TRUE)
formula <- as.formula(args[1])
covariance <- if (startsWith(args[4], "~")) as.formula(args[4]) else args[4]
data <- fread(args[2], select = all.vars(formula))
print(feglm(formula, data, family = args[3], vcov = covariance))
