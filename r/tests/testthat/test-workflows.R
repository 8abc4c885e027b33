withr::local_seed(1)
tune <- tune::tune
boston <- MASS::Boston[1:240, c("medv", "rm", "lstat", "crim", "dis", "nox")]
classes <- transform(boston, medv = factor(medv > 22, labels = c("cheap", "dear")))
keeping <- control_rsm(save_pred = TRUE, save_workflow = TRUE)
folds_of <- function(table) withr::with_seed(1, rsample::vfold_cv(table, v = 3))
tree <- function(mode = "regression") parsnip::decision_tree(mode, cost_complexity = 1e-4, min_n = tune())

# nolint start: object_usage_linter. It cannot see the package under test.
expect_every_verb <- function(result, workflow, table, metric) {
  means <- collect_metrics(result)
  means <- means[means$.metric == metric, ]
  best <- select_best(result, metric = metric)
  testthat::expect_equal(anyDuplicated(means$.config), 0)
  testthat::expect_equal(best[names(experiment(result)$best)], select_best(experiment(result)))
  testthat::expect_equal(show_best(result, metric = metric)$.config[[1]], best$.config)
  simplest <- tune::select_by_one_std_err(result, -min_n, metric = metric)
  testthat::expect_gte(simplest$min_n, best$min_n)
  testthat::expect_equal(nrow(tune::collect_predictions(result)), nrow(table) * nrow(means))
  final <- tune::last_fit(tune::finalize_workflow(workflow, best), rsample::initial_split(table))
  testthat::expect_true(metric %in% collect_metrics(final)$.metric)
  testthat::expect_s3_class(tune::fit_best(result), "workflow")
  ranked <- workflowsets::rank_results(workflowsets::as_workflow_set(ours = result), metric, select_best = TRUE)
  testthat::expect_equal(ranked$.config[[1]], best$.config)
  stack <- stacks::add_candidates(stacks::stacks(), result, "ours") |>
    stacks::blend_predictions(penalty = 0.01, times = 3) |>
    stacks::fit_members()
  testthat::expect_equal(nrow(predict(stack, table)), nrow(table))
  testthat::expect_contains(tidy(result)$term, c("min_n", "num_comp"))
  testthat::expect_setequal(decision(result)$factor, c("min_n", "num_comp"))
  for (type in c("marginals", "performance", "effects")) ggplot2::ggplot_build(autoplot(result, type = type))
}
# nolint end

for (mode in c("regression", "classification")) {
  test_that(paste("tidymodels' verbs work on a", mode, "workflow with a tuned recipe step"), {
    withr::local_seed(1)
    table <- if (mode == "regression") boston else classes
    recipe <- recipes::recipe(medv ~ ., table) |>
      recipes::step_normalize(recipes::all_predictors()) |>
      recipes::step_pca(recipes::all_predictors(), num_comp = tune())
    workflow <- workflows::workflow(recipe, tree(mode))
    # One metric is to be lowered, and the other raised.
    metric <- if (mode == "regression") "rmse" else "roc_auc"
    searched <- tune_rsm(workflow, folds_of(table), budget = 7, control = keeping)
    expect_equal(sum(collect_metrics(searched)$.metric == metric), 7)
    expect_every_verb(searched, workflow, table, metric)
    expect_every_verb(
      tune_factorial(workflow, folds_of(table), control = stacks::control_stack_grid()), workflow, table, metric
    )
  })
}

test_that("a factorial has tune_grid()'s values, their effects, and moves the right way", {
  folds <- folds_of(boston)
  grid <- expand.grid(min_n = c(60, 150))
  metrics <- yardstick::metric_set(yardstick::rsq)
  plain <- tune::tune_grid(tree(), medv ~ ., folds, grid = grid, metrics = metrics)
  result <- tune_factorial(
    tree(), medv ~ ., folds, grid,
    metrics = yardstick::rsq, rounds = 2, param_info = dials::parameters(dials::min_n(c(2, 150)))
  )
  expect_equal(collect_metrics(result)$mean[1:2], collect_metrics(plain)$mean)
  first <- experiment(result)$fold_effects
  expect_equal(mean(first$estimate[first$round == 1]), diff(collect_metrics(plain)$mean))
  resumed <- tune_factorial(tree(), medv ~ ., folds, grid, metrics = metrics, initial = plain)
  expect_equal(nrow(resumed), nrow(plain))
  expect_equal(select_best(resumed, metric = "rsq")$min_n, 60)
})

test_that("a search goes on from earlier results, on any resamples, and the seed decides it", {
  resamples <- withr::with_seed(1, rsample::bootstraps(boston, 2, apparent = TRUE))
  earlier <- tune::tune_grid(tree(), medv ~ ., resamples, grid = data.frame(min_n = c(10, 90)))
  run <- function() withr::with_seed(2, tune_rsm(tree(), medv ~ ., resamples, budget = 3, initial = earlier))
  result <- run()
  expect_equal(nrow(experiment(result)$runs), 5)
  expect_setequal(experiment(result)$runs$loss, show_best(result, metric = "rmse")$mean)
  expect_equal(collect_metrics(run()), collect_metrics(result))
  expect_error(tune_rsm(tree(), medv ~ ., folds_of(boston), initial = earlier), "other resamples")
})

test_that("the classical strategy scores no setting twice, also on one validation split", {
  model <- parsnip::decision_tree("regression", cost_complexity = tune(), min_n = tune())
  split <- withr::with_seed(1, rsample::validation_set(rsample::initial_validation_split(boston)))
  result <- tune_rsm(model, medv ~ ., split, budget = 25, strategy = "classical")
  expect_contains(experiment(result)$runs$stage, c("screening", "descent", "ccd"))
  expect_equal(anyDuplicated(do.call(rbind, result$.metrics)[1:3]), 0)
  expect_equal(experiment(result)$verdict, "inconclusive")
  expect_true(is.na(tidy(tune_factorial(tree(), medv ~ ., split))$conf.low))
})

test_that("parameters keep their transformations, open ends and values", {
  spread <- function(param) {
    trials <- Study(list(p = param), budget = 20, strategy = "classical")$ask()
    sort(unique(trials$p))
  }
  expect_equal(spread(dials::penalty(c(-4, 0))), c(1e-4, 1e-2, 1))
  expect_equal(spread(dials::batch_size(c(3, 7))), c(8, 32, 128))
  expect_equal(spread(dials::cost(c(1, 3), trans = scales::transform_sqrt())), c(1, 4, 9))
  expect_lt(max(spread(dials::dropout())), 1)
  expect_setequal(spread(dials::activation(c("relu", "tanh"))), c("relu", "tanh"))
})

test_that("failed settings are recorded, and a small space ends early", {
  recipe <- recipes::step_poly(
    recipes::recipe(medv ~ ., transform(boston, rm = pmin(round(rm), 7))), rm, degree = tune()
  )
  folds <- folds_of(transform(boston, rm = pmax(pmin(round(rm), 7), 5)))
  ranges <- dials::parameters(list(degree = dials::degree_int(c(1, 3))))
  result <- suppressMessages(tune_rsm(parsnip::linear_reg(), recipe, folds, ranges, budget = 10))
  runs <- experiment(result)$runs
  expect_equal(runs$status[order(runs$degree)], c("ok", "ok", "error"))
  expect_match(tune::collect_notes(result)$note, "degree")
  expect_lt(select_best(result, metric = "rmse")$degree, 3)
})

policies <- simulate_portfolio(6000)[c("ClaimNb", "Exposure", "DrivAge", "BonusMalus", "Region")]

test_that("each engine takes an exposure, and prices in proportion to it", {
  models <- list(
    parsnip::poisson_reg(), parsnip::mlp("regression", epochs = 2), parsnip::boost_tree("regression", trees = 20)
  )
  for (model in models) {
    spec <- parsnip::set_engine(model, "rsmtune", exposure = "Exposure")
    fitted <- fit(workflows::workflow(ClaimNb ~ ., spec), policies)
    predicted <- predict(fitted, policies)$.pred
    expect_equal(sum(predicted), sum(policies$ClaimNb))
    expect_equal(predict(fitted, transform(policies, Exposure = Exposure / 2))$.pred, predicted / 2)
  }
  by_offset <- fit(parsnip::set_engine(models[[1]], "rsmtune"), ClaimNb ~ . + offset(log(Exposure)), policies)
  direct <- fit(TariffModel(exposure = "Exposure"), policies[-1], policies$ClaimNb)
  expect_equal(predict(by_offset, policies), predict(direct, policies))
  expect_error(fit(spec, ClaimNb ~ DrivAge, policies[-2]), "one of the predictors")
  expect_error(fit(parsnip::set_args(spec, loss_reduction = 1), ClaimNb ~ ., policies), "no use")
})

test_that("an engine classifies, takes case weights, and is tuned in parallel", {
  weighted <- transform(classes, w = hardhat::importance_weights(ifelse(medv == "dear", 3, 1)))
  spec <- parsnip::set_engine(parsnip::logistic_reg(penalty = tune()), "rsmtune", max_cells = tune())
  workflow <- workflows::add_case_weights(workflows::workflow(medv ~ rm + lstat, spec), w)
  grid <- list(penalty = 1, max_cells = c(1, 10))
  serial <- tune_factorial(workflow, folds_of(weighted), grid)
  expect_equal(decision(serial)$move, "increase")
  flat <- fit(tune::finalize_workflow(workflow, list(penalty = 1, max_cells = 1)), weighted)
  share <- weighted.mean(weighted$medv == "dear", as.numeric(weighted$w))
  expect_equal(predict(flat, weighted[1, ], type = "prob")$.pred_dear, share)
  future::plan(future::multisession, workers = 2)
  withr::defer(future::plan(future::sequential))
  expect_equal(collect_metrics(tune_factorial(workflow, folds_of(weighted), grid)), collect_metrics(serial))
})
