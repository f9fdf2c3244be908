# Writes R's values for the example tables, which test_models_against_r.py compares with.
# From the project's root: Rscript tests/regression/models_reference.R
# Needs the packages car, emmeans, jsonlite and sandwich.

staff <- read.csv("examples/staff.csv", stringsAsFactors = TRUE)
policies <- read.csv("examples/policies.csv", stringsAsFactors = TRUE)
trial <- transform(read.csv("examples/trial.csv", stringsAsFactors = TRUE), block = factor(block))
exact <- glm.control(epsilon = 1e-14)

errors <- function(covariance) unname(sqrt(diag(covariance)))
figures <- function(fit, ...) {
  tests <- car::Anova(fit, ...)
  tests <- tests[rownames(tests) != "Residuals", ]
  list(
    name = names(coef(fit)), estimate = unname(coef(fit)), se = errors(vcov(fit)),
    hc1 = errors(sandwich::vcovHC(fit, type = "HC1")), hc3 = errors(sandwich::vcovHC(fit, type = "HC3")),
    term = rownames(tests), p = tests[[ncol(tests)]], deviance = deviance(fit),
    predicted = unname(head(fitted(fit), 5))
  )
}
paired <- function(means) {
  gaps <- summary(pairs(means, reverse = TRUE), infer = TRUE)
  gaps <- gaps[order(gaps$contrast), ]
  list(gap = gaps$estimate, se = gaps$SE, high = gaps[[grep("upper.CL|UCL", names(gaps))]], p = gaps$p.value)
}

logistic <- glm(left ~ sex * department + years, binomial, staff, control = exact)
counterfactual <- summary(emmeans::emmeans(logistic, "department", counterfactuals = "department"))
rates <- glm(claims ~ area + car + splines::ns(age, df = 4), quasipoisson, policies,
  offset = log(years), control = exact
)
percent <- lm(log(salary) ~ sex * years + grade, staff)
two_way <- lm(yield ~ block + variety * water, trial[-c(1, 8), ])

reference <- list(
  version = R.version.string,
  logistic = c(figures(logistic), list(mean = counterfactual$prob, mean_se = counterfactual$SE)),
  poisson = c(figures(rates, test.statistic = "F"), list(dispersion = summary(rates)$dispersion)),
  log = figures(percent),
  linear = c(figures(two_way), list(
    all = paired(emmeans::emmeans(two_way, "water", weights = "proportional")),
    by = paired(emmeans::emmeans(two_way, "water", by = "variety"))
  ))
)
jsonlite::write_json(
  reference, "tests/regression/models_reference.json",
  auto_unbox = TRUE, digits = I(12)
)
