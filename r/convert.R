# R values to and from the plain lists of `bridge/values.py`.

tagged <- function(tag, ...) structure(list(.rsmtune = tag, ...), class = "rsmtune_tagged")

# A list that Python sees as a dict, even when it is empty.
named <- function(x) if (length(x)) as.list(x) else stats::setNames(list(), character())

# A vector that Python sees as a list, even when it has one element.
listed <- function(x) if (!is.null(x)) unname(as.list(x))

to_python <- function(x, call = NULL) {
  if (inherits(x, "rsmtune_tagged")) {
    unclass(x)
  } else if (is.null(x) || is.raw(x) || inherits(x, "python.builtin.object")) {
    x
  } else if (is.data.frame(x)) {
    table_to_python(x)
  } else if (is.function(x)) {
    list(.rsmtune = "function", call = callback(x))
  } else {
    vector_to_python(x, call)
  }
}

table_to_python <- function(x) {
  columns <- unname(Map(function(...) unclass(column_to_python(...)), x, names(x)))
  design <- to_python(attr(x, "rsmtune_design"))
  list(.rsmtune = "table", names = as.list(enc2utf8(names(x))), columns = columns, design = design)
}

vector_to_python <- function(x, call) {
  if (inherits(x, c("model_spec", "workflow"))) {
    hint <- c(i = "Tune it with `tune_rsm()` or `tune_factorial()`.")
    refuse(c("This function takes no parsnip model or workflow.", hint), call = call)
  }
  if (!rlang::is_vector(x) || is.complex(x) || is.list(x) && is.object(x) && !inherits(x, "rsmtune_factor")) {
    refuse(sprintf("An object of class '%s' cannot be used here.", class(x)[[1]]), call = call)
  }
  if (!is.list(x) && length(x) == 1 && is.null(names(x))) {
    return(scalar_to_python(x))
  }
  if (anyDuplicated(names(x)) || any(is.na(names(x)) | names(x) == "")) {
    refuse(sprintf("Name all values, each once, or none, unlike these: %s.", toString(shQuote(names(x)))), call = call)
  }
  lapply(if (is.list(x)) unclass(x) else as.list(x), to_python, call)
}

# R writes 3 where Python needs an integer, so whole numbers cross as integers.
scalar_to_python <- function(x) {
  if (is.na(x)) {
    NaN
  } else if (is.numeric(x) && abs(x) < 2^31 && x == round(x)) {
    as.integer(x)
  } else if (is.numeric(x) || is.logical(x)) {
    as.vector(x)
  } else {
    enc2utf8(as.character(x))
  }
}

column_to_python <- function(x, name = "value") {
  if (!rlang::is_vector(x) || is.list(x) && !inherits(x, "POSIXlt") || NCOL(x) > 1) {
    refuse(sprintf("Column '%s' holds a list, a matrix or no data; make it a plain vector.", name), call = NULL)
  }
  x <- without_classes(x)
  classes <- c(factor = "factor", date = "Date", time = "POSIXt", duration = "difftime", double = "integer64")
  kind <- c(names(classes)[inherits(x, classes, which = TRUE) > 0], typeof(x))[[1]]
  zone <- attr(x, "tzone")[1]
  labels <- if (kind == "character") factor(x, unique(x)) else x
  tagged(
    "column",
    kind = kind,
    values = array(as.double(labels)),
    levels = as.list(enc2utf8(replace(as.character(levels(labels)), is.na(levels(labels)), "(missing)"))),
    ordered = is.ordered(x),
    zone = if (is.null(zone) || !nzchar(zone)) "UTC" else zone
  )
}

# Labelled codes become factors, durations days, and case weights plain numbers.
without_classes <- function(x) {
  if (inherits(x, "difftime")) units(x) <- "days"
  # Without its package, R takes the bits of a 64-bit integer for those of a double.
  if (inherits(x, "integer64")) rlang::check_installed("bit64", "to read a column of 64-bit integers.")
  if (!inherits(x, c("hardhat_case_weights", "haven_labelled", "labelled")) || is.factor(x)) {
    return(x)
  }
  values <- as.vector(unclass(x))
  limits <- attr(x, "na_range")
  values[values %in% attr(x, "na_values")] <- NA
  if (!is.null(limits)) values[which(values >= limits[[1]] & values <= limits[[2]])] <- NA
  # A quantity may have a label or two as well, such as 99 for "unknown".
  distinct <- unique(values[!is.na(values)])
  if (isTRUE(mean(distinct %in% attr(x, "labels")) > 0.5)) factor(values) else values
}

# An R function for Python to call on the main thread. Errors and interrupts return as values.
callback <- function(f) {
  function(arguments) {
    tryCatch(
      list(value = to_python(unname_vector(do.call(f, lapply(arguments, from_python))))),
      error = function(error) list(error = conditionMessage(error)),
      interrupt = function(condition) list(interrupt = TRUE)
    )
  }
}

unname_vector <- function(x) if (is.atomic(x)) as.vector(x) else x

from_python <- function(x) {
  if (!is.list(x) || inherits(x, "python.builtin.object")) {
    return(x)
  }
  switch(c(x[[".rsmtune"]], "list")[[1]],
    table = table_from_python(x),
    column = column_from_python(x),
    lapply(x, from_python)
  )
}

table_from_python <- function(x) {
  columns <- stats::setNames(lapply(x$columns, column_from_python), unlist(x$names))
  table <- tibble::as_tibble(columns, .name_repair = "minimal")
  attr(table, "rsmtune_design") <- x$design
  table
}

column_from_python <- function(x) {
  values <- as.vector(x$values)
  values[is.na(values)] <- NA
  levels <- as.character(unlist(x$levels))
  switch(x$kind,
    double = values,
    integer = as.integer(values),
    logical = as.logical(values),
    character = levels[values],
    factor = factor(levels[values], levels, ordered = x$ordered),
    date = .Date(values),
    time = .POSIXct(values, x$zone),
    duration = .difftime(values, "days")
  )
}

# Statistics take broom's names in R: `conf_low` becomes `conf.low`.
broom_names <- function(x) {
  pattern <- "^(conf|capped_conf|std|p|f|r|df|unadjusted)_(low|high|error|value|squared|residual)$"
  stats::setNames(x, sub("^adj_r_squared$", "adj.r.squared", sub(pattern, "\\1.\\2", names(x))))
}
