#' Export, edit and read rating tables
#'
#' A result's `tariff` is its model as a base rate and tables of relativities, with a row for each
#' band or level; its `cells` have a row for each relativity. They are the model itself for a tariff
#' and the automatic GLM, and are fitted to the scores of a network or of trees. Behind a recipe
#' they are in the table's own columns and units, and are fitted to the scores if the recipe mixes columns.
#'
#' `export_tariff()` writes the tables as a workbook, whose live formulas price one policy; as one CSV
#' file; or as a query for SQLite, DuckDB and PostgreSQL that selects `annual_rate` from a table named
#' `policies`. `read_tariff()` reads a workbook or a CSV file back, with any edits. It refuses a gap, an
#' overlap or a bad number by its sheet and cell. `predict_tariff()` prices with the tables.
#'
#' The tables of a [sum of perils][rt_combine] have a column `peril`, and a base rate for each.
#'
#' @section Editing:
#' Change a `relativity`, or where a band starts in `from_1`, in the file or in `x$tariff`.
#' `export_tariff()` and `predict_tariff()` follow such edits. `predict()` prices with the fitted model,
#' so it refuses a result whose tables were edited. [revise()] makes a new result of them.
#'
#' @section Without Python:
#' Given a data frame, `predict_tariff()` is plain R. The frame may be `x$tariff`, or an exported file as
#' `read.csv(path, colClasses = "character", na.strings = "")` reads it. Levels must then be spelt as in
#' the tables, but for their letter case.
#'
#' @param x A result, a combination, a fitted [TariffModel()], or rating tables as a data frame.
#' @param path A `.xlsx` or `.csv` file; for `export_tariff()` also `.sql`.
#' @param overwrite Replace a file that is no earlier tariff, or that has been edited. Without it, that is refused.
#' @param digits Round the relativities to this many decimals.
#' @param encoding Of a CSV file that is not Unicode or Windows-1252.
#' @inheritParams results
#' @return `path`, invisibly; a tibble of rating tables; and a tibble with `.pred`.
#' @seealso [rt_explain()], [evaluate()] and [dislocation()], which take such tables too.
#' @examples
#' result <- rt_tune(MASS::Boston, medv ~ rm + lstat, model = "glm", budget = 1, workers = 1)
#' path <- export_tariff(result, tempfile(fileext = ".xlsx"))
#' tariff <- read_tariff(path)
#' predict_tariff(tariff, head(MASS::Boston))
#' export_tariff(tariff, tempfile(fileext = ".sql"), digits = 2)
#' @export
export_tariff <- function(x, path, overwrite = FALSE, digits = NULL) {
  tariff_method(x, "export", list(path = full_path(path), overwrite = overwrite, digits = digits))
  invisible(path)
}

#' @rdname export_tariff
#' @export
read_tariff <- function(path, encoding = NULL) {
  tables <- core("read_tariff", list(path = full_path(path), encoding = encoding))
  structure(tables, class = c("rsmtune_tariff", class(tables)))
}

#' @rdname export_tariff
#' @export
predict_tariff <- function(x, new_data, rate = FALSE) {
  if (is.data.frame(x)) {
    return(tibble::tibble(.pred = plain_prices(x, replayed(NULL, new_data), rate)))
  }
  replay <- if (is.list(x)) x$replay
  if (is.list(x) && isTRUE(x$tariff_precedes_recipe)) replay$recipe <- NULL
  arguments <- list(table = replayed(replay, new_data), rate = rate)
  tibble::tibble(.pred = tariff_method(x, "predict", arguments))
}

#' Revise a tariff
#'
#' Holds the relativities, bands and groups that you changed in a study's tariff, fits its other cells
#' again, restores the total, and says what the edits cost on the study's test rows. The free cells are
#' fitted to the study's model and not to the claims, so that they keep their credibility. An edited base
#' rate is held, and the total is then not restored. The tables of a `monotone` column stay as edited.
#'
#' @param result A result of [rt_tune()], [auto()] or `revise()`.
#' @param edited The path of an exported and edited tariff, or rating tables as a data frame, such as
#'   `result$tariff` after your edits.
#' @param table,claims The study's own policies, and its single claims if it had a table of them.
#' @param out A new folder for the revised result.
#' @return A result whose model is exactly its tables. `edits` lists what was changed, and `comparisons`
#'   has the gain against the `"unedited"` tariff.
#' @examples
#' policies <- simulate_portfolio(10000)[1:10]
#' result <- rt_tune(policies, "ClaimNb", exposure = "Exposure", model = "tariff", budget = 1, folds = 1)
#' result$tariff$relativity[[2]] <- 1.5
#' revise(result, result$tariff, policies)
#' @export
revise <- function(result, edited, table, claims = NULL, out = NULL) {
  if (!inherits(result, "rsmtune_result")) refuse("`result` must be the result of a study.")
  if (!is.data.frame(edited)) edited <- full_path(edited, "edited")
  rows <- use_resamples(list(table = as_r_table(table)), rlang::current_env())$table
  if (!is.data.frame(rows)) refuse("`table` must be a data frame or an rsample split.")
  rows <- replayed(result$replay, rows)
  # A formula may have left some of the table's columns out of the study.
  rows <- rows[intersect(names(rows), result$replay$columns %||% names(rows))]
  arguments <- list(
    result = opened(result), edited = edited, table = rows, claims = claims,
    out = if (!is.null(out)) full_path(out, "out")
  )
  new_result(core("revise", arguments), result$replay)
}

tariff_method <- function(x, name, arguments, call = rlang::caller_env()) {
  if (!is.data.frame(x) && (!is.list(x) || is.null(x[["tariff"]]))) {
    refuse("Only `rt_tune()`, `auto()` and a fitted `TariffModel()` have a tariff.", call = call)
  }
  on <- if (is.data.frame(x)) x else if (has_edited_tariff(x)) x$tariff else opened(x)
  core("tariff", list(on = on, name = name, arguments = arguments), call)
}

has_edited_tariff <- function(x) {
  is.list(x) && !is.null(x[["fitted_tariff"]]) && !identical(x[["tariff"]], x[["fitted_tariff"]])
}

refuse_edited_tariff <- function(x, call = rlang::caller_env()) {
  if (has_edited_tariff(x)) {
    refuse(c(
      "`$tariff` has been edited, but this would use the model as it was fitted.",
      i = "`predict_tariff()` and `export_tariff()` follow the edits, and `revise()` fits around them.",
      i = "To undo them, assign `$fitted_tariff` to `$tariff`."
    ), call = call)
  }
}
