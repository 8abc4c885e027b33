# dials' parameters as the core's factors, and its settings as tune's grids.

# A space as the core takes it, from our own factors or from dials' parameters.
as_space <- function(space, call = rlang::caller_env()) {
  if (inherits(space, "parameters")) space <- stats::setNames(space$object, space$id)
  if (!is.list(space) || is.object(space) || length(space) && !rlang::is_named(space)) {
    refuse("`space` must be a named list of factors, or `dials::parameters()`.", call = call)
  }
  named(Map(function(each, name) {
    if (inherits(each, "param")) param_factor(each, name, NULL, call) else each
  }, space, names(space)))
}

# A parameter's least and greatest value that can be used, in natural units.
param_limits <- function(param, name, call) {
  if (!inherits(param, "param") || dials::has_unknowns(param)) {
    hint <- c(i = sprintf("Give one in `param_info`: `update(extract_parameter_set_dials(object), %s = ...)`.", name))
    refuse(c(sprintf("The parameter '%s' has no known range.", name), hint), call = call)
  }
  if (inherits(param, "qual_param")) {
    return(NULL)
  }
  if (!is.null(param$values)) {
    return(range(param$values))
  }
  ends <- unlist(param$range, use.names = FALSE)
  step <- if (param$type == "integer" && is.null(param$trans)) 1 else diff(ends) / 1000
  sort(natural_values(param, ends + c(step, -step) * !unname(param$inclusive)))
}

natural_values <- function(param, transformed) {
  values <- if (is.null(param$trans)) transformed else param$trans$inverse(transformed)
  if (param$type == "integer") round(values) else signif(values, 12)
}

# A parameter as a factor, which can also take the values that were `seen` in earlier results.
param_factor <- function(param, name, seen, call) {
  limits <- param_limits(param, name, call)
  if (is.null(limits)) {
    return(list(type = "choice", levels = as.list(param$values)))
  }
  is_log <- grepl("^log-", c(param$trans$name, "")[[1]])
  if (is.null(param$values) && (is.null(param$trans) || is_log)) {
    type <- if (param$type == "integer") "integer" else "real"
    return(list(type = type, low = limits[[1]], high = limits[[2]], log = is_log, bounds = range(limits, seen)))
  }
  levels <- param$values
  if (is.null(levels)) {
    # The core knows only plain and logarithmic scales, so any other becomes even steps on that scale.
    ends <- param$trans$transform(limits)
    levels <- natural_values(param, seq(ends[[1]], ends[[2]], length.out = 65))
  }
  middle <- sort(levels)[[(length(levels) + 1) %/% 2]]
  list(type = "choice", levels = as.list(sort(unique(c(levels, seen)))), ordered = TRUE, default = middle)
}

# The levels of a factorial in a parameter: the ends of its range, or its values.
param_levels <- function(param, name, call) {
  limits <- param_limits(param, name, call)
  unique(if (is.null(limits)) param$values else limits)
}

# The core's settings as a grid, with the parameters that are held.
as_grid <- function(settings, parameters, held) {
  columns <- Map(function(name, param) {
    values <- unlist(lapply(settings, function(setting) c(setting, held)[[name]]))
    if (inherits(param, "quant_param") && all(values == round(values))) as.vector(values, param$type) else values
  }, parameters$id, parameters$object)
  tibble::as_tibble(columns)
}
