#' Choose a whole pipeline
#'
#' Chooses the preprocessing, the model and its settings together, and tests the result against the
#' first model, untuned: by default the tariff. A tariff or a GLM is handed over unless another model,
#' or an ensemble, is shown to be better on the validation rows.
#'
#' @param target A column's name, or a formula of columns in which `offset(log(x))` names the
#'   exposure.
#' @param models Some of `"tariff"`, `"lightgbm"`, `"gam"`, `"glm"`, `"catboost"`, `"cann"` and
#'   `"forest"`; in a list, also [sklearn_estimator()]s.
#' @param ensemble `"stacking"`, `"bagging"`, `"boosting"` or `"none"`.
#' @param budget The most runs: by default 60, or 300 with a `time_limit`, so that the time is used.
#' @param strategy `"sequential"`, `"random"` or `"optuna"`.
#' @param ray The `"HOST:PORT"` of a running Ray cluster.
#' @inheritParams rt_tune
#' @return An `rsmtune_result`, with `leaderboard`, `ensemble` and `curve`; see [results].
#' @examples
#' result <- auto(MASS::Boston, medv ~ ., models = c("gam", "glm"), budget = 4, workers = 1)
#' result$leaderboard
#' @export
auto <- function(table, target, exposure = NULL, weight = NULL, offset = NULL, count = NULL,
                 ignore = NULL, categorical = NULL, keep = NULL, group = NULL, time = NULL,
                 baseline = NULL, baseline_is_amount = FALSE, monotone = NULL, control = NULL,
                 audit = NULL, claims = NULL, key = NULL, cap = NULL, test_column = NULL,
                 test_share = 0.2, folds = NULL, family = NULL, tweedie_power = 1.5,
                 models = NULL, objective = "deviance", ensemble = "stacking", budget = NULL,
                 time_limit = NULL, seed = 0, strategy = "sequential", refit = FALSE,
                 workers = NULL, ray = NULL, run_timeout = 3600, out = NULL, progress = TRUE,
                 coordinates = NULL, nested = NULL, ordered = NULL, count_claims = FALSE) {
  if (inherits(table, "recipe") || inherits(target, "recipe")) {
    refuse("`auto()` chooses the preprocessing itself. To tune behind a recipe, use `rt_tune()`.")
  }
  input <- table_arguments(given_arguments())
  new_result(core("auto", input$arguments), input$replay)
}
