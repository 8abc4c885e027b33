# A surface's formula, turned into the core's arguments.

use_surface_formula <- function(arguments, call) {
  runs <- arguments$runs
  formula <- arguments$response
  if (!is.data.frame(runs)) refuse("Give the runs, as a data frame, beside the formula.", call = call)
  if (length(given <- intersect(c("factors", "terms"), names(arguments)))) {
    refuse(sprintf("The formula lists the terms, so leave `%s` out.", given[[1]]), call = call)
  }
  model <- stats::terms(formula, data = runs[names(runs) != "std_order"])
  if (!attr(model, "response") || !attr(model, "intercept") || length(attr(model, "offset"))) {
    refuse("The formula needs a response and its intercept, and may have no offset.", call = call)
  }
  if (length(absent <- setdiff(all.vars(model), names(runs)))) {
    refuse(sprintf("The runs have no column '%s'.", absent[[1]]), call = call)
  }
  arguments$response <- if (is.name(formula[[2]])) as.character(formula[[2]]) else deparse1(formula[[2]])
  arguments$runs[[arguments$response]] <- eval(formula[[2]], runs, environment(formula))
  coded <- c(names(arguments$space), names(attr(runs, "rsmtune_design")$space))
  is_block <- function(name) name == "block" || !is.numeric(runs[[name]]) && !name %in% coded
  parts <- lapply(lapply(attr(model, "term.labels"), str2lang), read_surface_term, is_block, call)
  with_surface_terms(arguments, function(kind) unique(unlist(lapply(parts, `[[`, kind))), call)
}

# `found` gives the names of each kind that the formula's terms hold.
with_surface_terms <- function(arguments, found, call) {
  has_slopes <- length(found("slopes")) > 0
  arguments$factors <- as.list(if (has_slopes) found("slopes") else found("plain"))
  if (!length(arguments$factors)) refuse("The formula has no numeric factor with a slope.", call = call)
  arguments$block <- as.list(unique(c(found("blocks"), arguments$block)))
  arguments$covariates <- as.list(c(arguments$covariates, if (has_slopes) setdiff(found("plain"), found("slopes"))))
  has_order <- any(c("order", "interactions") %in% names(arguments))
  if (has_order && length(found("products"))) {
    refuse("The formula has second-order terms, so leave `order` and `interactions` out.", call = call)
  }
  if (!has_order) arguments$terms <- as.list(found("products"))
  if (has_order && is.null(arguments$order)) arguments$order <- 1
  arguments
}

read_surface_term <- function(term, is_block, call) {
  if (is.name(term)) {
    name <- as.character(term)
    return(if (is_block(name)) list(blocks = name) else list(plain = name))
  }
  if (rlang::is_call(term, "I", n = 1)) term <- as_product(term[[2]])
  columns <- as.list(term)[-1]
  kind <- if (rlang::is_call_simple(term) && all(vapply(columns, is.name, NA))) rlang::call_name(term) else ""
  names <- vapply(columns, function(column) as.character(column)[[1]], "")
  crossed <- if (length(names) > 1) utils::combn(names, 2, paste, collapse = ":")
  squares <- paste0(names, "^2")
  switch(kind,
    FO = list(slopes = names),
    SO = list(slopes = names, products = c(crossed, squares)),
    TWI = list(products = crossed),
    `:` = list(products = crossed),
    PQ = list(products = squares),
    factor = list(blocks = names),
    as.factor = list(blocks = names),
    refuse(c(
      sprintf("A surface cannot have the term %s.", deparse1(term)),
      i = "It may have columns, a:b, I(a^2), factor(), FO(), TWI(), PQ() and SO(). Transform a factor in `space`."
    ), call = call)
  )
}

# What is inside `I()`, as the term that means the same.
as_product <- function(inner) {
  if (rlang::is_call(inner, "^") && identical(inner[[3]], 2)) {
    return(call("PQ", inner[[2]]))
  }
  if (rlang::is_call(inner, "*")) {
    return(if (identical(inner[[2]], inner[[3]])) call("PQ", inner[[2]]) else call(":", inner[[2]], inner[[3]]))
  }
  call("I", inner)
}
