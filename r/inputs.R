# Formulas, rsample objects and recipes, turned into the core's arguments.

# Returns the core's arguments, and what `predict()` must do to new rows.
table_arguments <- function(arguments, call = rlang::caller_env()) {
  if (rlang::is_formula(arguments$table) || inherits(arguments$table, "recipe")) {
    arguments[c("table", "target")] <- arguments[c("target", "table")]
  }
  arguments$table <- as_r_table(arguments$table)
  arguments <- use_resamples(arguments, call)
  if (!is.data.frame(arguments$table)) {
    refuse("`table` must be a data frame or an rsample split.", call = call)
  }
  arguments <- use_case_weights(arguments, call)
  replay <- new.env(parent = emptyenv())
  if (rlang::is_formula(arguments$target)) {
    arguments <- use_formula(arguments, replay, call)
  } else if (inherits(arguments$target, "recipe")) {
    arguments <- use_recipe(arguments, replay, call)
  }
  if (is.list(arguments$space)) arguments$space <- named(arguments$space)
  if (rlang::is_formula(arguments$glm)) arguments$glm <- deparse1(arguments$glm)
  if (!is.null(arguments$out)) arguments$out <- normalizePath(arguments$out, mustWork = FALSE)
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
  rows <- NULL
  if (inherits(arguments$table, "rsplit")) {
    split <- arguments$table
    test <- rsample::complement(split)
    arguments$table <- split$data[c(split$in_id, test), , drop = FALSE]
    rows <- seq_along(split$in_id)
    arguments$table[["(test)"]] <- seq_len(nrow(arguments$table)) > length(rows)
    arguments$test_column <- "(test)"
  }
  if (inherits(arguments$folds, "rset")) {
    source <- arguments$folds$splits[[1]]$data
    if (is.null(rows)) rows <- seq_len(NROW(arguments$table))
    own <- arguments$table[rows, intersect(names(source), names(arguments$table)), drop = FALSE]
    if (!isTRUE(all.equal(as.list(own), as.list(source), check.attributes = FALSE))) {
      hint <- c(i = "Give the `initial_split()` as `table`, and folds of its `training()` rows.")
      refuse(c("`folds` were not drawn from the learning rows of `table`.", hint), call = call)
    }
    arguments$folds <- lapply(arguments$folds$splits, function(fold) {
      list(fold$in_id, rsample::complement(fold))
    })
  }
  if (is.list(arguments$folds)) {
    arguments$folds <- lapply(unname(arguments$folds), function(fold) {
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
replayed <- function(replay, rows) {
  rows <- as_r_table(rows)
  if (is.null(replay$recipe)) {
    return(with_offset(rows, replay$offset))
  }
  kept <- rows[intersect(replay$roles, names(rows))]
  cbind(bake_features(replay$recipe, rows, replay$roles), kept)
}
