#' Factors
#'
#' The things that a study varies. A search space is a named list of them.
#'
#' @param low,high The levels coded -1 and +1.
#' @param log Code the logarithm, as is natural for rates and penalties.
#' @param default The setting to beat: unless given, the centre, or the first of unordered levels.
#' @param bounds Hard bounds, by default `low` and `high`.
#' @param when A named list: the factor matters only while each named factor has one of the
#'   listed values.
#' @param levels Two or more distinct values.
#' @param ordered Treat the levels as equally spaced on a line, not as categories.
#' @param out_of_range For ordered levels, `"clip"` or `"wrap"`.
#' @return A factor's description, of class `rsmtune_factor`.
#' @examples
#' list(
#'   rate = Real(1e-3, 0.3, log = TRUE),
#'   layers = Integer(1, 3),
#'   third_width = Integer(5, 20, when = list(layers = 3)),
#'   optimizer = Choice(c("adam", "sgd"))
#' )
#' @name factors
NULL

#' @rdname factors
#' @export
Real <- function(low, high, log = FALSE, default = NULL, bounds = NULL, when = NULL) {
  new_factor("Real", given_arguments())
}

#' @rdname factors
#' @export
Integer <- function(low, high, log = FALSE, default = NULL, bounds = NULL, when = NULL) {
  new_factor("Integer", given_arguments())
}

#' @rdname factors
#' @export
Choice <- function(levels, ordered = FALSE, out_of_range = "clip", default = NULL, when = NULL) {
  levels <- listed(levels)
  if (is.data.frame(default)) refuse("`default` must be one of the levels.")
  new_factor("Choice", given_arguments())
}

new_factor <- function(kind, arguments, call = rlang::caller_env()) {
  described <- core("factor", list(kind = kind, arguments = named(arguments)), call, needs = "designs")
  structure(described, class = "rsmtune_factor")
}

#' @export
print.rsmtune_factor <- function(x, ...) {
  values <- vapply(x[-1], function(value) paste(unlist(value), collapse = ", "), "")
  cat(sprintf("<%s factor> %s\n", x$type, paste(names(values), "=", values, collapse = "; ")))
  invisible(x)
}
