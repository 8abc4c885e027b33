#' Tune a model on a table
#'
#' Tunes a model by designed experiments, and tests it on rows that chose nothing.
#'
#' @param table A data frame; an `rsample::initial_split()`, whose test rows are then used; or an
#'   `initial_validation_split()`, whose validation rows score the runs too, unless `folds` are given.
#' @param target A column's name; a formula of columns, in which `offset(log(x))` names the
#'   exposure; or a recipe, which is prepared inside each fold. A formula or recipe may also come
#'   first, before the table. Of a factor with two levels, the probability of the second is modelled,
#'   as in [glm()], unless the first is the one that means yes.
#' @param exposure,weight,offset Columns: the time at risk in years (for Gamma totals, the claim count), a
#'   case weight, and a term already on the link scale.
#' @param ignore,categorical,keep Columns to leave out; numeric columns to treat as categories; and
#'   columns to keep although they look like an identifier or seem to give the target away.
#' @param group,time Columns: a policyholder, whose rows stay together, and a period, the latest
#'   of which is tested on.
#' @param baseline The column of the tariff in force, as an annual rate.
#' @param baseline_is_amount The tariff is an amount for each row's exposure.
#' @param monotone `"+"` or `"-"`, named by column: the price never moves the other way.
#'   The column is a number or, for the tariff, the GLM and the CANN, an ordered factor.
#' @param coordinates The two columns that place a policy on a map, from which a tariff makes zones.
#' @param nested Parents named by their columns, such as `c(model = "make")`. In a tariff, a
#'   column's levels shrink toward their parent's, and a new level takes that.
#' @param ordered A named list: by column, its levels from first to last. An ordered factor needs
#'   no entry.
#' @param control Columns that are fitted but held at one value in prices, by default the latest;
#'   or a named list of those values.
#' @param audit Columns that are never fitted, but by which actual against expected is reported.
#' @param claims,key A data frame of single claims, whose column `target` is summed by policy; and
#'   the column that names the policy in both tables, or several, such as the policy and the year.
#' @param count_claims Fit the number of `claims` that have a cost, in place of that cost. The test rows
#'   are then those of a gamma study of the same claims and seed, so that [rt_combine()] can join the two.
#' @param cap The amount or, below 1, the quantile at which claims are capped. The excess is loaded
#'   back.
#' @param count The column of claim counts behind an amount. With it, [auto()] also tries frequency
#'   times severity.
#' @param objective What ranks the runs: `"deviance"`, `"auc"`, `"gini"`, `"r2"`, `"rmse"` or `"mae"`;
#'   a yardstick metric, its name, or the first of a metric set; or a function of the actual and the
#'   predicted values to minimise.
#' @param time_limit The most seconds, final fits included. If it cuts a study short, the same call
#'   with a longer limit goes on in the same `out`.
#' @param refit After the test, fit the chosen setting to all rows.
#' @param device,ray `"auto"`, `"cpu"`, `"gpu"`, or `"tensorflow"` for the CANN's GPU trainer on the CPU; and the
#'   address of a running Ray cluster, such as `"ray://HOST:10001"`.
#' @param test_column,test_share A logical column that marks the test rows; else the share to draw.
#' @param folds How many; rsample folds of the learning rows; or a list of pairs of training and
#'   scoring row numbers.
#' @param family,tweedie_power `"poisson"`, `"negative_binomial"`, `"gamma"`, `"tweedie"`,
#'   `"gaussian"` or `"binomial"`; by default inferred, and shown. R's own `poisson()`, `Gamma("log")`,
#'   `gaussian()`, `binomial()` and `statmod::tweedie(1.5, 0)` work too. [models] says how exposure enters.
#' @param model `"cann"`, `"tariff"`, `"catboost"`, `"lightgbm"`, `"forest"`, `"glm"`, or an
#'   [sklearn_estimator()]. [models] lists their settings and default factors. For a parsnip model or a
#'   workflow, use [tune_rsm()].
#' @param glm The GLM under the CANN and in the comparison: `"auto"`, the name of a GLM for
#'   freMTPL2freq such as `"glm3"`, or a [formula][glm_formulas].
#' @param space A named list of [factors], or `dials::parameters()`; by default the model's usual ones.
#'   With `list()`, nothing is varied: the model is fitted, tested and reported as it is.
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
                    categorical = NULL, keep = NULL, group = NULL, time = NULL, baseline = NULL,
                    baseline_is_amount = FALSE, monotone = NULL, control = NULL, audit = NULL,
                    claims = NULL, key = NULL, cap = NULL, test_column = NULL, test_share = 0.2,
                    folds = NULL, family = NULL, tweedie_power = 1.5, model = "cann", glm = "auto",
                    space = NULL, params = NULL, budget = NULL, seed = 0,
                    strategy = "sequential", options = NULL, tolerance = NULL, refit = FALSE,
                    workers = NULL, device = "auto", ray = NULL, run_timeout = 3600, out = NULL,
                    progress = TRUE, count = NULL, objective = "deviance", time_limit = NULL,
                    coordinates = NULL, nested = NULL, ordered = NULL, count_claims = FALSE) {
  input <- table_arguments(given_arguments())
  new_result(core("tune", input$arguments), input$replay)
}

#' Run a study file
#'
#' @param path A TOML study file.
#' @param ... Arguments of [rt_tune()] or [auto()], and `data`, which override the file's.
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
  new_result(core("tune_study", list(path = full_path(path), ...)))
}

#' Factorial cross-validation
#'
#' Runs a two-level factorial design on shared folds, estimates each effect in each fold, says
#' which way to move each factor, and refits the best setting for one look at the test rows.
#' Settings that differ only in their number of trees share one fit, unless CatBoost derives its
#' learning rate from that number; `scores` then shows the rate. For a workflow, use [tune_factorial()].
#'
#' @param grid A named list of two levels each, or a data frame such as `expand.grid()` gives.
#' @param resolution Run the smallest fraction of at least this resolution.
#' @param metrics A `yardstick::metric_set()`, or a named list of yardstick metrics and of functions of the
#'   actual and the predicted values.
#' @param metric The statistic to analyse: one of `metrics`, the name of a yardstick metric, or a
#'   column of the result's `scores`. By default it is the first of a metric set, or else `"rmse"` for
#'   the Gaussian family and `"deviance"` for the others.
#' @param maximize Whether higher is better. By default a yardstick metric says so itself, a function of
#'   yours is maximised if it scores good predictions above poor ones, and a residual is best near zero.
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
                         ignore = NULL, categorical = NULL, keep = NULL, group = NULL, time = NULL,
                         baseline = NULL, monotone = NULL, test_column = NULL, test_share = 0.2,
                         folds = 5, family = NULL, tweedie_power = 1.5, model = "catboost",
                         glm = "auto", params = NULL, resolution = NULL, metrics = NULL,
                         metric = NULL, maximize = NULL, rounds = 1, seed = 0, tolerance = NULL,
                         workers = NULL, run_timeout = 3600, progress = TRUE, out = NULL,
                         count = NULL, baseline_is_amount = FALSE, control = NULL, audit = NULL,
                         claims = NULL, key = NULL, cap = NULL, refit = FALSE, device = "auto",
                         ray = NULL, coordinates = NULL, nested = NULL, ordered = NULL, count_claims = FALSE) {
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
