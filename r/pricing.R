#' Explain and monitor a model
#'
#' `contributions()` gives what each column adds to each row's annual rate on the link scale, as
#' sampled Shapley values that add up exactly. `partial_dependence()` gives each column's mean
#' effect at each of its values, and `importance()` the rise in deviance when it is shuffled.
#' `evaluate()` gives actual against expected, and drift, on later experience.
#'
#' @param x A result that holds a model.
#' @param new_data A data frame; for `importance()` and `evaluate()`, with the target.
#' @param draws The number of orders of the columns that are sampled. Tariffs, GLMs and boosted trees have
#'   exact values, and need none.
#' @param claims The rows' single claims, if the study was given such a table.
#' @param ... Not used.
#' @return A tibble. `evaluate()` returns a list of the tibbles `overall`, `segments` and `drift`.
#' @examples
#' result <- rt_tune(MASS::Boston, medv ~ rm + lstat, model = "glm", budget = 1, workers = 1)
#' contributions(result, head(MASS::Boston))
#' partial_dependence(result, head(MASS::Boston))
#' importance(result, head(MASS::Boston, 30))
#' evaluate(result, head(MASS::Boston, 30))
#' @export
contributions <- function(x, new_data, draws = 16) {
  on_rows(x, "contributions", new_data, draws = draws)
}

#' @rdname contributions
#' @export
partial_dependence <- function(x, new_data) on_rows(x, "partial_dependence", new_data)

#' @rdname contributions
#' @export
importance <- function(x, new_data, claims = NULL) {
  broom_names(on_rows(x, "importance", new_data, claims = claims))
}

#' @rdname contributions
#' @export
evaluate.rsmtune_result <- function(x, new_data, claims = NULL, ...) {
  rlang::check_dots_empty()
  parts <- on_rows(x, "evaluate", new_data, claims = claims)
  tables <- lapply(parts[c("overall", "segments", "drift")], broom_names)
  structure(c(parts["text"], tables), class = "rsmtune_summary")
}

on_rows <- function(x, method, new_data, ..., prepared = FALSE, call = rlang::caller_env()) {
  if (!inherits(x, "rsmtune_result")) refuse("`x` must be the result of a study.", call = call)
  rows <- replayed(x$replay, new_data, call)
  arguments <- list(table = rows, ..., prepared = prepared || !is.null(x$replay$recipe))
  core_method(opened(x), method, arguments, call)
}

#' Rating tables and the report
#'
#' A result's `tariff` is its model as a base rate and tables of relativities, with a row for each
#' band or level; its `cells` have a row for each relativity. They are the model itself for a tariff
#' and the automatic GLM, and are fitted to the scores of a network or of trees. Behind a recipe
#' they are in the table's own columns and units, and are fitted to the scores if the recipe mixes columns.
#' `export_tariff()`
#' writes the tables, and `predict_tariff()` prices with them. `save_report()` writes the study's
#' HTML report.
#'
#' @param x A result or, for the tables, a fitted [TariffModel()].
#' @param path A `.csv` or `.xlsx` file; for the report, an `.html` file.
#' @param overwrite Replace a file that is no earlier tariff or report. Without it, that is refused.
#' @inheritParams results
#' @return `path`, invisibly; and a tibble with `.pred`.
#' @examples
#' result <- rt_tune(MASS::Boston, medv ~ rm + lstat, model = "glm", budget = 1, workers = 1)
#' result$tariff
#' predict_tariff(result, head(MASS::Boston))
#' export_tariff(result, tempfile(fileext = ".xlsx"))
#' save_report(result, tempfile(fileext = ".html"))
#' @export
export_tariff <- function(x, path, overwrite = FALSE) {
  tariff_method(x, "export", list(path = full_path(path), overwrite = overwrite))
  invisible(path)
}

#' @rdname export_tariff
#' @export
predict_tariff <- function(x, new_data, rate = FALSE) {
  replay <- if (is.list(x)) x$replay
  if (is.list(x) && isTRUE(x$tariff_precedes_recipe)) replay$recipe <- NULL
  arguments <- list(table = replayed(replay, new_data), rate = rate)
  tibble::tibble(.pred = tariff_method(x, "predict", arguments))
}

#' @rdname export_tariff
#' @export
save_report <- function(x, path, overwrite = FALSE) {
  core_method(opened(x), "save_report", list(path = full_path(path), overwrite = overwrite))
  invisible(path)
}

tariff_method <- function(x, name, arguments, call = rlang::caller_env()) {
  if (!is.list(x) || is.null(x$tariff)) {
    refuse("Only `rt_tune()`, `auto()` and a fitted `TariffModel()` have a tariff.", call = call)
  }
  core("tariff", list(on = opened(x), name = name, arguments = arguments), call)
}
