# Writes answers.json: what R's packages give on sample_data/, so that the tests need no R.
# Run from the project's root: Rscript tests/reference/make_reference.R
#
# Each case holds the arguments for `regress`, a relative tolerance, and the expected numbers by
# their path in the JSON result: keys, or list positions from 0, joined by " > ".

suppressPackageStartupMessages({
  library(AER)
  library(fixest)
  library(systemfit)
})
options(warn = 2) # a repaired covariance or an unconverged fit is no reference
setFixest_notes(FALSE)
setFixest_estimation(fixef.tol = 1e-11)

WAGES <- "sample_data/wages.csv"
GRUNFELD <- "sample_data/grunfeld.csv"
MACRO <- "sample_data/macro.csv"
STOCKS <- "sample_data/stocks.csv"
wages <- read.csv(WAGES)
grunfeld <- read.csv(GRUNFELD)
macro <- read.csv(MACRO)
stocks <- read.csv(STOCKS)
complete_wages <- subset(wages, !is.na(wage) & !is.na(exper))

# Recording ---------------------------------------------------------------------------------------

cases <- list()

record_case <- function(name, packages, args, ..., tolerance = 1e-7) {
  expected <- c(...)
  stopifnot(all(is.finite(expected)), !anyDuplicated(names(expected)))
  # Far in the tail a p-value magnifies its statistic's rounding, beyond a relative tolerance.
  expected <- expected[!(endsWith(names(expected), "p_value") & expected < 1e-12)]
  versions <- sapply(packages, function(package) format(packageVersion(package)))
  cases[[length(cases) + 1]] <<- list(
    name = name, source = paste("R", packages, versions, collapse = "; "),
    args = args, tolerance = tolerance, expected = as.list(expected)
  )
}

prefix_names <- function(path, values) setNames(values, paste(path, names(values), sep = " > "))
make_named_vector <- function(...) sapply(list(...), as.numeric)
format_test <- function(path, statistic, p) {
  prefix_names(path, make_named_vector(statistic = statistic, p_value = p))
}
format_htest <- function(path, test) format_test(path, test$statistic, test$p.value)

convert_term_name <- function(term) {
  term <- sub("(Intercept)", "Intercept", term, fixed = TRUE)
  term <- sub("^fit_", "", term)
  sub("^region(.+)", "region[T.\\1]", term)
}

# Without `df` the p-values are left out.
format_coefficients <- function(estimate, covariance, df = NULL) {
  unlist(lapply(seq_along(estimate), function(i) {
    values <- make_named_vector(estimate = estimate[i], std_error = sqrt(covariance[i, i]))
    if (!is.null(df)) values["p_value"] <- 2 * pt(-abs(values[[1]] / values[[2]]), df)
    prefix_names(paste("coefficients >", convert_term_name(names(estimate)[i])), values)
  }))
}

format_fixest <- function(fit) {
  c(nobs = nobs(fit), format_coefficients(coef(fit), vcov(fit), degrees_freedom(fit, "t")))
}

fit_feols <- function(formula, data, weighted, ...) {
  formula <- as.formula(gsub(":", "^", formula)) # fixest's spelling of a combined effect
  if (weighted) feols(formula, data, weights = ~hours, ...) else feols(formula, data, ...)
}

build_cluster_formula <- function(columns) reformulate(strsplit(columns, ",")[[1]])

# The covariance as `regress` options and as fixest's `vcov`.
CLASSICAL <- list(args = NULL, vcov = "iid")
HC1 <- list(args = c("--cov", "hc1"), vcov = "hetero")
make_cluster_spec <- function(columns) {
  list(args = c("--cluster", columns, "--cov", "cr1"), vcov = build_cluster_formula(columns))
}
make_dk_spec <- function(unit, lags) {
  args <- c("--cov", "dk", "--panel", unit, "--time", "year", "--lags", lags)
  list(args = args, vcov = DK(lags) ~ year)
}

# Clusters and absorbed effects -------------------------------------------------------------------

record_fixest <- function(name, formula, covariance, weighted = FALSE, file = WAGES) {
  fit <- fit_feols(formula, read.csv(file), weighted, vcov = covariance$vcov)
  statistics <- make_named_vector(r2 = r2(fit, "r2"), adj_r2 = r2(fit, "ar2"))
  if (!is.null(fit$fixef_vars)) statistics["r2_within"] <- r2(fit, "wr2")
  command <- if (weighted) c("wls", "--weights", "hours") else "ols"
  record_case(
    name, "fixest", c(command, formula, file, covariance$args),
    format_fixest(fit), prefix_names("fit", statistics),
    if (!inherits(covariance$vcov, "formula")) c(df_resid = nobs(fit) - fit$nparams)
  )
}

POOLED <- "log(wage) ~ educ + exper"
INVEST <- "invest ~ value + capital"
build_formula <- function(effects) paste("log(wage) ~ exper + hours |", effects)

record_fixest("one-way clusters", paste(POOLED, "+ region"), make_cluster_spec("worker"))
record_fixest("two-way clusters", POOLED, make_cluster_spec("worker,firm"))
record_fixest(
  "two-way clusters, few in one", INVEST, make_cluster_spec("firm,year"), file = GRUNFELD
)
record_fixest("weighted clusters", POOLED, make_cluster_spec("firm"), weighted = TRUE)
record_fixest("one effect", build_formula("firm"), CLASSICAL)
record_fixest("one effect with singletons", build_formula("worker"), CLASSICAL)
record_fixest("two effects", build_formula("worker + year"), CLASSICAL)
record_fixest("three effects", build_formula("worker + firm + year"), CLASSICAL)
record_fixest("combined effect", build_formula("region:year"), CLASSICAL)
record_fixest("combined effect with singletons", build_formula("firm:year"), HC1)
record_fixest("two effects, hc1", build_formula("worker + year"), HC1)
record_fixest("weighted effects", build_formula("worker + year"), CLASSICAL, weighted = TRUE)
record_fixest(
  "weighted effects, clusters", build_formula("worker + year"), make_cluster_spec("worker"), TRUE
)
record_fixest("effect nested in the cluster", build_formula("worker"), make_cluster_spec("worker"))
record_fixest(
  "effect nested in a coarser cluster", build_formula("firm + year"), make_cluster_spec("region")
)
record_fixest(
  "one of two effects nested", build_formula("worker + year"), make_cluster_spec("worker")
)
record_fixest("effect not nested in the cluster", build_formula("year"), make_cluster_spec("firm"))
record_fixest(
  "three effects, two-way clusters", build_formula("worker + firm + year"),
  make_cluster_spec("worker,firm")
)
record_fixest("Driscoll-Kraay", INVEST, make_dk_spec("firm", 2), file = GRUNFELD)
record_fixest("Driscoll-Kraay, unbalanced", POOLED, make_dk_spec("worker", 1))
record_fixest(
  "Driscoll-Kraay with an effect", paste(INVEST, "| firm"), make_dk_spec("firm", 3),
  file = GRUNFELD
)
record_fixest(
  "Driscoll-Kraay with period effects", paste(INVEST, "| firm + year"), make_dk_spec("firm", 2),
  file = GRUNFELD
)
record_fixest(
  "Driscoll-Kraay, the default lags of fixest", INVEST,
  list(args = c("--cov", "dk", "--time", "year", "--lags", "2"), vcov = DK ~ year),
  file = GRUNFELD
)
record_fixest(
  "three-way clusters", "log(wage) ~ exper + hours", make_cluster_spec("firm,worker,year")
)

record_case(
  "frequency weights, clusters", "fixest",
  c("wls", POOLED, WAGES, "--weights", "count", "--weight-type", "frequency", "--cluster", "firm"),
  format_fixest(
    feols(as.formula(POOLED), wages[rep(seq_len(nrow(wages)), wages$count), ], vcov = ~firm)
  )[-1]
)
record_case(
  "sampling weights", "fixest",
  c("wls", POOLED, WAGES, "--weights", "hours", "--weight-type", "sampling"),
  format_fixest(feols(as.formula(POOLED), wages, weights = ~hours, vcov = "hetero"))
)

# Newey-West --------------------------------------------------------------------------------------

record_panel_newey_west <- function(name, formula, file, unit, lags) {
  fit <- feols(as.formula(formula), read.csv(file), panel.id = c(unit, "year"))
  df <- nobs(fit) - fit$nparams
  unadjusted <- vcov(fit, NW(lags), ssc = ssc(K.adj = FALSE, G.adj = FALSE))
  record_case(
    name, "fixest",
    c("ols", formula, file, "--cov", "hac", "--lags", lags, "--panel", unit, "--time", "year"),
    format_coefficients(coef(fit), unadjusted * nobs(fit) / df, df)
  )
}
record_panel_newey_west("panel Newey-West", INVEST, GRUNFELD, "firm", 3)
record_panel_newey_west("panel Newey-West across gaps", POOLED, WAGES, "worker", 2)

INFLATION <- "infl ~ unemp + realint"
inflation <- lm(INFLATION, macro)
record_case(
  "Newey-West", "sandwich",
  c("ols", INFLATION, MACRO, "--cov", "hac", "--lags", 6, "--time", "year,quarter"),
  format_coefficients(
    coef(inflation), NeweyWest(inflation, lag = 6, prewhite = FALSE, adjust = TRUE),
    df.residual(inflation)
  )
)

# HC2 and HC3 with absorbed effects, through dummies ----------------------------------------------

without_singletons <- subset(complete_wages, ave(worker, worker, FUN = length) > 1)
for (type in c("hc2", "hc3")) {
  for (effects in list("worker", c("worker", "year"))) {
    dummies <- sprintf("factor(%s)", effects)
    fit <- lm(reformulate(c("exper", "hours", dummies), "log(wage)"), without_singletons)
    slopes <- c("exper", "hours")
    absorbed <- paste(effects, collapse = " + ")
    record_case(
      paste(type, "absorbing", absorbed), "sandwich",
      c("ols", build_formula(absorbed), WAGES, "--cov", type),
      format_coefficients(
        coef(fit)[slopes], vcovHC(fit, toupper(type))[slopes, slopes], df.residual(fit)
      )
    )
  }
}

# Cluster jackknife, by refitting without each cluster --------------------------------------------

record_jackknife <- function(name, formula, cluster, weighted = FALSE) {
  fit_coefficients <- function(data) coef(fit_feols(formula, data, weighted))
  estimate <- fit_coefficients(complete_wages)
  ids <- complete_wages[[cluster]]
  shifts <- sapply(
    unique(ids), function(id) fit_coefficients(complete_wages[ids != id, ]) - estimate
  )
  clusters <- ncol(shifts)
  command <- if (weighted) c("wls", "--weights", "hours") else "ols"
  record_case(
    name, "fixest", c(command, formula, WAGES, "--cov", "cr3", "--cluster", cluster),
    format_coefficients(estimate, tcrossprod(shifts) * (clusters - 1) / clusters, clusters - 1)
  )
}
record_jackknife("cr3, weighted", POOLED, "firm", weighted = TRUE)
record_jackknife("cr3, effect nested in the cluster", build_formula("firm"), "firm")
record_jackknife("cr3, effects that cross clusters", build_formula("firm + year"), "firm")

pooled <- lm(POOLED, complete_wages)
record_case(
  "cr3", "sandwich", c("ols", POOLED, WAGES, "--cov", "cr3", "--cluster", "firm"),
  format_coefficients(
    coef(pooled), vcovJK(pooled, cluster = complete_wages$firm, center = "estimate"),
    length(unique(complete_wages$firm)) - 1
  )
)

# Two-stage least squares -------------------------------------------------------------------------

INSTRUMENTED <- "log(wage) ~ exper + [educ ~ near_college + parent_educ]"
iv_rows <- na.omit(wages)

two_stage <- ivreg(log(wage) ~ exper + educ | exper + near_college + parent_educ, data = iv_rows)
iv_tests <- summary(two_stage, diagnostics = TRUE)$diagnostics
format_iv_test <- function(path, row) format_test(path, iv_tests[row, 3], iv_tests[row, 4])
record_case(
  "2SLS", "AER", c("iv", INSTRUMENTED, WAGES),
  nobs = nobs(two_stage), df_resid = df.residual(two_stage),
  format_coefficients(coef(two_stage), vcov(two_stage), df.residual(two_stage)),
  format_iv_test("diagnostics > first_stage > educ", "Weak instruments"),
  format_iv_test("diagnostics > wu_hausman", "Wu-Hausman"),
  format_iv_test("diagnostics > overidentification", "Sargan")
)

# Both tests are Wald tests in an auxiliary regression, under that regression's own covariance.
record_iv <- function(name, covariance, effects = NULL) {
  absorbed <- if (!is.null(effects)) paste("|", effects)
  fit <- function(formula, data = iv_rows, instruments = NULL) {
    feols(as.formula(paste(formula, absorbed, instruments)), data, vcov = covariance$vcov)
  }
  format_wald <- function(path, model, terms) {
    estimate <- coef(model)[terms]
    f <- estimate %*% solve(vcov(model)[terms, terms], estimate) / length(terms)
    format_test(path, f, pf(f, length(terms), degrees_freedom(model, "t"), lower.tail = FALSE))
  }
  first <- fit("educ ~ exper + near_college + parent_educ")
  control <- fit("log(wage) ~ exper + educ + v", cbind(iv_rows, v = resid(first)))
  record_case(
    name, "fixest", c("iv", trimws(paste(INSTRUMENTED, absorbed)), WAGES, covariance$args),
    format_fixest(fit("log(wage) ~ exper", instruments = "| educ ~ near_college + parent_educ")),
    format_wald("diagnostics > first_stage > educ", first, c("near_college", "parent_educ")),
    format_wald("diagnostics > wu_hausman", control, "v")
  )
}
record_iv("2SLS, hc1", HC1)
record_iv("2SLS, clusters", make_cluster_spec("worker"))
record_iv("2SLS with effects", CLASSICAL, "firm + year")
record_iv("2SLS with effects, clusters", make_cluster_spec("firm"), "firm + year")

# Systems -----------------------------------------------------------------------------------------

format_system <- function(fit, small = FALSE) {
  equations <- lapply(fit$eq, function(equation) {
    df <- if (small) equation$df.residual else Inf
    answers <- format_coefficients(coef(equation), vcov(equation), df)
    prefix_names(paste("equations >", equation$eqnLabel), answers)
  })
  cell <- which(upper.tri(fit$residCovEst, diag = TRUE), arr.ind = TRUE)
  paths <- paste("residual_covariance", cell[, 1] - 1, cell[, 2] - 1, sep = " > ")
  c(unlist(equations), setNames(fit$residCovEst[cell], paths))
}

# The equations differ in size, or `--small` would only rescale S.
SECTORS <- c(oil = "oil_a ~ market + energy", car = "car_a ~ auto", chip = "chip_a ~ market + tech")
record_sur <- function(name, options, ..., small = FALSE, tolerance = 1e-7) {
  fit <- systemfit(
    lapply(SECTORS, as.formula), "SUR",
    data = stocks, methodResidCov = if (small) "geomean" else "noDfCor", ...
  )
  record_case(
    name, "systemfit", c("sur", paste0(names(SECTORS), ": ", SECTORS), STOCKS, options),
    nobs = nrow(stocks), format_system(fit, small), tolerance = tolerance
  )
}
RESTRICT <- c("--restrict", "[oil]energy = [chip]tech, [oil]market + [chip]market = 0.1")
RESTRICTIONS <- c("oil_energy = chip_tech", "oil_market + chip_market = 0.1")
record_sur("SUR", NULL)
record_sur("SUR, small", "--small", small = TRUE)
record_sur("SUR, iterated", "--iterate", maxiter = 500, tol = 1e-13, tolerance = 1e-5)
record_sur("SUR, restricted", RESTRICT, restrict.matrix = RESTRICTIONS)
record_sur(
  "SUR, restricted and iterated", c(RESTRICT, "--iterate"),
  restrict.matrix = RESTRICTIONS, maxiter = 500, tol = 1e-13, tolerance = 1e-5
)

record_case(
  "3SLS", "systemfit",
  c(
    "sur", "consumption: realcons ~ tbilrate + [realgdp ~ realgovt + m1 + unemp]",
    "investment: realinv ~ tbilrate + unemp + [realgdp ~ realgovt + m1]", MACRO
  ),
  format_system(systemfit(
    list(
      consumption = realcons ~ tbilrate + realgdp,
      investment = realinv ~ tbilrate + unemp + realgdp
    ),
    "3SLS",
    inst = ~ tbilrate + realgovt + m1 + unemp, data = macro, methodResidCov = "noDfCor"
  )),
  tolerance = 1e-6
)

# With one restriction on each equation, the multivariate test's F is exact.
ASSETS <- c("oil_a", "oil_b", "car_a", "car_b", "chip_a", "chip_b")
excess <- as.matrix(stocks[ASSETS] - stocks$rf)
grs <- anova(lm(excess ~ I(market - rf), stocks), lm(excess ~ 0 + I(market - rf), stocks))
record_case(
  "Gibbons-Ross-Shanken", "stats",
  c(
    "sur", paste(paste(ASSETS, "- rf", collapse = ", "), "~ I(market - rf)"), STOCKS,
    "--test", "[*]Intercept = 0"
  ),
  format_test("tests > 0", grs[2, "approx F"], grs[2, "Pr(>F)"])
)

# Random effects ----------------------------------------------------------------------------------

# On unbalanced panels plm's Swamy-Arora is Baltagi and Chang's extension (Stata's `xtreg, re sa`).
record_random_effects <- function(name, formula, file, unit) {
  fit <- plm::plm(
    as.formula(formula), read.csv(file),
    index = c(unit, "year"), model = "random", random.method = "swar"
  )
  record_case(
    name, "plm", c("gls", formula, file, "--errors", "random", "--panel", unit),
    nobs = nobs(fit), format_coefficients(coef(fit), vcov(fit))
  )
}
record_random_effects("random effects, balanced", INVEST, GRUNFELD, "firm")
record_random_effects("random effects, unbalanced", "log(wage) ~ exper + hours", WAGES, "worker")
record_random_effects("random effects, regressor constant within units", POOLED, WAGES, "worker")

# Diagnostics -------------------------------------------------------------------------------------

white <- bptest(inflation, ~ unemp * realint + I(unemp^2) + I(realint^2), data = macro)
record_case(
  "diagnostics", c("lmtest", "car"), c("ols", INFLATION, MACRO, "--diagnostics"),
  format_htest("diagnostics > breusch_pagan", bptest(inflation)),
  format_htest("diagnostics > white", white),
  format_htest("diagnostics > breusch_godfrey", bgtest(inflation)),
  format_htest("diagnostics > reset", resettest(inflation)),
  prefix_names("diagnostics > vif", vif(inflation))
)

# Lags in a panel with gaps -----------------------------------------------------------------------

record_lags <- function(name, formula, fixest_formula, terms) {
  fit <- feols(fixest_formula, wages, panel.id = ~ worker + year, vcov = "iid")
  record_case(
    name, "fixest", c("ols", formula, WAGES, "--panel", "worker", "--time", "year"),
    nobs = nobs(fit), format_coefficients(setNames(coef(fit), terms), vcov(fit), df.residual(fit))
  )
}
record_lags(
  "lags across gaps", "wage ~ lag(wage, 1) + lag(hours, 2)", wage ~ l(wage, 1) + l(hours, 2),
  c("Intercept", "lag(wage, 1)", "lag(hours, 2)")
)
record_lags(
  "differences and leads across gaps", "diff(wage) ~ diff(exper) + lead(hours, 1)",
  d(wage) ~ d(exper) + f(hours, 1), c("Intercept", "diff(exper)", "lead(hours, 1)")
)

jsonlite::write_json(
  cases, "tests/reference/answers.json",
  auto_unbox = TRUE, digits = I(17), pretty = TRUE
)
