# Rscript fixest_join.R RETURNS FACTORS
library(data.table)
library(fixest)
setDTthreads(0)
setFixest_nthreads(0)

args <- commandArgs(trailingOnly = TRUE)
data <- fread(args[2])[fread(args[1], select = c("y", "month")), on = "month"]
print(feols(y ~ f1 + f2 + f3, data))
