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

set.seed(1)
split <- rsample::initial_split(MASS::Boston, strata = medv, prop = 0.6)
folds <- rsample::vfold_cv(rsample::training(split), v = 5, strata = medv)
grid <- expand.grid(iterations = c(120, 240), depth = c(4, 7), l2_leaf_reg = c(2, 5))
params <- list(learning_rate = 0.03, random_seed = 1)
pool <- function(rows) catboost::catboost.load_pool(rows[names(rows) != "medv"], label = rows$medv)
rmse <- t(sapply(seq_len(nrow(grid)), function(i) {
  sapply(folds$splits, function(fold) {
    quiet <- list(loss_function = "RMSE", logging_level = "Silent", allow_writing_files = FALSE)
    model <- catboost::catboost.train(pool(rsample::analysis(fold)), params = c(grid[i, ], params, quiet))
    scored <- rsample::assessment(fold)
    sqrt(mean((scored$medv - catboost::catboost.predict(model, pool(scored)))^2))
  })
}))
in_boston <- function(fold) list(split$in_id[fold$in_id], split$in_id[rsample::complement(fold)])
boston <- list(grid = grid, params = params, folds = lapply(folds$splits, in_boston), rmse = rmse)
write_cases("boston", list(notebook = boston), 1e-6, c("rsample", "catboost"))
