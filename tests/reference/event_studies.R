# Rscript tests/reference/event_studies.R writes fixest's answers for sample_data/adoption.csv.
library(fixest)
data <- read.csv("sample_data/adoption.csv")
data$cohort <- ifelse(is.na(data$adopted), 10000, data$adopted)
data$event <- ifelse(is.na(data$adopted), -1000, data$year - data$adopted)
data$binned <- ifelse(data$event == -1000, -1000, pmin(pmax(data$event, -4), 3))
get_table <- function(fit, ...) unname(coeftable(summary(fit, ...))[, 1:2, drop = FALSE])
get_tables <- function(fit) list(coefficients = get_table(fit), att = get_table(fit, agg = "att"))
staggered <- sales ~ price + sunab(cohort, year) | store + year
answers <- list(
  clustered = get_tables(feols(staggered, data, vcov = ~store)),
  weighted = get_tables(feols(staggered, data, weights = ~staff, vcov = "hetero")),
  always_treated = get_tables(feols(staggered, subset(data, year >= 2014 & cohort > 2014), vcov = "iid")),
  poisson = get_tables(fepois(staggered, data, vcov = ~store)),
  binned = get_table(feols(sales ~ i(binned, ref = c(-1, -1000)) | store + year, data, vcov = ~store)),
  interacted = get_table(feols(sales ~ i(year, staff, ref = 2013) | store + year, data, vcov = ~store))
)
jsonlite::write_json(answers, "tests/reference/event_studies.json", digits = 12)
