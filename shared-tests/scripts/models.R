# GLMs by glm, and the factorial notebook's RMSEs by rsample and R's own catboost.
source("shared-tests/scripts/common.R")

set.seed(1)
n <- 300
rows <- data.frame(
  age = sample(18:80, n, TRUE),
  area = sample(c("A", "B", "C"), n, TRUE),
  years = round(runif(n, 0.2, 1), 2)
)
rate <- with(rows, exp(2 - 0.6 * log(age) + 0.4 * (area == "B")))
rows$claims <- rpois(n, rate * rows$years)
rows$any <- as.integer(rows$claims > 0)
rows$size <- round(rgamma(n, 2, 2 / (800 * rate)), 2)
rows$cost <- rows$claims * rows$size

tweedie <- quasi(link = "log", variance = list(
  name = "mu^1.5",
  varfun = function(mu) mu^1.5,
  validmu = function(mu) all(mu > 0),
  dev.resids = function(y, mu, wt) 4 * wt * (sqrt(y) - sqrt(mu))^2 / sqrt(mu),
  initialize = expression(mustart <- y + mean(y))
))
glm_case <- function(family, target, model, r_family, roles = list(), weights = rep(1, n)) {
  terms <- "log(age) * area + I(age^2)"
  formula <- as.formula(paste(model, terms), env = environment())
  fit <- glm(formula, r_family, rows, weights, control = list(epsilon = 1e-15, maxit = 100))
  list(
    rows = rows[unique(c("age", "area", target, unlist(roles)))], formula = terms, family = family,
    target = target, roles = stats::setNames(roles, as.character(names(roles))), coefficients = unname(coef(fit))
  )
}
exposed <- list(exposure = "years")
negative_binomial_case <- function() {
  rows$claims <- rows$claims * (1 + seq_len(n) %% 4)
  terms <- "log(age) * area + I(age^2)"
  formula <- as.formula(paste("claims ~ offset(log(years)) +", terms))
  fit <- MASS::glm.nb(formula, rows, control = glm.control(epsilon = 1e-13, maxit = 200))
  list(
    rows = rows[c("age", "area", "claims", "years")], formula = terms, family = "negative_binomial",
    target = "claims", roles = exposed, coefficients = unname(coef(fit)), theta = fit$theta, deviance = deviance(fit)
  )
}
write_cases("glms", tolerance = 1e-4, packages = c("stats", "MASS"), list(
  negative_binomial = negative_binomial_case(),
  poisson = glm_case("poisson", "claims", "claims ~ offset(log(years)) +", poisson, exposed),
  tweedie = glm_case("tweedie", "cost", "cost / years ~", tweedie, exposed, rows$years),
  gamma = glm_case("gamma", "size", "size ~", Gamma("log"), list(sample_weight = "years"), rows$years),
  gaussian = glm_case("gaussian", "size", "size ~", gaussian, list(sample_weight = "years"), rows$years),
  logit = glm_case("binomial", "any", "any ~", binomial),
  cloglog = glm_case("binomial", "any", "any ~ offset(log(years)) +", binomial("cloglog"), exposed)
))

formulas <- c(
  breaks = "cut(driver.age, c(17, 25, 40, Inf)) + area",
  closed_left = "cut(driver.age, breaks = seq(18, 80, by = 15.5), right = FALSE, include.lowest = TRUE)",
  closed_lowest = "cut(driver.age, c(18, 30, 80), include.lowest = TRUE):years",
  class_numbers = "cut(driver.age, c(-Inf, 30, 50, 90), labels = FALSE)",
  dotted = "log(driver.age) + log(years, 2) + abs(driver.age - 40)",
  orthogonal = "poly(driver.age, 3) * area",
  raw = "poly(years, degree = 2, raw = TRUE) + scale(driver.age)",
  natural = "splines::ns(driver.age, df = 4) + splines::ns(years, 1)",
  natural_knots = "splines::ns(driver.age, knots = c(30, 50), Boundary.knots = c(22, 70))",
  cubic = "splines::bs(driver.age, df = 5) + splines::bs(years, degree = 1, knots = 0.5)",
  reference = 'relevel(factor(area), ref = "B") + relevel(factor(floor(driver.age / 25)), "1")',
  rank = "relevel(as.factor(area), 3)",
  comparisons = 'I(driver.age < 25) + I(area == "B" & !(years >= 0.5) | driver.age > 70)',
  no_margin = "years:I(driver.age <= 30)",
  membership = 'I(area %in% c("A", "C")) + I(driver.age %in% 30:39) + ifelse(area != "B", years, -1)',
  numbers = "as.numeric(driver.age > 60) + I(-years^2) + pmin(driver.age, 65, 100 * years)",
  crossed = "(area + years + I(driver.age > 40))^2"
)
formula_case <- function(terms) {
  rows <- stats::setNames(rows[c("age", "area", "years", "size")], c("driver.age", "area", "years", "size"))
  fit <- glm(as.formula(paste("size ~", terms)), gaussian, rows[1:80, ])
  # New rows test that knots and polynomials are replayed, and not learned again.
  new <- data.frame(driver.age = c(21, 25, 30, 49, 77), area = c("A", "B", "C", "B", "A"), years = c(3:7) / 10)
  list(
    rows = rows[1:80, ], formula = terms, coefficients = unname(coef(fit)), new = new,
    predicted = unname(predict(fit, new))
  )
}
cases <- lapply(formulas, formula_case)
write_cases(
  "formulas", lapply(cases, function(case) case[names(case) != "rows"]), 1e-7, c("stats", "splines"),
  rows = cases[[1]]$rows
)

set.seed(1)
split <- rsample::initial_split(MASS::Boston, strata = medv, prop = 0.6)
folds <- rsample::vfold_cv(rsample::training(split), v = 5, strata = medv)
grid <- expand.grid(iterations = c(120, 240), depth = c(4, 7), l2_leaf_reg = c(2, 5))
pool <- function(rows) catboost::catboost.load_pool(rows[names(rows) != "medv"], label = rows$medv)
in_boston <- function(fold) list(split$in_id[fold$in_id], split$in_id[rsample::complement(fold)])
boston_case <- function(grid, params) {
  rmse <- t(sapply(seq_len(nrow(grid)), function(i) {
    sapply(folds$splits, function(fold) {
      settings <- c(grid[i, ], params, logging_level = "Silent", allow_writing_files = FALSE)
      if (is.null(settings$loss_function)) settings$loss_function <- "RMSE"
      model <- catboost::catboost.train(pool(rsample::analysis(fold)), params = settings)
      scored <- rsample::assessment(fold)
      sqrt(mean((scored$medv - catboost::catboost.predict(model, pool(scored)))^2))
    })
  }))
  list(grid = grid, params = params, rmse = rmse)
}
short <- expand.grid(iterations = c(30, 60), depth = c(2, 4))
rows <- lapply(folds$splits, in_boston)
write_cases("boston", tolerance = 1e-6, packages = c("rsample", "catboost"), folds = rows, list(
  notebook = boston_case(grid, list(loss_function = "RMSE", random_seed = 1)),
  own_rate = boston_case(short, list(random_seed = 1)),
  absolute = boston_case(short, list(loss_function = "MAE", random_seed = 1)),
  quantile = boston_case(short, list(loss_function = "Quantile:alpha=0.8", learning_rate = 0.2, random_seed = 1)),
  huber = boston_case(short, list(loss_function = "Huber:delta=20", learning_rate = 0.2, random_seed = 1))
))
