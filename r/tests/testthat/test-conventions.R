boston <- MASS::Boston[c("medv", "rm", "lstat", "dis")]
classes <- transform(boston, medv = factor(medv > 22, labels = c("cheap", "dear")))
as_glm <- function(table, ...) {
  rsmtune::rt_tune(
    table, medv ~ rm + lstat, model = "glm", glm = ~ rm + lstat, space = list(), workers = 1, progress = FALSE, ...
  )
}
quietly <- function(value) suppressWarnings(value, classes = "rsmtune_warning")

test_that("a factor, a three-way split, a family object and a yardstick metric give what R gives", {
  split <- withr::with_seed(1, rsample::initial_validation_split(classes))
  result <- expect_no_warning(
    as_glm(split, family = binomial(), objective = yardstick::metric_set(yardstick::roc_auc))
  )
  validation <- rsample::validation(split)
  validation$cheap <- 1 - predict(glm(medv ~ rm + lstat, binomial, rsample::training(split)), validation, "response")
  expect_equal(result$runs$loss, -yardstick::roc_auc(validation, medv, cheap)$.estimate)
  test <- rsample::testing(split)
  dear <- unname(
    predict(glm(medv ~ rm + lstat, binomial, split$data[c(split$train_id, split$val_id), ]), test, "response")
  )
  expect_equal(quietly(predict(result, test, type = "prob")), tibble::tibble(.pred_cheap = 1 - dear, .pred_dear = dear))
  expect_equal(quietly(predict(result, test, type = "class"))$.pred_class == "dear", dear > 0.5)
  expect_match(result$notes, "medv is 'dear'", all = FALSE)
  expect_s3_class(quietly(evaluate(result, test)), "rsmtune_summary")
  chosen <- auto(
    split, medv ~ ., family = binomial, objective = "accuracy", models = "glm", budget = 1, workers = 1,
    progress = FALSE
  )
  expect_gt(chosen$leaderboard$score, 0.7)
})

test_that("a family object is taken with its link, or refused", {
  fitted <- fit(GLM(~rm, family = Gamma("log")), boston["rm"], boston$medv)
  expect_equal(coef(fitted), coef(glm(medv ~ rm, Gamma("log"), boston, epsilon = 1e-14)), tolerance = 1e-5)
  expect_error(GLM(family = Gamma()), "log link here, not inverse")
  expect_error(as_glm(classes, family = binomial("probit")), "not probit")
  tweedie <- structure(list(family = "Tweedie", link = "mu^0", variance = function(mu) mu^1.3), class = "family")
  expect_equal(GLM(family = tweedie)$arguments, list(family = "tweedie", tweedie_power = 1.3))
})

test_that("a metric is taken in its own direction, and no argument is ignored", {
  run <- function(...) {
    factorial_cv(
      boston, "medv", list(iterations = c(1, 40)), params = list(depth = 1), folds = 4, progress = FALSE, ...
    )
  }
  squared <- function(actual, predicted) cor(actual, predicted)^2
  by_name <- run(metric = "rsq", metrics = list(own = squared, far = function(a, p) -mean(abs(p - mean(p)))))
  expect_equal(by_name$scores$rsq, by_name$scores$own)
  for (result in list(by_name, run(metrics = list(rsq = squared), metric = "rsq"), run(metrics = yardstick::rsq))) {
    expect_equal(result$best$iterations, 40)
    expect_equal(decision(result)$move, "increase")
  }
  lowest <- run(metric = "rsq", maximize = FALSE)
  expect_equal(c(select_best(lowest)$iterations, select_best(lowest, metric = "rmse")$iterations), c(1, 40))
  expect_error(select_best(lowest, metric = "kap"), "must be one of")
  search <- as_glm(boston, folds = 2)
  expect_equal(mean(collect_metrics(search, summarize = FALSE)$.estimate), search$runs$loss)
  expect_error(select_best(search, metric = "rsq"), "only by deviance")
  for (method in list(tidy, glance, summary, collect_metrics, select_best, autoplot)) {
    expect_error(method(search, unknown = 1), "must be empty")
  }
  expect_error(predict(search, boston, interval = "confidence"), "must be empty")
})

test_that("behind a recipe, the plan names what is fitted, and the tariff is in the table's units", {
  policies <- simulate_portfolio(20000)[c("ClaimNb", "Exposure", "DrivAge", "BonusMalus", "VehAge")]
  recipe <- recipes::recipe(ClaimNb ~ ., policies) |>
    recipes::step_rm(VehAge) |>
    recipes::step_normalize(DrivAge, BonusMalus)
  plan <- reticulate::py_capture_output(
    result <- rt_tune(policies, recipe, exposure = "Exposure", model = "tariff", space = list(), folds = 1, workers = 1)
  )
  expect_match(plan, "2 features")
  expect_no_match(plan, "VehAge")
  expect_gte(min(result$tariff$from_1[result$tariff$column_1 %in% "BonusMalus"], na.rm = TRUE), 50)
  reopened <- load_result(save_result(result, withr::local_tempdir()))
  by_tables <- quietly(predict_tariff(reopened, policies[-5]))$.pred
  expect_equal(by_tables, quietly(predict_tariff(result, policies))$.pred)
  expect_equal(by_tables, quietly(predict(result, policies))$.pred)
  mixed <- rt_tune(
    policies, recipes::step_pca(recipe, DrivAge, BonusMalus),
    exposure = "Exposure", model = "glm", glm = ~ PC1 + PC2, space = list(), folds = 1, workers = 1, progress = FALSE
  )
  expect_setequal(stats::na.omit(mixed$tariff$column_1), c("DrivAge", "BonusMalus"))
  expect_equal(quietly(predict_tariff(mixed, policies)), quietly(predict(mixed, policies)), tolerance = 0.05)
})

test_that("a result is opened once for many predictions", {
  result <- as_glm(boston, folds = 1)
  expect_identical(opened(result)$handle, opened(unserialize(serialize(result, NULL)))$handle)
  expect_false(identical(opened(result)$handle, opened(as_glm(boston, folds = 1, seed = 1))$handle))
})

test_that("what tidymodels users would try ends in a message that helps", {
  model <- parsnip::linear_reg()
  expect_error(rt_tune(boston, "medv", model = model), "tune_rsm", class = "rsmtune_input_error")
  expect_error(factorial_cv(workflows::workflow(medv ~ ., model), boston), "tune_rsm", class = "rsmtune_input_error")
  expect_error(tune_rsm(boston), "rt_tune", class = "rsmtune_input_error")
  expect_error(rt_tune(boston, "medv", budget = "many"), "`budget` must be a whole number, not 'many'")
  expect_error(rt_tune(boston, "medv", seed = c(1, 2)), "not 2 values")
})

test_that("the help lists every setting and option", {
  core("echo", list(value = 1))
  page <- function(name) paste(readLines(in_checkout("man", paste0(name, ".Rd"))), collapse = " ")
  expect_listed <- function(names, text) {
    expect_equal(Filter(function(name) !grepl(paste0("\\\\code[{]", name, "\\b"), text), names), character())
  }
  for (learner in reticulate::import("rsmtune.models.registry")$MODELS) expect_listed(learner()$known(), page("models"))
  for (strategy in reticulate::import("rsmtune.search.loop")$STRATEGIES) {
    expect_listed(
      names(reticulate::py_get_attr(strategy, "__init__")$`__kwdefaults__` |> reticulate::py_to_r()), page("strategies")
    )
  }
})
