#' Tune a model on a table
#'
#' Tunes a model by designed experiments, and tests it on rows that chose nothing.
#'
#' @param table A data frame, or an `rsample::initial_split()`, whose test rows are then used.
#' @param target A column's name; a formula of columns, in which `offset(log(x))` names the
#'   exposure; or a recipe, which is prepared inside each fold. A formula or recipe may also come
#'   first, before the table.
#' @param exposure,weight,offset Columns: the time at risk (for Gamma totals, the claim count), a
#'   case weight, and a term already on the link scale.
#' @param ignore,categorical Columns to leave out, and numeric columns to treat as categories.
#' @param group,time Columns: a policyholder, whose rows stay together, and a period, the latest
#'   of which is tested on.
#' @param baseline The column of the tariff in force, as an annual rate.
#' @param monotone `"+"` or `"-"`, named by column, for boosted trees.
#' @param test_column,test_share A logical column that marks the test rows; else the share to draw.
#' @param folds How many; rsample folds of the learning rows; or a list of pairs of training and
#'   scoring row numbers.
#' @param family,tweedie_power `"poisson"`, `"gamma"`, `"tweedie"`, `"gaussian"` or `"binomial"`;
#'   by default inferred, and shown.
#' @param model `"cann"`, `"catboost"`, `"lightgbm"`, `"glm"`, or an [sklearn_estimator()].
#' @param glm The GLM under the CANN and in the comparison: `"auto"`, the name of a GLM for
#'   freMTPL2freq such as `"glm3"`, or a formula.
#' @param space A named list of [factors]; by default the model's usual ones.
#' @param params A named list of settings to hold fixed.
#' @param workers,run_timeout Processes, by default one a core; and the seconds after which a fit
#'   is ended.
#' @inheritParams minimize
#' @return An `rsmtune_result`; see [results].
#' @examples
#' policies <- simulate_portfolio(3000)
#' result <- rt_tune(
#'   policies, ClaimNb ~ DrivAge + BonusMalus + Region + offset(log(Exposure)),
#'   model = "glm", budget = 8, folds = 2, workers = 1
#' )
#' result
#' predict(result, head(policies))
#' @export
rt_tune <- function(table, target, exposure = NULL, weight = NULL, offset = NULL, ignore = NULL,
                    categorical = NULL, group = NULL, time = NULL, baseline = NULL,
                    monotone = NULL, test_column = NULL, test_share = 0.2, folds = NULL,
                    family = NULL, tweedie_power = 1.5, model = "cann", glm = "auto",
                    space = NULL, params = NULL, budget = NULL, seed = 0,
                    strategy = "sequential", options = NULL, tolerance = NULL, workers = NULL,
                    run_timeout = 3600, out = NULL, progress = TRUE) {
  input <- table_arguments(given_arguments())
  new_result(core("tune", input$arguments), input$replay)
}

#' Run a study file
#'
#' @param path A TOML study file.
#' @param ... Arguments of [rt_tune()], and `data`, which override the file's.
#' @return An `rsmtune_result`; see [results].
#' @examples
#' folder <- tempfile()
#' dir.create(folder)
#' write.csv(simulate_portfolio(2000)[1:5], file.path(folder, "policies.csv"), row.names = FALSE)
#' lines <- c('data = "policies.csv"', 'target = "ClaimNb"', 'exposure = "Exposure"')
#' writeLines(lines, file.path(folder, "study.toml"))
#' tune_study(file.path(folder, "study.toml"), model = "glm", budget = 6, folds = 1, workers = 1)
#' @export
tune_study <- function(path, ...) {
  new_result(core("tune_study", list(path = normalizePath(path, mustWork = FALSE), ...)))
}

#' Factorial cross-validation
#'
#' Runs a two-level factorial design on shared folds, estimates each effect in each fold, says
#' which way to move each factor, and refits the best setting for one look at the test rows.
#' Settings that differ only in their number of trees share one fit.
#'
#' @param grid A named list of two levels each, or a data frame such as `expand.grid()` gives.
#' @param resolution Run the smallest fraction of at least this resolution.
#' @param metrics A named list of functions of the actual and the predicted values.
#' @param metric,maximize The statistic to analyse, by default `"rmse"` for the Gaussian family
#'   and otherwise `"deviance"`; and whether higher is better.
#' @param rounds The most designs to run, each moved in the direction that the last one showed.
#' @param tolerance An effect too small to matter: by default 1% of the metric, or 0.1% of a
#'   deviance.
#' @inheritParams rt_tune
#' @return An `rsmtune_factorial`; see [results].
#' @examples
#' grid <- expand.grid(iterations = c(20, 40), depth = c(2, 4))
#' result <- factorial_cv(MASS::Boston, medv ~ ., grid, folds = 3)
#' tidy(result)
#' @export
factorial_cv <- function(table, target, grid, exposure = NULL, weight = NULL, offset = NULL,
                         ignore = NULL, categorical = NULL, group = NULL, time = NULL,
                         baseline = NULL, monotone = NULL, test_column = NULL, test_share = 0.2,
                         folds = 5, family = NULL, tweedie_power = 1.5, model = "catboost",
                         glm = "auto", params = NULL, resolution = NULL, metrics = NULL,
                         metric = NULL, maximize = FALSE, rounds = 1, seed = 0, tolerance = NULL,
                         workers = NULL, run_timeout = 3600, progress = TRUE) {
  input <- table_arguments(given_arguments())
  new_result(core("factorial_cv", input$arguments), input$replay)
}

#' A scikit-learn estimator to tune
#'
#' @param name The estimator's class.
#' @param ... Its fixed parameters.
#' @return A value for the `model` argument of [rt_tune()] and [factorial_cv()].
#' @examples
#' sklearn_estimator("RandomForestRegressor", n_estimators = 50)
#' @export
sklearn_estimator <- function(name, ...) {
  core("sklearn", list(name = name, arguments = named(list(...))))
}
