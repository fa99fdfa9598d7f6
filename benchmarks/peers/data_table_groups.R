# Rscript data_table_groups.R FILE. Coefficients only: the quickest way that R has.
library(data.table)
setDTthreads(0)

data <- fread(commandArgs(trailingOnly = TRUE)[1])
fwrite(data[, as.list(.lm.fit(cbind(1, x1, x2, x3), y)$coefficients), keyby = group], "peer.csv")
