#' Results
#'
#' What [rt_tune()], [auto()], [minimize()] and [factorial_cv()] return is R data alone, the model
#' included, so it survives `saveRDS()`. Its parts are `best`, `runs`, `effects`, `test` and
#' `notes`. A search adds `verdict`, `comparisons`, `noise`, `region`, `cheapest`, `surfaces`,
#' `sensitivity` (the most that the loss rises as each factor alone leaves its best value, and whether it
#' `matters`) and `changes` (each changed factor's share of the gain over the default). On a table it also has
#' `review`, a list of tables, and the rating tables in `tariff` and `cells`.
#' Where a tariff was tuned, `sizes` has its validation deviance at each size. A factorial
#' adds `scores`, `fold_effects` and `decision`.
#'
#' @param x,object A result.
#' @param new_data A data frame.
#' @param rate Predict for one unit of exposure, not for each row's own.
#' @param prepared For a result that [load_result()] opened and that was tuned behind a recipe:
#'   say that the rows are already baked.
#' @param type Where the outcome was a factor: `"prob"` gives a probability for each level, and `"class"`
#'   the likelier level. By default `.pred` is the probability of the level that the notes name.
#' @param summarize `FALSE` gives the values in each fold.
#' @param metric A statistic of a factorial. A search has only its own objective.
#' @param n How many settings to show.
#' @param ... Must be empty.
#' @return Tibbles: `tidy()` has a row an effect, high minus low; `glance()` one row;
#'   `collect_metrics()` a row for each run and metric; `show_best()` the best runs; `select_best()`
#'   the recommended setting; and `predict()` the expected target in `.pred`.
#' @seealso [verdicts], [decision()]
#' @examples
#' result <- factorial_cv(MASS::Boston, "medv", list(iterations = c(20, 40)), folds = 3)
#' summary(result)
#' glance(result)
#' collect_metrics(result)
#' select_best(result)
#' predict(result, head(MASS::Boston))
#' @name results
NULL

new_result <- function(parts, replay = NULL) {
  for (name in c("effects", "sensitivity", "changes", "comparisons", "audit")) {
    if (!is.null(parts[[name]])) parts[[name]] <- broom_names(parts[[name]])
  }
  parts$surfaces <- if (length(parts$surfaces)) lapply(parts$surfaces, new_surface)
  parts$review <- if (length(parts$review)) lapply(parts$review, broom_names)
  if (!is.null(replay$outcome)) {
    note <- sprintf("The model gives the probability that %s is '%s'.", replay$outcome$column, replay$outcome$event)
    parts$notes <- c(parts$notes, note)
    parts$text <- paste(parts$text, note, sep = "\n")
  }
  parts$notes <- as.character(parts$notes)
  parts$fitted_tariff <- parts$tariff
  parts$replay <- as.list(replay)
  kind <- if (is.null(parts$scores)) "rsmtune_search" else "rsmtune_factorial"
  structure(parts, class = c(kind, "rsmtune_result"))
}

#' @export
print.rsmtune_result <- function(x, ...) {
  cat(x$text, "\n", sep = "")
  invisible(x)
}

#' @rdname results
#' @export
summary.rsmtune_result <- function(object, ...) {
  rlang::check_dots_empty()
  parts <- c(
    "text", "sensitivity", "changes", "effects", "comparisons", "region", "decision", "leaderboard", "ensemble"
  )
  structure(Filter(Negate(is.null), unclass(object)[parts]), class = "rsmtune_summary")
}

#' @export
print.rsmtune_summary <- function(x, ...) {
  cat(x$text, "\n", sep = "")
  for (name in setdiff(names(x), "text")) {
    cat("\n", name, ":\n", sep = "")
    print(x[[name]])
  }
  invisible(x)
}

#' @rdname results
#' @export
predict.rsmtune_result <- function(object, new_data, rate = FALSE, prepared = FALSE, type = "numeric", ...) {
  rlang::check_dots_empty()
  type <- rlang::arg_match0(type, c("numeric", "prob", "class"))
  if (type != "numeric" && is.null(object$replay$outcome)) refuse("Only the model of a factor predicts classes.")
  as_predictions(on_rows(object, "predict", new_data, rate = rate, prepared = prepared), object$replay$outcome, type)
}

#' @rdname results
#' @export
tidy.rsmtune_result <- function(x, ...) {
  rlang::check_dots_empty()
  x$effects
}

#' @rdname results
#' @export
glance.rsmtune_result <- function(x, ...) {
  rlang::check_dots_empty()
  test <- stats::setNames(x$test, sprintf("test_%s", names(x$test)))
  own <- unclass(x)[intersect(c("verdict", "metric", "noise", "actual_over_expected"), names(x))]
  tibble::as_tibble(lapply(c(list(runs = nrow(x$runs)), own, test), function(v) c(v, NA)[[1]]))
}

#' @rdname results
#' @export
select_best.rsmtune_result <- function(x, ..., metric = NULL) {
  rlang::check_dots_empty()
  if (!is.null(metric)) {
    ranked <- show_best(x, metric = metric, n = 1)
    if (inherits(x, "rsmtune_factorial")) {
      return(ranked[names(x$best)])
    }
  }
  tibble::as_tibble(lapply(x$best, function(value) if (length(value) == 1) value else list(value)))
}

#' @rdname results
#' @export
show_best.rsmtune_result <- function(x, ..., metric = NULL, n = 5) {
  rlang::check_dots_empty()
  if (inherits(x, "rsmtune_factorial")) {
    ranked <- core_method(opened(x), "ranking", list(metric = metric))
    return(utils::head(stats::setNames(ranked, sub("^std_error$", "std_err", names(ranked))), n))
  }
  objective <- c(core("get", list(on = opened(x), name = "study"))$objective, "loss")
  if (!is.null(metric) && !(rlang::is_string(metric) && metric %in% objective)) {
    hint <- c(i = "To rank them by another metric, give it as the `objective` of a new study.")
    refuse(c(sprintf("The runs of this study were measured only by %s.", objective[[1]]), hint))
  }
  runs <- collect_metrics(x)
  utils::head(runs[order(runs$mean), ], n)
}

#' @rdname results
#' @export
collect_metrics.rsmtune_search <- function(x, ..., summarize = TRUE) {
  rlang::check_dots_empty()
  runs <- x$runs[intersect(c("run", "stage", names(x$best)), names(x$runs))]
  if (summarize) {
    return(tibble::add_column(runs, .metric = "loss", mean = x$runs$loss))
  }
  folds <- core("get", list(on = opened(x), name = "fold_losses"))
  tibble::add_column(runs[match(folds$run, runs$run), ], fold = folds$fold, .metric = "loss", .estimate = folds$loss)
}

#' @rdname results
#' @export
collect_metrics.rsmtune_factorial <- function(x, ..., summarize = TRUE) {
  rlang::check_dots_empty()
  keys <- c("round", "run", names(x$best))
  metrics <- setdiff(names(x$scores), c(keys, "fold", "seed", "learning_rate"))
  long <- do.call(rbind, lapply(metrics, function(name) {
    tibble::add_column(x$scores[c(keys, "fold")], .metric = name, .estimate = x$scores[[name]])
  }))
  if (!summarize) {
    return(long)
  }
  by_run <- function(f) stats::ave(long$.estimate, long$run, long$.metric, FUN = f)
  means <- tibble::add_column(
    long[c(keys, ".metric")],
    mean = by_run(mean), n = as.integer(by_run(length)), std_err = by_run(stats::sd) / sqrt(by_run(length))
  )
  means[long$fold == 1, ]
}

#' Store a result in a folder
#'
#' The folder is the one that Python and the command line write and read. Opening one runs no code,
#' so a recipe or a computed offset is not stored in it; `saveRDS()` keeps those.
#'
#' @param x A result, or what [rt_combine()] gives.
#' @param folder A folder that is new, or already this study's.
#' @param trusted For a scikit-learn model, the full names of any further types or functions that it
#'   may hold. An error lists those that are needed.
#' @return `folder`, invisibly; and a result.
#' @examples
#' result <- minimize(function(s) s$x^2, list(x = Real(-1, 2)), budget = 8)
#' load_result(save_result(result, tempfile()))
#' @export
save_result <- function(x, folder) {
  refuse_edited_tariff(x)
  core_method(opened(x), "save", list(folder = full_path(folder, "folder")))
  invisible(folder)
}

#' @rdname save_result
#' @export
load_result <- function(folder, trusted = NULL) {
  folder <- full_path(folder, "folder")
  parts <- core("load_result", list(folder = folder, trusted = as.list(trusted)))
  result <- if (is.null(parts[["runs"]])) new_combination(parts) else new_result(parts)
  # Each later use unpacks the model again.
  result$trusted <- trusted
  result
}
