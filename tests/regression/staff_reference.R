# Writes R's values for examples/staff.csv, which test_staff_against_r.py compares with.
# From the project's root: Rscript tests/regression/staff_reference.R
# Needs the packages car, emmeans, jsonlite and sandwich.

staff <- read.csv("examples/staff.csv", na.strings = "", colClasses = c(postcode = "character"))
factors <- c("sex", "grade", "degree")
used <- droplevels(transform(
  staff[!is.na(staff$degree), ],
  sex = factor(sex), grade = factor(grade), degree = factor(degree)
))
formula <- salary ~ sex + grade + degree + years
fit <- lm(formula, used)

coefficients <- function(model) {
  table <- unname(summary(model)$coefficients)
  list(estimate = table[, 1], se = table[, 2], p = table[, 4])
}
coded <- function(contrast) {
  coefficients(lm(formula, used, contrasts = sapply(factors, function(name) contrast, simplify = FALSE)))
}
errors <- function(covariance) unname(sqrt(diag(covariance)))
adjusted <- do.call(rbind, lapply(factors, function(name) {
  means <- as.data.frame(emmeans::emmeans(fit, name, weights = "proportional"))
  data.frame(
    level = as.character(means[[name]]), adjusted_mean = means$emmean, se = means$SE,
    low = means$lower.CL, high = means$upper.CL
  )
}))
tests <- drop1(fit, test = "F")[-1, ]
gvif <- unname(car::vif(fit))
whole <- summary(fit)
packages <- c("base", "car", "emmeans", "sandwich")

reference <- list(
  versions = sapply(packages, function(name) as.character(packageVersion(name)), simplify = FALSE),
  fit = list(
    n = nobs(fit), df_resid = fit$df.residual, r2 = whole$r.squared,
    adjusted_r2 = whole$adj.r.squared, sigma = whole$sigma, f = whole$fstatistic[["value"]]
  ),
  codings = list(
    dummy = coded("contr.treatment"), effect = coded("contr.sum"),
    helmert = coded("contr.helmert"), polynomial = coded("contr.poly")
  ),
  weighted = coefficients(lm(formula, used, weights = years + 1)),
  errors = list(
    hc1 = errors(sandwich::vcovHC(fit, type = "HC1")),
    hc3 = errors(sandwich::vcovHC(fit, type = "HC3")),
    cluster = errors(sandwich::vcovCL(fit, cluster = used$postcode, type = "HC1"))
  ),
  terms = list(
    df = tests$Df, f = tests[["F value"]], p = tests[["Pr(>F)"]],
    gvif = gvif[, 1], gvif_adjusted = gvif[, 3]
  ),
  levels = as.list(adjusted),
  predicted = unname(head(fitted(fit), 3)),
  rank_with_aliases = lm(salary ~ city + postcode + years, staff)$rank
)
jsonlite::write_json(
  reference, "tests/regression/staff_reference.json",
  auto_unbox = TRUE, digits = I(15), pretty = TRUE
)
