# Rscript lm.R FORMULA FILE. Base R alone, which has no robust errors.
args <- commandArgs(trailingOnly = TRUE)
print(summary(lm(as.formula(args[1]), read.csv(args[2]))))
