#' Explain and monitor a model
#'
#' `rt_explain()` gives each row's price as a base times factors: one from each rating table, or for
#' another model one for each column. `contributions()` gives what each column adds to each row's annual
#' rate on the link scale, as Shapley values that add up exactly. `partial_dependence()` gives each
#' column's mean effect at each of its values, and `importance()` the rise in deviance when it is shuffled.
#'
#' `evaluate()` gives actual against expected, and drift, on later experience. A total is `flagged` if it
#' is further off than chance explains, allowing for the number of segments. Where claims were capped,
#' the capped cost and the excess stand apart, and only the first is flagged. `dislocation()` compares the
#' prices with a renewal book's premiums, both at equal totals and as they are charged.
#'
#' @param x A result that holds a model. `rt_explain()`, `evaluate()` and `dislocation()` also take
#'   rating tables from [read_tariff()], and what [rt_combine()] gives.
#' @param new_data A data frame; for `importance()` and `evaluate()`, with the target.
#' @param draws The number of orders of the columns that are sampled. Tariffs, GLMs and boosted trees have
#'   exact values, and need none.
#' @param claims The rows' single claims, if the study was given such a table.
#' @param peril Of a sum of perils, the one to judge. `claims` are then its own.
#' @param premium,premium_is_amount The column of the premiums that are charged; and whether they are
#'   amounts for each row's exposure, and not annual.
#' @param ... Not used.
#' @return A tibble. `evaluate()` returns a list of the tibbles `overall`, `segments` and `drift`.
#'   `dislocation()` returns `level`, the prices' total over the premiums', and the tibbles `changes` and
#'   `segments`, whose `basis` is `"equal totals"` or `"as charged"`.
#' @examples
#' result <- rt_tune(MASS::Boston, medv ~ rm + lstat, model = "glm", budget = 1, workers = 1)
#' rt_explain(result, head(MASS::Boston))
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
rt_explain <- function(x, new_data) on_rows_or_tables(x, "explain", new_data)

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
evaluate.rsmtune_result <- function(x, new_data, claims = NULL, peril = NULL, ...) {
  rlang::check_dots_empty()
  parts <- if (is.null(peril)) {
    on_rows_or_tables(x, "evaluate", new_data, claims = claims)
  } else {
    on_rows_or_tables(x, "evaluate", new_data, claims = claims, peril = peril)
  }
  tables <- lapply(parts[c("overall", "segments", "drift")], broom_names)
  structure(c(parts["text"], tables), class = "rsmtune_summary")
}

#' @rdname contributions
#' @export
evaluate.rsmtune_tariff <- evaluate.rsmtune_result

#' @rdname contributions
#' @export
evaluate.rsmtune_combination <- evaluate.rsmtune_result

#' @rdname contributions
#' @export
dislocation <- function(x, new_data, premium, premium_is_amount = FALSE) {
  parts <- on_rows_or_tables(x, "dislocation", new_data, premium = premium, premium_is_amount = premium_is_amount)
  structure(parts[c("text", "level", "changes", "segments")], class = "rsmtune_summary")
}

on_rows_or_tables <- function(x, method, new_data, ..., call = rlang::caller_env()) {
  if (is.data.frame(x)) {
    return(tariff_method(x, method, list(table = replayed(NULL, new_data, call), ...), call))
  }
  on <- if (inherits(x, "rsmtune_combination")) on_combination else on_rows
  on(x, method, new_data, ..., call = call)
}

on_rows <- function(x, method, new_data, ..., prepared = FALSE, call = rlang::caller_env()) {
  if (!inherits(x, "rsmtune_result")) refuse("`x` must be the result of a study.", call = call)
  refuse_edited_tariff(x, call)
  rows <- replayed(x$replay, new_data, call)
  arguments <- list(table = rows, ..., prepared = prepared || !is.null(x$replay$recipe))
  core_method(opened(x), method, arguments, call)
}

#' The report
#'
#' Writes a study's report as one HTML page, which works offline and prints.
#'
#' @param x A result, or what [rt_combine()] gives.
#' @param path An `.html` file.
#' @param overwrite Replace a file that is no earlier report. Without it, that is refused.
#' @return `path`, invisibly.
#' @examples
#' result <- rt_tune(MASS::Boston, medv ~ rm + lstat, model = "glm", budget = 1, workers = 1)
#' save_report(result, tempfile(fileext = ".html"))
#' @export
save_report <- function(x, path, overwrite = FALSE) {
  refuse_edited_tariff(x)
  core_method(opened(x), "save_report", list(path = full_path(path), overwrite = overwrite))
  invisible(path)
}
