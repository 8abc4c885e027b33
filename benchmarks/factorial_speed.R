# The notebook's 8 settings in 5 folds: factorial_cv() beside a plain loop over R's catboost, and
# beside tune::tune_grid(). All use every core; packages and Python are loaded beforehand.
#
#     Rscript benchmarks/factorial_speed.R    (with the R package installed)
# nolint start: object_usage_linter. It cannot see what these packages attach.
suppressMessages({
  library(tidymodels)
  library(rsmtune)
})

grid <- expand.grid(iterations = c(120, 240), depth = c(4, 7), l2_leaf_reg = c(2, 5))
train <- function(x, y, iterations = 100, depth = 6, l2_leaf_reg = 3, test_pool = NULL) {
  params <- list(
    loss_function = "RMSE", iterations = iterations, depth = depth, l2_leaf_reg = l2_leaf_reg,
    logging_level = "Silent", allow_writing_files = FALSE
  )
  catboost::catboost.train(catboost::catboost.load_pool(x, label = y), test_pool, params)
}

notebook_loop <- function(split, folds) {
  for (i in seq_len(nrow(grid))) {
    for (fold in folds$splits) {
      rows <- analysis(fold)
      scored <- assessment(fold)
      pool <- catboost::catboost.load_pool(scored[names(scored) != "medv"], label = scored$medv)
      model <- do.call(train, c(list(rows[names(rows) != "medv"], rows$medv), grid[i, ], test_pool = pool))
      error <- scored$medv - catboost::catboost.predict(model, pool)
      c(quantile(error), mean(error), sqrt(mean(error^2)))
    }
  }
}

# A parsnip model with a CatBoost engine, which fits each setting on its own.
set_new_model("cat_tree")
set_model_mode("cat_tree", "regression")
set_model_engine("cat_tree", "regression", "catboost")
dials <- c(iterations = "trees", depth = "tree_depth", l2_leaf_reg = "penalty")
for (name in names(dials)) {
  set_model_arg("cat_tree", "catboost", name, name, list(pkg = "dials", fun = dials[[name]]), FALSE)
}
set_fit("cat_tree", "regression", "catboost", list(
  interface = "data.frame", protect = c("x", "y"), func = c(fun = "train"), defaults = list()
))
set_encoding("cat_tree", "regression", "catboost", list(
  predictor_indicators = "none", compute_intercept = FALSE, remove_intercept = FALSE, allow_sparse_x = FALSE
))
score <- function(object, rows) catboost::catboost.predict(object, catboost::catboost.load_pool(rows))
set_pred("cat_tree", "regression", "catboost", "numeric", list(
  pre = NULL, post = NULL, func = c(fun = "score"), args = list(object = quote(object$fit), rows = quote(new_data))
))
registerS3method("update", "cat_tree", function(object, parameters = NULL, ...) {
  values <- c(as.list(parameters), list(...))
  object$args[names(values)] <- lapply(values, rlang::new_quosure, env = emptyenv())
  object
})
tidy_grid <- function(split, folds) {
  tuned <- rlang::quos(iterations = tune(), depth = tune(), l2_leaf_reg = tune())
  spec <- new_model_spec("cat_tree", as.list(tuned), NULL, "regression", method = NULL, engine = "catboost")
  results <- tune_grid(spec, medv ~ ., folds, grid = grid, metrics = metric_set(yardstick::rmse))
  stopifnot(nrow(collect_metrics(results)) == 8)
}

# This one also estimates the effects, refits the best setting and scores the test rows.
ours <- function(split, folds) factorial_cv(split, medv ~ ., grid, folds = folds, progress = FALSE)

compare <- function(table, rounds) {
  split <- initial_split(table, strata = "medv", prop = 0.6)
  folds <- vfold_cv(training(split), v = 5, strata = "medv")
  contenders <- list(factorial_cv = ours, loop = notebook_loop, tune_grid = tidy_grid)
  seconds <- replicate(rounds, sapply(contenders, function(f) system.time(f(split, folds))[[3]]))
  cat(nrow(table), "rows\n")
  ratio <- apply(t(seconds) / seconds[1, ], 2, median)
  print(round(cbind(first = seconds[, 1], median = apply(seconds, 1, median), ratio), 2))
}

set.seed(1)
invisible(Real(0, 1))
compare(MASS::Boston, 5)
large <- MASS::Boston[sample(506, 1e5, replace = TRUE), ]
large[] <- lapply(large, function(x) x + rnorm(length(x), sd = sd(x) / 10))
compare(large, 1)
# nolint end
