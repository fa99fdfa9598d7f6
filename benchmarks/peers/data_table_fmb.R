# Rscript data_table_fmb.R FILE. Fama-MacBeth by the quickest way that R has.
library(data.table)
setDTthreads(0)

data <- fread(commandArgs(trailingOnly = TRUE)[1])
fits <- data[, as.list(.lm.fit(cbind(1, x1, x2, x3, x4, x5), y)$coefficients), keyby = month][, -1]
print(cbind(estimate = colMeans(fits), std_error = sapply(fits, sd) / sqrt(nrow(fits))))
