#' Fit a response surface
#'
#' @param runs A data frame with a row a run.
#' @param response,factors Column names. By default the factors are those of `space`, or all other
#'   columns.
#' @param order 1 for a plane; 2 adds two-factor interactions and squares.
#' @param interactions Add the interactions to a fit of order 1.
#' @param block A column of blocks, each of which gets a level of its own.
#' @param space A named list of [factors], if the runs are in natural units.
#' @return An `rsmtune_surface`, with methods for `print()`, `predict()`, `tidy()` and `glance()`.
#'   See [rt_canonical()] for its analysis.
#' @examples
#' runs <- central_composite(2)
#' runs$y <- with(runs, (x1 - 0.5)^2 + 2 * x2^2 + rnorm(12, sd = 0.05))
#' fit <- fit_surface(runs, "y")
#' tidy(fit)
#' predict(fit, data.frame(x1 = 0.5, x2 = 0))
#' @export
fit_surface <- function(runs, response = "y", factors = NULL, order = 2, interactions = FALSE,
                        block = NULL, space = NULL) {
  arguments <- given_arguments()
  arguments$factors <- listed(factors)
  new_surface(core("fit_surface", arguments), arguments)
}

new_surface <- function(fitted, arguments = fitted$arguments) {
  arguments$factors <- listed(arguments$factors)
  fitted$arguments <- arguments
  structure(fitted, class = "rsmtune_surface")
}

# A surface is R data alone; each analysis fits it again, which takes milliseconds.
analyse <- function(fit, name, arguments = list(), call = rlang::caller_env()) {
  if (!inherits(fit, "rsmtune_surface")) refuse("`fit` must come from `fit_surface()`.", call = call)
  core_method(tagged("surface", arguments = to_python(fit$arguments)), name, arguments, call)
}

#' Analyse a response surface
#'
#' `rt_canonical()` finds the stationary point and says what kind it is. `steepest_path()` gives
#' the lowest point at each distance from the centre: steepest descent on a plane, and ridge
#' analysis otherwise. `best_point()` gives the lowest point inside the region. `lack_of_fit()` and
#' `curvature()` are F tests against the scatter among replicates.
#'
#' @param fit From [fit_surface()].
#' @param distances Coded distances from the centre.
#' @param descent `FALSE` seeks the highest points.
#' @param reach The half-width of the region, in coded units.
#' @return `rt_canonical()` returns a list with `stationary_point`, `eigenvalues`, `eigenvectors`,
#'   `kind`, `predicted` and `inside`; the others return tibbles.
#' @examples
#' runs <- central_composite(2)
#' runs$y <- with(runs, (x1 - 0.5)^2 + 2 * x2^2 + rnorm(12, sd = 0.05))
#' fit <- fit_surface(runs)
#' rt_canonical(fit)
#' steepest_path(fit, c(0.5, 1))
#' best_point(fit)
#' lack_of_fit(fit)
#' curvature(fit_surface(runs, order = 1))
#' @export
rt_canonical <- function(fit) {
  shape <- analyse(fit, "canonical")
  shape$stationary_point <- unlist(shape$stationary_point)
  shape$eigenvectors <- as.matrix(shape$eigenvectors)
  dimnames(shape$eigenvectors) <- list(names(shape$stationary_point), NULL)
  shape
}

#' @rdname rt_canonical
#' @export
steepest_path <- function(fit, distances, descent = TRUE) {
  analyse(fit, "steepest_path", list(distances = listed(distances), descent = descent))
}

#' @rdname rt_canonical
#' @export
best_point <- function(fit, reach = 1) {
  tibble::as_tibble(analyse(fit, "best_point", list(reach = reach)))
}

#' @rdname rt_canonical
#' @export
lack_of_fit <- function(fit) {
  broom_names(tibble::as_tibble(analyse(fit, "lack_of_fit")))
}

#' @rdname rt_canonical
#' @export
curvature <- function(fit) {
  broom_names(tibble::as_tibble(analyse(fit, "curvature")))
}

#' @export
print.rsmtune_surface <- function(x, ...) {
  cat("Response surface on", x$quality$nobs, "runs\n")
  print(tidy(x), n = Inf)
  invisible(x)
}

#' @export
predict.rsmtune_surface <- function(object, new_data, ...) {
  tibble::tibble(.pred = analyse(object, "predict", list(runs = new_data)))
}

#' @export
tidy.rsmtune_surface <- function(x, ...) broom_names(x$coefficients)

#' @export
glance.rsmtune_surface <- function(x, ...) broom_names(tibble::as_tibble(x$quality))
