#' Combine frequency and severity, or perils
#'
#' Multiplies a model of claim counts by one of the cost of a claim, or adds up perils, as one price with
#' one tariff. Tables of the same columns become one table, on the bands of both. The name has a prefix,
#' since dplyr has a `combine()`.
#'
#' Two studies are refused if one has learned from test rows of the other. They share their test rows if
#' both have the same `test_column`; or the same `claims`, `key` and `seed`, with `count_claims` for the
#' frequency.
#'
#' @param frequency,severity A model of claim counts, and a gamma model of the cost of one claim. Each is a
#'   result of [rt_tune()], [auto()] or [revise()]; rating tables as a data frame; or the path of a
#'   study's folder or of a tariff's file. Of a result whose `tariff` you edited, those tables are used.
#' @param perils In their place, a named list of such parts, whose prices are added. A part may be an
#'   earlier product.
#' @param table,claims The frequency study's own policies, and any single claims of the studies. With
#'   them, the product is tested on the rows that both studies held out.
#' @param trend,expenses Stated factors on the base rate: 1.05 adds 5%. [evaluate()] takes the trend as
#'   part of the expected cost, and leaves the expenses out.
#' @param allow_overlap Join two studies, untested, although one learned from test rows of the other.
#' @param out A new folder for the combination and its report.
#' @param object A combination.
#' @param by_peril Give each peril's price too, as `.pred_` and its name.
#' @inheritParams results
#' @return An `rsmtune_combination`, with the rating tables in `tariff` and `cells`. For each product that
#'   was tested, `comparisons` has its gains and the list `review` its tables. It works with `predict()`,
#'   [rt_explain()], [evaluate()], [dislocation()], [export_tariff()], [predict_tariff()], [save_report()]
#'   and [save_result()].
#' @examples
#' policies <- simulate_portfolio(8000)[2:10]
#' policies$id <- seq_len(8000)
#' claims <- data.frame(id = sample(8000, 900, replace = TRUE), Amount = rgamma(900, 2, 0.002))
#' study <- function(...) {
#'   rt_tune(
#'     policies, "Amount", exposure = "Exposure", claims = claims, key = "id", model = "tariff",
#'     space = list(), folds = 1, workers = 1, progress = FALSE, ...
#'   )
#' }
#' cost <- rt_combine(study(count_claims = TRUE), study(family = "gamma"), table = policies, claims = claims)
#' price <- rt_combine(perils = list(Liability = cost), trend = 1.04, expenses = 1.25)
#' price
#' predict(price, head(policies), by_peril = TRUE)
#' @export
rt_combine <- function(frequency = NULL, severity = NULL, perils = NULL, table = NULL, claims = NULL,
                       trend = 1, expenses = 1, allow_overlap = FALSE, out = NULL) {
  call <- rlang::current_env()
  if (!is.null(perils) && (is.object(perils) || !rlang::is_named(perils) || anyDuplicated(names(perils)))) {
    refuse("`perils` must be a list in which each peril has a name of its own.")
  }
  if (!is.null(table)) {
    table <- use_resamples(list(table = as_r_table(table)), call)$table
    if (inherits(frequency, "rsmtune_result") && !all(names(table) %in% (frequency$replay$columns %||% names(table)))) {
      hint <- c(i = "Give both studies the whole table, and leave columns out with `ignore`.")
      refuse(c("The frequency study was not given all columns of `table`, as happens with a formula.", hint))
    }
  }
  arguments <- list(
    frequency = as_part(frequency, call), severity = as_part(severity, call),
    perils = if (!is.null(perils)) lapply(perils, as_part, call), table = table, claims = claims,
    trend = trend, expenses = expenses, allow_overlap = allow_overlap, out = if (!is.null(out)) full_path(out, "out")
  )
  new_combination(core("combine", arguments))
}

as_part <- function(x, call) {
  if (is.null(x) || is.data.frame(x)) {
    return(x)
  }
  if (is.character(x)) {
    return(full_path(x, "A part", call))
  }
  if (is.list(x) && !is.null(x$replay$offset)) {
    hint <- c(i = "Put the offset into a column, and name that in `offset`.")
    refuse(c("A formula computed this study's offset, which a combination cannot repeat.", hint), call = call)
  }
  if (has_edited_tariff(x) || inherits(x, "rsmtune_model")) x$tariff else opened(x, call)
}

new_combination <- function(parts) {
  parts$comparisons <- broom_names(parts$comparisons)
  parts$review <- lapply(parts$review, lapply, broom_names)
  parts$fitted_tariff <- parts$tariff
  structure(parts, class = "rsmtune_combination")
}

#' @export
print.rsmtune_combination <- function(x, ...) {
  cat(x$text, "\n", sep = "")
  invisible(x)
}

#' @rdname rt_combine
#' @export
predict.rsmtune_combination <- function(object, new_data, rate = FALSE, by_peril = FALSE, ...) {
  rlang::check_dots_empty()
  prices <- on_combination(object, "by_peril", new_data, rate = rate)
  total <- tibble::tibble(.pred = rowSums(prices))
  if (!by_peril || is.null(object$tariff[["peril"]])) {
    return(total)
  }
  tibble::add_column(total, stats::setNames(prices, paste0(".pred_", names(prices))))
}

on_combination <- function(x, method, new_data, ..., call = rlang::caller_env()) {
  refuse_edited_tariff(x, call)
  core_method(opened(x, call), method, list(table = replayed(NULL, new_data, call), ...), call)
}
