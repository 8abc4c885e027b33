bowl <- function(s) (s$x - 0.5)^2 + (s$kind != "b")
space <- list(x = Real(-1, 1), kind = Choice(c("a", "b")))

test_that("an objective written in R is minimised within its budget", {
  calls <- 0
  counted <- function(s) {
    calls <<- calls + 1
    if (s$x < -0.5) NA else bowl(s)
  }
  result <- minimize(counted, space, budget = 20, progress = FALSE)
  expect_equal(calls, 20)
  expect_equal(result$verdict, "improved")
  expect_equal(select_best(result), tibble::tibble(x = 0.5, kind = "b"), tolerance = 0.1)
  expect_named(tidy(result), c("term", "estimate", "std.error", "conf.low", "conf.high"))
  expect_named(result$sensitivity, c("factor", "estimate", "conf.low", "conf.high", "matters"))
  expect_true(result$sensitivity$matters[[2]])
  expect_equal(collect_metrics(result)$mean, result$runs$loss)
  expect_s3_class(plotly::ggplotly(autoplot(result, "progress")), "plotly")
  expect_equal(load_result(save_result(result, withr::local_tempdir()))$runs, result$runs)
})

test_that("the classical strategy's surfaces can be analysed", {
  result <- minimize(bowl, space, strategy = "classical", progress = FALSE)
  expect_equal(rt_canonical(result$surfaces$ccd)$kind, "minimum")
  expect_equal(result$best$x, 0.5, tolerance = 1e-6)
})

test_that("an interrupt stops a study, which then resumes", {
  folder <- withr::local_tempdir()
  calls <- 0
  impatient <- function(s) {
    if ((calls <<- calls + 1) == 5) {
      tools::pskill(Sys.getpid(), tools::SIGINT)
      Sys.sleep(5)
    }
    bowl(s)
  }
  run <- function() minimize(impatient, space, budget = 12, out = folder, progress = FALSE)
  expect_equal(tryCatch(suppressMessages(run()), interrupt = function(i) "stopped"), "stopped")
  expect_equal(nrow(run()$runs), 12)
  expect_equal(calls, 13)
})

test_that("a study goes on after saveRDS()", {
  step <- function(study) {
    trials <- study$ask()
    study$tell(trials, bowl(trials))
  }
  study <- Study(space, budget = 14)
  step(study)
  step(study)
  copy <- unserialize(serialize(study, NULL))
  for (each in list(study, copy)) while (!each$done()) step(each)
  expect_identical(copy$result()$best, study$result()$best)
  expect_equal(Study(space, budget = 14)$sync_sheet(withr::local_tempfile(fileext = ".csv")), study$plan()[[1]])
})

test_that("a formula's offset is the exposure, also after saveRDS() in a new process", {
  policies <- simulate_portfolio(3000)
  result <- rt_tune(
    ClaimNb ~ DrivAge + Region + offset(log(Exposure)), policies,
    model = "lightgbm", budget = 6, folds = 1, monotone = c(DrivAge = "-"), progress = FALSE
  )
  rows <- head(policies[c("DrivAge", "Region", "Exposure")])
  expected <- predict(result, rows)$.pred
  expect_equal(predict(result, rows, rate = TRUE)$.pred * rows$Exposure, expected)
  expect_warning(predict(result, transform(rows, Region = "new")), "6 rows", class = "rsmtune_warning")
  expect_equal(glance(result)$test_model, result$test$model)
  expect_output(print(summary(result)), "Verdict")
  path <- withr::local_tempfile()
  saveRDS(list(result, rows), path)
  code <- sprintf("library(rsmtune); saveRDS(do.call(predict, readRDS('%1$s')), '%1$s')", path)
  system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(code)), env = "R_TESTS=")
  expect_identical(readRDS(path)$.pred, expected)
})

test_that("metrics written in R are analysed, and both plots become interactive", {
  worst <- function(actual, predicted) max(actual - predicted)
  result <- small_factorial(metrics = list(worst = worst), metric = "worst")
  expect_equal(result$scores$worst, result$scores$max)
  means <- collect_metrics(result)
  expect_equal(means$mean[means$.metric == "worst"], result$runs$loss)
  for (type in c("effects", "folds")) {
    expect_s3_class(plotly::ggplotly(autoplot(result, type)), "plotly")
  }
  expect_equal(nrow(autoplot(result)$data), 3)
})

test_that("a recipe is prepared on each fold's training rows alone", {
  set.seed(1)
  folds <- rsample::vfold_cv(MASS::Boston, v = 3)
  recipe <- recipes::recipe(medv ~ ., MASS::Boston) |>
    recipes::step_normalize(recipes::all_predictors()) |>
    recipes::step_pca(recipes::all_predictors(), num_comp = 2)
  result <- factorial_cv(
    MASS::Boston, recipe, list(alpha = c(1, 100)),
    folds = folds, model = sklearn_estimator("Ridge"), workers = 1, progress = FALSE
  )
  ridge <- function(train, rows, alpha) {
    fitted <- recipes::prep(recipe, train)
    x <- lapply(list(train, rows), function(d) as.matrix(recipes::bake(fitted, d)[c("PC1", "PC2")]))
    beta <- solve(crossprod(x[[1]]) + diag(alpha, 2), crossprod(x[[1]], train$medv))
    as.vector(mean(train$medv) + x[[2]] %*% beta)
  }
  by_hand <- vapply(folds$splits, function(fold) {
    scored <- rsample::assessment(fold)
    sqrt(mean((scored$medv - ridge(rsample::analysis(fold), scored, 1))^2))
  }, 0)
  expect_equal(result$scores$rmse[1:3], by_hand)
  rows <- head(MASS::Boston)
  expect_equal(predict(result, rows)$.pred, ridge(MASS::Boston, rows, result$best$alpha))
  reopened <- load_result(save_result(result, withr::local_tempdir()))
  expect_error(predict(reopened, rows), "recipe", class = "rsmtune_input_error")
})

test_that("inputs that would mislead are refused", {
  logged <- recipes::step_log(recipes::recipe(medv ~ ., MASS::Boston), medv)
  expect_error(small_factorial(target = logged), "leave the outcome")
  expect_error(small_factorial(target = medv ~ log(crim)), "only columns")
  elsewhere <- rsample::vfold_cv(MASS::Boston[506:1, ], v = 3)
  expect_error(small_factorial(folds = elsewhere), "not drawn from")
})

one_run <- function(table, target, ...) {
  rsmtune::rt_tune(table, target, model = "glm", budget = 1, folds = 1, workers = 1, progress = FALSE, ...)
}
small_book <- function() rsmtune::simulate_portfolio(3000)[c("ClaimNb", "Exposure", "DrivAge", "BonusMalus")]

test_that("a recipe is held to the checks for leaks and identifiers", {
  policies <- transform(small_book(), Paid = ClaimNb * 900, Ref = seq_along(ClaimNb))
  recipe <- recipes::recipe(ClaimNb ~ ., policies)
  result <- one_run(policies, recipes::step_normalize(recipe, Paid), exposure = "Exposure")
  expect_setequal(result$review$importance$column, c("DrivAge", "BonusMalus"))
  mixed <- recipes::step_pca(recipe, Paid, DrivAge)
  expect_error(one_run(policies, mixed, exposure = "Exposure"), "The recipe uses 'Paid'")
  removed <- one_run(policies, recipes::step_rm(recipe, Paid), exposure = "Exposure")
  expect_equal(removed$test, result$test)
})

test_that("a script that runs twice pairs the refitted model with its own recipe", {
  policies <- small_book()
  recipe <- recipes::step_normalize(recipes::recipe(ClaimNb ~ ., policies), DrivAge, BonusMalus)
  folder <- withr::local_tempdir()
  prices <- lapply(c(TRUE, TRUE, FALSE), function(refit) {
    predict(one_run(policies, recipe, exposure = "Exposure", refit = refit, out = folder), policies)$.pred
  })
  expect_equal(sum(prices[[1]]), sum(policies$ClaimNb))
  expect_identical(prices[2:3], prices[c(1, 1)])
})

test_that("hardhat's case weights are weights", {
  policies <- transform(small_book(), w = ifelse(ClaimNb > 0, 1, 4))
  expected <- one_run(policies, "ClaimNb", exposure = "Exposure", weight = "w")$test
  by_vector <- coef(fit(GLM(), policies[3:4], policies$ClaimNb, sample_weight = policies$w))
  policies$w <- hardhat::importance_weights(policies$w)
  for (target in list("ClaimNb", ClaimNb ~ DrivAge + BonusMalus, recipes::recipe(ClaimNb ~ ., policies))) {
    expect_equal(one_run(policies, target, exposure = "Exposure")$test, expected)
  }
  expect_equal(coef(fit(GLM(), policies[3:5], policies$ClaimNb)), by_vector)
})

test_that("labelled codes are categories, and durations are days", {
  labelled <- function(x, labels) structure(x, labels = labels, class = c("haven_labelled", "vctrs_vctr", "double"))
  table <- tibble::tibble(
    code = labelled(c(1, 2, 9), c(car = 1, van = 2, other = 9)),
    age = labelled(c(30, 41, 99), c(unknown = 99)),
    term = as.difftime(1:3, units = "weeks")
  )
  expected <- tibble::tibble(code = factor(c(1, 2, 9)), age = c(30, 41, 99), term = .difftime(c(7, 14, 21), "days"))
  expect_equal(core("echo", list(value = table)), expected)
})

test_that("a result opened with trusted types stays usable, and exports replace no data", {
  folder <- withr::local_tempdir()
  reticulate::py_run_string(sprintf("
import numpy, rsmtune
from sklearn.compose import TransformedTargetRegressor
model = TransformedTargetRegressor(func=numpy.real, inverse_func=numpy.real)
rsmtune.tune(
    rsmtune.simulate_portfolio(500), 'Density', family='gaussian', model=model, budget=1, folds=1,
    space={'check_inverse': rsmtune.Choice([False, True])}, workers=1, progress=False
).save(r'%s', report=False)", folder), local = TRUE)
  expect_error(load_result(folder), "numpy.real")
  result <- load_result(folder, trusted = "numpy.real")
  expect_equal(nrow(predict(result, simulate_portfolio(500))), 500)
  path <- withr::local_tempfile(fileext = ".csv", lines = c("a,b", "1,2"))
  expect_error(export_tariff(result, path), "no earlier file of rating tables")
  expect_match(readLines(export_tariff(result, path, overwrite = TRUE))[[1]], "^table")
})

test_that("a study may vary nothing, take an objective in R, and be negative binomial", {
  quine <- MASS::quine
  reference <- MASS::glm.nb(Days ~ Sex + Age, quine)
  model <- fit(GLM(~ Sex + Age, family = "negative_binomial"), quine[c("Sex", "Age")], quine$Days)
  expect_equal(model$theta, reference$theta, tolerance = 1e-4)
  expect_equal(unname(coef(model)), unname(coef(reference)), tolerance = 1e-4)
  result <- one_run(
    quine, "Days",
    glm = ~ Sex + Age, family = "negative_binomial", space = list(), time_limit = 600,
    objective = function(actual, predicted) 1000 + mean(abs(actual - predicted))
  )
  expect_gt(result$runs$loss, 1000)
  expect_equal(nrow(predict(result, quine[c("Sex", "Age")])), nrow(quine))
})

test_that("a factorial resumes in its folder", {
  folder <- withr::local_tempdir()
  first <- small_factorial(out = folder, audit = "chas")
  unlink(file.path(folder, "summary.json"))
  expect_equal(small_factorial(out = folder, audit = "chas")[c("scores", "audit")], first[c("scores", "audit")])
  expect_contains(names(first$audit), "conf.low")
})
