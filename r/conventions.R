# R's family objects, factor outcomes and yardstick's metrics, turned into the core's arguments.

family_links <- list(
  poisson = "log", gamma = "log", tweedie = "log", gaussian = "identity", binomial = c("logit", "cloglog")
)

use_family <- function(arguments, call) {
  family <- arguments$family
  if (is.function(family)) family <- tryCatch(family(), error = function(error) family)
  if (rlang::is_string(family)) arguments$family <- family_name(family)
  if (!inherits(family, "family")) {
    return(arguments)
  }
  name <- arguments$family <- family_name(family$family)
  if (!name %in% names(family_links)) {
    hint <- c(i = 'Name the family instead; "negative_binomial" estimates its own theta.')
    refuse(c(sprintf("The family object %s is not supported.", family$family), hint), call = call)
  }
  link <- sub("^mu\\^0$", "log", family$link)
  if (!link %in% family_links[[name]]) {
    hint <- c(i = sprintf('Ask for that link, or write `family = "%s"`.', name))
    text <- sprintf("The %s family has the %s link here, not %s.", name, family_links[[name]][[1]], link)
    refuse(c(text, hint), call = call)
  }
  has_offset <- rlang::is_formula(arguments$target) && "offset" %in% all.names(arguments$target)
  if (link == "cloglog" && is.null(arguments$exposure) && !has_offset) {
    refuse("The binomial family has the cloglog link only with an exposure, and else the logit.", call = call)
  }
  if (name == "tweedie") arguments$tweedie_power <- signif(log2(family$variance(2)), 10)
  arguments
}

# Quasi-likelihoods give the same fits, and errors allow for dispersion in any case.
family_name <- function(name) sub("^quasi(?=.)|[(].*", "", tolower(name), perl = TRUE)

# The outcome's levels and the one whose probability is modelled; NULL if it is no factor.
describe_outcome <- function(table, column, call) {
  values <- if (rlang::is_string(column)) table[[column]]
  if (!is.factor(values)) {
    return(NULL)
  }
  levels <- if (nlevels(values) == 2) levels(values) else levels(droplevels(values))
  if (length(levels) != 2) {
    hint <- c(i = "Make it numeric, or tune a classifier with `tune_rsm()`.")
    refuse(c(sprintf("The outcome '%s' has %d levels; it may have two.", column, length(levels)), hint), call = call)
  }
  list(column = column, levels = levels, event = core("event", list(levels = levels), call))
}

use_outcome <- function(arguments, replay, call) {
  replay$outcome <- describe_outcome(arguments$table, arguments$target, call)
  arguments$table <- with_events(arguments$table, replay$outcome, call)
  arguments
}

# The table with a factor outcome as true or false.
with_events <- function(table, outcome, call) {
  values <- if (!is.null(outcome)) table[[outcome$column]]
  if (!is.factor(values) && !is.character(values)) {
    return(table)
  }
  if (length(unknown <- setdiff(values[!is.na(values)], outcome$levels))) {
    refuse(sprintf("The outcome '%s' had no level '%s' in training.", outcome$column, unknown[[1]]), call = call)
  }
  table[[outcome$column]] <- as.character(values) == outcome$event
  table
}

# Predictions in tidymodels' columns. For a factor, `predicted` is the probability of the event.
as_predictions <- function(predicted, outcome, type) {
  if (type == "numeric") {
    return(tibble::tibble(.pred = predicted))
  }
  first <- if (outcome$levels[[1]] == outcome$event) predicted else 1 - predicted
  if (type == "class") {
    return(tibble::tibble(.pred_class = factor(outcome$levels[2 - (first >= 0.5)], outcome$levels)))
  }
  tibble::as_tibble(stats::setNames(list(first, 1 - first), paste0(".pred_", outcome$levels)))
}

use_metrics <- function(arguments, outcome, call) {
  objective <- yardstick_metrics(arguments$objective, c("deviance", "auc", "gini", "r2", "rmse", "mae"))
  if (length(objective)) arguments$objective <- metric_to_python(objective[[1]], names(objective)[[1]], outcome, call)
  metrics <- arguments[["metrics"]]
  if (length(set <- yardstick_metrics(metrics))) {
    metrics <- set
    if (is.null(arguments[["metric"]])) arguments[["metric"]] <- names(set)[[1]]
  }
  named_metric <- yardstick_metrics(arguments[["metric"]], c(names(metrics), "rmse", "mae"))
  if (length(named_metric)) {
    metrics <- c(metrics[setdiff(names(metrics), names(named_metric))], named_metric)
    arguments[["metric"]] <- names(named_metric)[[1]]
  }
  if (is.list(metrics) && rlang::is_named(metrics)) {
    arguments$metrics <- Map(function(metric, name) {
      if (inherits(metric, "metric")) metric_to_python(metric, name, outcome, call) else metric
    }, metrics, names(metrics))
  }
  arguments
}

# By name, the yardstick metrics that a set, one metric or a name stands for. `own` names are the core's.
yardstick_metrics <- function(given, own = NULL) {
  if (rlang::is_string(given) && given %in% setdiff(getNamespaceExports("yardstick"), own)) {
    given <- getExportedValue("yardstick", given)
  }
  if (inherits(given, "metric_set")) {
    return(attr(given, "metrics"))
  }
  if (!inherits(given, "metric")) {
    return(NULL)
  }
  # A metric tells its name only with a value.
  scored <- suppressWarnings(score_metric(given, c(0, 1, 1), c(0.2, 0.6, 0.9), 1, NULL))
  stats::setNames(list(given), scored$.metric[[1]])
}

metric_to_python <- function(metric, name, outcome, call) {
  if (!inherits(metric, c("numeric_metric", "class_metric", "prob_metric"))) {
    refuse(sprintf("The metric %s is neither for numbers nor for two classes.", name), call = call)
  }
  score <- function(actual, predicted, weight) score_metric(metric, actual, predicted, weight, outcome)$.estimate
  tagged("metric", name = name, direction = attr(metric, "direction"), call = callback(score))
}

# As in tidymodels, the first level of a factor is a class metric's event. Of 0 and 1, it is 1.
score_metric <- function(metric, actual, predicted, weight, outcome) {
  rows <- tibble::tibble(truth = actual, estimate = predicted, weight = weight)
  if (!inherits(metric, "numeric_metric")) {
    if (!all(actual %in% 0:1)) stop("a metric for classes needs an outcome of two classes")
    if (is.null(outcome)) outcome <- list(levels = c("1", "0"), event = "1")
    rows$truth <- as_predictions(actual, outcome, "class")[[1]]
    rows$estimate <- as_predictions(predicted, outcome, if (inherits(metric, "class_metric")) "class" else "prob")[[1]]
  }
  if (all(weight == weight[[1]])) {
    return(metric(rows, "truth", "estimate"))
  }
  metric(rows, "truth", "estimate", case_weights = "weight")
}
