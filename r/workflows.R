#' Tune a workflow by response surfaces
#'
#' Tunes any workflow or parsnip model, as [tune::tune_bayes()] does, by a designed experiment. Each
#' batch of settings is scored by [tune::tune_grid()], so every engine, case weights, and parallel back
#' ends of future and mirai work as they do there.
#'
#' A parameter is searched on the scale that dials gives it, and never beyond its range. Every batch is
#' fitted with the same random numbers, so no setting is scored twice. Where the classical strategy
#' repeats a setting, that counts in the budget but is not fitted again.
#'
#' @param object A workflow or a parsnip model, with `tune()` in the model, the recipe or both.
#' @param preprocessor For a model, a formula or a recipe.
#' @param resamples Any of rsample's sets of resamples.
#' @param param_info `dials::parameters()` with the ranges. Parameters that it lacks keep their usual ones.
#' @param metrics A `yardstick::metric_set()`. Its first metric is optimised, in its own direction.
#' @param budget The most settings to score, beside those of `initial`.
#' @param ... For a model, the arguments of the method for workflows. Otherwise it must be empty.
#' @param strategy,options `"sequential"` or `"classical"`, and a named list of that strategy's
#'   [own settings][strategies]. A larger `batch_size` fills more cores.
#' @param initial Earlier results on the same resamples, with the same metrics; or the size of a
#'   space-filling grid to score first.
#' @param tolerance A gain in the metric too small to matter; for the [verdict][verdicts], by default 0.5% of
#'   it. If it is given, the search stops once no larger gain is plausible.
#' @param eval_time For survival models, as in [tune::tune_grid()].
#' @param seed Decides the design and the fits. By default it is drawn, so that `set.seed()` decides them.
#' @param control From [control_rsm()].
#' @return A `tune_results`, for `show_best()`, `select_best()`, `collect_metrics()`,
#'   `collect_predictions()`, workflowsets and stacks. [experiment()] gives its effects, decision and plots.
#' @seealso [tune_factorial()], [engines]
#' @examples
#' tree <- parsnip::decision_tree("regression", cost_complexity = tune::tune(), min_n = tune::tune())
#' folds <- rsample::vfold_cv(MASS::Boston, v = 3)
#' result <- tune_rsm(tree, medv ~ ., folds, budget = 8)
#' show_best(result, metric = "rmse")
#' experiment(result)
#' @export
tune_rsm <- function(object, ...) UseMethod("tune_rsm")

#' @export
tune_rsm.default <- function(object, ...) refuse_object(object)

#' @rdname tune_rsm
#' @export
tune_rsm.model_spec <- function(object, preprocessor, resamples, ...) {
  tune_rsm(as_workflow(object, preprocessor), resamples, ...)
}

#' @rdname tune_rsm
#' @export
tune_rsm.workflow <- function(object, resamples, param_info = NULL, metrics = NULL, budget = 40, ...,
                              strategy = "sequential", options = NULL, initial = NULL, tolerance = NULL,
                              eval_time = NULL, seed = NULL, control = control_rsm()) {
  rlang::check_dots_empty()
  call <- rlang::current_env()
  scoring <- new_scoring(object, resamples, param_info, metrics, eval_time, seed, control, NULL, call)
  params <- stats::setNames(scoring$parameters$object, scoring$parameters$id)
  levels <- Map(param_levels, params, names(params), list(call))
  varied <- names(params)[lengths(levels) > 1]
  if (!length(varied)) refuse("Every parameter has only one value, so there is nothing to tune.")
  held <- levels[lengths(levels) == 1]
  search_from <- function(grid, values) {
    space <- lapply(stats::setNames(nm = varied), function(name) param_factor(params[[name]], name, grid[[name]], call))
    search <- list(
      space = space, earlier = grid_rows(grid), earlier_values = values,
      budget = budget, strategy = strategy, options = options, tolerance = tolerance
    )
    core("workflow_search", c(search, scoring_arguments(scoring)), call)
  }
  # This checks the arguments before `initial` is scored.
  search <- search_from(tibble::tibble(), tibble::tibble())
  earlier <- checked_initial(initial, scoring, call)
  if (!is.null(earlier)) {
    runs <- earlier_runs(earlier, scoring)
    is_inside <- rep(TRUE, nrow(runs$grid))
    for (name in names(params)[vapply(params, inherits, NA, "qual_param") | lengths(levels) == 1]) {
      is_inside <- is_inside & runs$grid[[name]] %in% levels[[name]]
    }
    search <- search_from(runs$grid[is_inside, ], runs$values[is_inside, ])
  }
  run_batches(search, scoring, held, earlier, call)
}

#' Tune a workflow by a factorial design
#'
#' Scores a two-level design with [tune::tune_grid()], estimates each effect in each resample, and says
#' which way to move each parameter. The intervals allow for the training rows that resamples share, and
#' for the number of effects. One validation split gives no intervals.
#'
#' @param grid A named list of two levels each, or a data frame such as `expand.grid()` or
#'   `dials::grid_regular(levels = 2)` gives. A parameter with one level is held. By default, and for a
#'   parameter that a list leaves out, the levels are the ends of its range.
#' @param resolution Run the smallest fraction of at least this resolution.
#' @param rounds The most designs to run. In each, a parameter that showed a direction keeps its better
#'   level and tries one beyond it, within its range.
#' @param initial Earlier results on the same resamples, with the same metrics. A setting that they have
#'   is not scored again.
#' @param tolerance An effect too small to matter: by default 1% of the metric.
#' @inheritParams tune_rsm
#' @inherit tune_rsm return
#' @seealso [tune_rsm()], [engines]
#' @examples
#' tree <- parsnip::decision_tree("regression", tree_depth = tune::tune(), min_n = tune::tune())
#' folds <- rsample::vfold_cv(MASS::Boston, v = 4)
#' result <- tune_factorial(tree, medv ~ ., folds, grid = list(tree_depth = c(1, 4), min_n = c(5, 30)))
#' tidy(result)
#' decision(result)
#' @export
tune_factorial <- function(object, ...) UseMethod("tune_factorial")

#' @export
tune_factorial.default <- function(object, ...) refuse_object(object)

#' @rdname tune_factorial
#' @export
tune_factorial.model_spec <- function(object, preprocessor, resamples, ...) {
  tune_factorial(as_workflow(object, preprocessor), resamples, ...)
}

#' @rdname tune_factorial
#' @export
tune_factorial.workflow <- function(object, resamples, grid = NULL, ..., param_info = NULL, metrics = NULL,
                                    resolution = NULL, rounds = 1, initial = NULL, tolerance = NULL,
                                    eval_time = NULL, seed = NULL, control = control_rsm()) {
  rlang::check_dots_empty()
  call <- rlang::current_env()
  if (inherits(grid, "parameters") || !is.null(grid) && !(is.list(grid) && rlang::is_named(grid))) {
    refuse("`grid` must give two levels by name, or be a data frame of settings. Ranges go in `param_info`.")
  }
  scoring <- new_scoring(object, resamples, param_info, metrics, eval_time, seed, control, names(grid), call)
  params <- stats::setNames(scoring$parameters$object, scoring$parameters$id)
  lacking <- setdiff(names(params), names(grid))
  if (is.data.frame(grid)) {
    if (length(lacking)) refuse(sprintf("`grid` has no column '%s'.", lacking[[1]]))
    grid <- plain_columns(grid)
  } else {
    grid <- lapply(c(grid, Map(param_levels, params[lacking], lacking, list(call))), listed)
  }
  has_range <- vapply(params, function(param) inherits(param, "quant_param") && !dials::has_unknowns(param), NA)
  ranges <- Map(
    function(param, name) as.list(param_limits(param, name, call)), params[has_range], names(which(has_range))
  )
  design <- list(grid = grid, ranges = named(ranges), rounds = rounds, resolution = resolution, tolerance = tolerance)
  factorial <- core("workflow_factorial", c(design, scoring_arguments(scoring)))
  earlier <- checked_initial(initial, scoring, call)
  if (!is.null(earlier)) {
    runs <- earlier_runs(earlier, scoring)
    core_method(factorial, "know", list(settings = grid_rows(runs$grid), values = runs$values))
  }
  run_batches(factorial, scoring, list(), earlier, call)
}

#' The evidence of a tuned workflow
#'
#' `experiment()` gives what [tune_rsm()] or [tune_factorial()] found, as one of the package's
#' [results]. `tidy()`, `summary()`, `decision()` and `autoplot()` are short ways to its parts.
#'
#' After `tune_rsm()`, effects are on a loss: the first metric, with its sign turned if higher is better.
#' After `tune_factorial()`, they are on that metric itself.
#'
#' @param x,object The results of `tune_rsm()` or `tune_factorial()`. `decision()` also takes those of
#'   [factorial_cv()], [rt_tune()] and [minimize()].
#' @param type One of tune's own plots: `"marginals"`, `"parameters"` or `"performance"`. Or one of the
#'   experiment's, which `names(experiment(x)$charts)` lists; among them are `"effects"`, `"half_normal"`,
#'   `"contour"` and, for a factorial, `"folds"`.
#' @param ... For tune's plots, their arguments. Otherwise it must be empty.
#' @return `tidy()` has a row an effect, high minus low. `decision()` has a row a parameter. For a
#'   factorial, `move` is `"increase"`, `"decrease"`, `"stop"` or `"too noisy"`, in each round. For a search,
#'   it has the `best` value, and the `low` and `high` values or the `levels` that are as good. See [verdicts].
#' @examples
#' tree <- parsnip::decision_tree("regression", tree_depth = tune::tune())
#' result <- tune_factorial(tree, medv ~ ., rsample::vfold_cv(MASS::Boston, v = 3), list(tree_depth = c(1, 4)))
#' experiment(result)
#' autoplot(result, type = "effects")
#' @export
experiment <- function(x) {
  found <- attr(x, "experiment")
  if (is.null(found)) refuse("`x` must be the whole results of `tune_rsm()` or `tune_factorial()`.")
  found
}

#' @rdname experiment
#' @export
decision <- function(x) {
  if (!inherits(x, "rsmtune_result")) x <- experiment(x)
  x$decision %||% x$region
}

#' @rdname experiment
#' @export
tidy.rsmtune_tuned <- function(x, ...) tidy(experiment(x), ...)

#' @rdname experiment
#' @export
summary.rsmtune_tuned <- function(object, ...) summary(experiment(object), ...)

#' @rdname experiment
#' @export
autoplot.rsmtune_tuned <- function(object, type = "marginals", ...) {
  if (type %in% c("marginals", "parameters", "performance")) NextMethod() else autoplot(experiment(object), type, ...)
}
