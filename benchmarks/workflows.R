# tune_rsm() beside tune_bayes(), tune_sim_anneal() and a space-filling grid, at 30 evaluations each.
#
#     Rscript benchmarks/workflows.R FIRST_SEED LAST_SEED
#
# It needs the R package installed, and finetune, kernlab and xgboost. Each seed draws a test quarter and
# three folds, which all tuners share. Parameters have dials' usual ranges unless stated.
# nolint start: object_usage_linter. It cannot see what these packages attach.
suppressMessages({
  library(tidymodels)
  library(rsmtune)
})

evaluations <- 30
problems <- list(
  "xgboost, concrete" = list(
    table = modeldata::concrete, metric = metric_set(rmse),
    workflow = workflow(compressive_strength ~ ., boost_tree(
      "regression",
      trees = 100, tree_depth = tune(), learn_rate = tune(), min_n = tune(),
      loss_reduction = tune(), sample_size = tune()
    ))
  ),
  "PCA and SVM, cells" = list(
    table = modeldata::cells[1:1000, -1], metric = metric_set(roc_auc),
    workflow = workflow(
      recipe(class ~ ., modeldata::cells[-1]) |>
        step_normalize(all_predictors()) |>
        step_pca(all_predictors(), num_comp = tune()),
      svm_rbf("classification", cost = tune(), rbf_sigma = tune())
    ),
    ranges = list(num_comp = num_comp(c(1, 30)))
  ),
  "nnet, credit" = list(
    table = na.omit(modeldata::credit_data)[1:1500, ], metric = metric_set(mn_log_loss),
    workflow = workflow(
      recipe(Status ~ ., modeldata::credit_data) |>
        step_dummy(all_nominal_predictors()) |>
        step_zv(all_predictors()) |>
        step_normalize(all_predictors()),
      mlp("classification", hidden_units = tune(), penalty = tune(), epochs = tune())
    ),
    ranges = list(epochs = epochs(c(10, 300)), penalty = penalty(c(-6, 2)))
  )
)

tuners <- list(
  tune_rsm = function(...) tune_rsm(..., budget = evaluations),
  tune_bayes = function(..., param_info) {
    initial <- max(5, nrow(param_info) + 1)
    tune_bayes(
      ..., param_info = param_info, initial = initial, iter = evaluations - initial,
      control = control_bayes(no_improve = Inf)
    )
  },
  tune_sim_anneal = function(...) {
    finetune::tune_sim_anneal(..., iter = evaluations - 1, control = finetune::control_sim_anneal(verbose_iter = FALSE))
  },
  grid = function(...) tune_grid(..., grid = evaluations)
)

# Every tuner scores its settings through this function of tune. The rest of its time is its own.
clock <- new.env()
seconds <- function() sum(proc.time()[1:2])
invisible(suppressMessages(trace(
  "tune_grid_workflow", function() clock$scoring <- clock$scoring - seconds(),
  exit = function() clock$scoring <- clock$scoring + seconds(), where = asNamespace("tune"), print = FALSE
)))

one_seed <- function(problem, name, seed) {
  set.seed(seed)
  split <- initial_split(problem$table)
  folds <- vfold_cv(training(split), v = 3)
  parameters <- extract_parameter_set_dials(problem$workflow)
  if (length(problem$ranges)) parameters <- do.call(update, c(list(parameters), problem$ranges))
  target <- tune::first_metric(problem$metric)
  sign <- if (target$direction == "maximize") -1 else 1
  rows <- bind_rows(imap(tuners, function(tuner, tuner_name) {
    set.seed(seed)
    clock$scoring <- 0
    began <- seconds()
    results <- suppressWarnings(suppressMessages(
      tuner(problem$workflow, resamples = folds, param_info = parameters, metrics = problem$metric)
    ))
    total <- seconds() - began
    own <- total - clock$scoring
    losses <- sign * collect_metrics(results)$mean
    final <- finalize_workflow(problem$workflow, select_best(results, metric = target$metric))
    test <- sign * collect_metrics(last_fit(final, split, metrics = problem$metric))$.estimate
    tibble(problem = name, seed, tuner = tuner_name, loss = min(losses), typical = median(losses), test, own, total)
  }))
  # Regret is the excess over the best that any tuner found, as a share of the grid's median excess.
  unit <- rows$typical[rows$tuner == "grid"] - min(rows$loss)
  mutate(rows, regret = (loss - min(loss)) / unit, test_regret = (test - min(test)) / unit)
}

seeds <- as.integer(commandArgs(TRUE))
rows <- NULL
for (seed in seeds[[1]]:seeds[[2]]) {
  for (name in names(problems)) {
    rows <- bind_rows(rows, found <- one_seed(problems[[name]], name, seed))
    write.table(found, sep = "\t", quote = FALSE, row.names = FALSE, col.names = FALSE)
  }
}
measures <- c("regret", "test_regret", "own", "total")
print(as.data.frame(summarise(rows, across(all_of(c("loss", measures)), mean), .by = c(problem, tuner))), digits = 4)
print(
  as.data.frame(summarise(rows, error = sd(regret) / sqrt(n()), across(all_of(measures), mean), .by = tuner)),
  digits = 3
)
# nolint end
