# Formulas, rsample objects and recipes, turned into the core's arguments.

# Returns the core's arguments, and what `predict()` must do to new rows.
table_arguments <- function(arguments, call = rlang::caller_env()) {
  if (rlang::is_formula(arguments$table) || inherits(arguments$table, "recipe")) {
    arguments[c("table", "target")] <- arguments[c("target", "table")]
  }
  arguments$table <- as_r_table(arguments$table)
  arguments <- use_resamples(arguments, call)
  if (!is.data.frame(arguments$table)) {
    is_model <- inherits(arguments$table, c("workflow", "model_spec"))
    hint <- if (is_model) c(i = "Tune a workflow or a parsnip model with `tune_rsm()` or `tune_factorial()`.")
    refuse(c("`table` must be a data frame or an rsample split.", hint), call = call)
  }
  arguments <- use_family(use_case_weights(arguments, call), call)
  replay <- new.env(parent = emptyenv())
  if (rlang::is_formula(arguments$target)) {
    arguments <- use_formula(arguments, replay, call)
  } else if (inherits(arguments$target, "recipe")) {
    arguments <- use_recipe(arguments, replay, call)
  }
  arguments <- use_metrics(use_outcome(arguments, replay, call), replay$outcome, call)
  if (!is.null(arguments$space)) arguments$space <- as_space(arguments$space, call)
  if (is.data.frame(arguments$params)) {
    arguments$params <- as.list(arguments$params[names(arguments$params) != ".config"])
  }
  if (rlang::is_formula(arguments$glm)) arguments$glm <- deparse1(arguments$glm)
  if (!is.null(arguments$out)) arguments$out <- full_path(arguments$out, "out", call)
  replay$columns <- names(arguments$table)
  list(arguments = arguments, replay = replay)
}

as_r_table <- function(x) if (inherits(x, c("ArrowTabular", "polars_data_frame"))) as.data.frame(x) else x

case_weight_columns <- function(table) names(table)[vapply(table, inherits, NA, "hardhat_case_weights")]

# A column of hardhat's case weights is the `weight`, as it is in tidymodels.
use_case_weights <- function(arguments, call) {
  columns <- setdiff(case_weight_columns(arguments$table), c(role_columns(arguments), arguments$ignore))
  if (length(columns) + length(arguments$weight) > 1) {
    text <- "Column '%s' holds case weights, and so does another. Name one as `weight`, and `ignore` the other."
    refuse(sprintf(text, columns[[1]]), call = call)
  }
  if (length(columns)) arguments$weight <- columns
  arguments
}

use_resamples <- function(arguments, call) {
  sources <- list(seq_len(NROW(arguments$table)))
  if (inherits(arguments$table, c("rsplit", "initial_validation_split"))) {
    split <- arguments$table
    training <- if (inherits(split, "rsplit")) split$in_id else sort(split$train_id)
    learning <- c(training, sort(split$val_id))
    test <- if (inherits(split, "rsplit")) rsample::complement(split) else setdiff(seq_len(nrow(split$data)), learning)
    arguments$table <- split$data[c(learning, test), , drop = FALSE]
    arguments$table[["(test)"]] <- seq_len(nrow(arguments$table)) > length(learning)
    arguments$test_column <- "(test)"
    sources <- list(seq_along(learning), seq_along(training))
    if (!is.null(split$val_id) && is.null(arguments$folds)) arguments$folds <- rsample::validation_set(split)
  }
  if (inherits(arguments$folds, "rset") && is.data.frame(arguments$table)) {
    source <- arguments$folds$splits[[1]]$data
    is_source <- vapply(sources, function(rows) {
      own <- arguments$table[rows, intersect(names(source), names(arguments$table)), drop = FALSE]
      nrow(own) == nrow(source) && isTRUE(all.equal(as.list(own), as.list(source), check.attributes = FALSE))
    }, NA)
    if (!any(is_source)) {
      hint <- c(i = "Give the `initial_split()` as `table`, and folds of its `training()` rows.")
      refuse(c("`folds` were not drawn from the learning rows of `table`.", hint), call = call)
    }
    splits <- arguments$folds$splits[arguments$folds$id != "Apparent"]
    arguments$folds <- lapply(splits, function(fold) list(fold$in_id, rsample::complement(fold)))
  }
  use_fold_rows(arguments, call)
}

use_fold_rows <- function(arguments, call) {
  if (is.list(arguments$folds)) {
    arguments$folds <- lapply(unname(arguments$folds), function(fold) {
      if (!is.list(fold) || !all(vapply(fold, is.numeric, NA))) {
        refuse("`folds` must be a number, rsample's resamples, or a list of pairs of row numbers.", call = call)
      }
      lapply(unname(fold), function(side) column_to_python(as.integer(side) - 1L))
    })
  }
  arguments
}

role_columns <- function(arguments) {
  roles <- c("exposure", "weight", "offset", "count", "group", "time", "baseline", "test_column", "audit", "key")
  control <- if (is.null(names(arguments$control))) arguments$control else names(arguments$control)
  c(unlist(arguments[intersect(roles, names(arguments))], use.names = FALSE), unlist(control))
}

use_formula <- function(arguments, replay, call) {
  table <- arguments$table
  terms <- stats::terms(arguments$target, data = table)
  variables <- as.list(attr(terms, "variables"))[-1]
  if (!attr(terms, "response") || !is.name(variables[[1]])) {
    refuse("The formula's left side must be the name of a column.", call = call)
  }
  features <- lapply(attr(terms, "term.labels"), str2lang)
  if (!all(vapply(features, is.name, NA))) {
    hint <- c(i = "Transform columns with a recipe, or give the GLM's terms in `glm`.")
    refuse(c("The formula may list only columns and `offset()`.", hint), call = call)
  }
  offsets <- lapply(variables[attr(terms, "offset")], `[[`, 2)
  for (term in offsets) {
    is_log <- rlang::is_call(term, "log", n = 1) && is.name(term[[2]])
    role <- if (is_log && !identical(arguments$family, "gaussian")) "exposure" else "offset"
    if (!is.null(arguments[[role]])) refuse(sprintf("The %s is given twice.", role), call = call)
    arguments[[role]] <- if (role == "exposure") as.character(term[[2]]) else "(offset)"
    if (role == "offset") replay$offset <- term
  }
  features <- vapply(features, as.character, "")
  if (length(absent <- setdiff(features, names(table)))) {
    refuse(sprintf("The table has no column '%s'.", absent[[1]]), call = call)
  }
  # With `.` on the right, the columns behind an offset are no features.
  features <- setdiff(features, unlist(lapply(offsets, all.vars)))
  arguments$target <- as.character(variables[[1]])
  arguments$table <- with_offset(table, replay$offset)
  features <- c(features, unlist(arguments[c("coordinates", "nested")]), names(arguments$nested))
  unused <- setdiff(names(table), c(arguments$target, features, role_columns(arguments)))
  arguments$table <- arguments$table[setdiff(names(arguments$table), setdiff(unused, arguments$ignore))]
  arguments
}

with_offset <- function(table, term) {
  if (!is.null(term)) table[["(offset)"]] <- eval(term, table, baseenv())
  table
}

use_recipe <- function(arguments, replay, call) {
  recipe <- arguments$target
  table <- arguments$table
  target <- recipe$var_info$variable[recipe$var_info$role %in% "outcome"]
  if (length(target) != 1) refuse("The recipe must have one outcome.", call = call)
  roles <- c(role_columns(arguments), arguments$ignore)
  arguments$target <- target
  replay$roles <- c(roles, target)
  prepared <- list()
  features <- function(train, other) {
    key <- rlang::hash(train)
    if (is.null(prepared[[key]])) prepared[[key]] <<- prepare_recipe(recipe, table[train + 1, , drop = FALSE], target)
    # The core's last call is on the rows that the result's model was fitted to.
    replay$recipe <- prepared[[key]]
    lapply(list(train, other), function(rows) {
      bake_features(prepared[[key]], table[rows + 1, , drop = FALSE], roles)
    })
  }
  uses <- function(name) recipe_uses(replay$recipe, table, name, roles)
  arguments$fold_features <- tagged("recipe", features = to_python(features), uses = to_python(uses))
  # Only the recipe's output is fitted, so columns that it drops need not be usable.
  arguments$table <- table[vapply(table, is.atomic, NA)]
  arguments
}

prepare_recipe <- function(recipe, rows, target) {
  # A random step must give the same recipe whenever the study is resumed or opened again.
  fitted <- withr::with_seed(1, recipes::prep(recipe, rows, fresh = TRUE))
  if (!isTRUE(all.equal(recipes::bake(fitted, NULL)[[target]], rows[[target]], check.attributes = FALSE))) {
    stop("the recipe must leave the outcome and the rows as they are")
  }
  # A recipe keeps its training rows, which a result must not.
  fitted$template <- fitted$template[0, ]
  fitted
}

# Whether a recipe's features change when a column's values are put in another order.
recipe_uses <- function(recipe, table, name, roles) {
  rows <- table[utils::head(which(!duplicated(table[[name]])), 200), , drop = FALSE]
  turned <- rows
  turned[[name]] <- rev(rows[[name]])
  !identical(bake_features(recipe, rows, roles), bake_features(recipe, turned, roles))
}

bake_features <- function(recipe, rows, roles) {
  baked <- recipes::bake(recipe, rows, recipes::all_predictors())
  baked[setdiff(names(baked), roles)]
}

# New rows as the model was trained on them.
replayed <- function(replay, rows, call = rlang::caller_env()) {
  rows <- as_r_table(rows)
  if (!is.data.frame(rows)) refuse("`new_data` must be a data frame.", call = call)
  if (is.null(replay$recipe)) {
    rows <- with_offset(rows, replay$offset)
  } else {
    rows <- cbind(bake_features(replay$recipe, rows, replay$roles), rows[intersect(replay$roles, names(rows))])
  }
  with_events(rows, replay$outcome, call)
}
