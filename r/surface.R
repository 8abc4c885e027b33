#' Fit a response surface
#'
#' Fits a first- or second-order surface by least squares, in coded units.
#'
#' A formula may use rsm's `FO()` for slopes, `TWI()` for two-factor interactions, `PQ()` for squares and
#' `SO()` for all three, or R's own `x1 * x2 + I(x1^2)`. A factor or text column, `factor(x)` and the column
#' `block` are blocks. A number that stands beside `FO()` or `SO()` is a covariate. A formula of only slopes
#' is a plane, as in `lm()`, unless you give `order`.
#'
#' @param runs A data frame with a row a run; or a formula, with the runs second or in `data`.
#' @param response,factors Column names, or as `response` a formula. By default the factors are those of
#'   `space` or of the design, or else all other columns.
#' @param order 1 for a plane; 2 adds two-factor interactions and squares.
#' @param interactions Add the interactions to a fit of order 1.
#' @param block Columns of blocks, each of which gets a level of its own. Without a formula, one of the
#'   [designs] has its own blocks by default, and `character()` ignores them.
#' @param space The coding, if the runs are in natural units and do not carry it: a named list of [factors],
#'   or of the two levels that are coded -1 and +1.
#' @param terms In place of `order`, the only interactions and squares to fit: `c("x1:x2", "x1^2")`.
#' @param covariates Numeric columns that get a slope, but are no part of the surface.
#' @param data The runs, after a formula.
#' @return An `rsmtune_surface`. See [surface_methods] for `summary()`, `anova()` and `predict()`,
#'   [rt_canonical()] for its shape and paths, and [surface_plots].
#' @examples
#' runs <- central_composite(list(Time = c(80, 90), Temp = c(170, 180)), center = c(3, 3))
#' runs$Yield <- with(runs, 84 - (Time - 87)^2 / 20 - (Temp - 177)^2 / 30 - block + rnorm(14, sd = 0.1))
#' fit <- fit_surface(Yield ~ block + SO(Time, Temp), runs)
#' summary(fit)
#' predict(fit, data.frame(Time = 87, Temp = 177, block = 2), interval = "prediction")
#' @export
fit_surface <- function(runs, response = "y", factors = NULL, order = 2, interactions = FALSE, block = NULL,
                        space = NULL, terms = NULL, covariates = NULL, data = NULL) {
  arguments <- given_arguments()
  if (rlang::is_formula(arguments$runs)) {
    arguments[c("runs", "response")] <- list(data %||% arguments$response, runs)
  } else if (!is.null(data)) {
    arguments$runs <- data
  }
  arguments$data <- NULL
  if (!is.null(space)) arguments$space <- as_space(space)
  if (rlang::is_formula(arguments$response)) arguments <- use_surface_formula(arguments, rlang::current_env())
  new_surface(core("fit_surface", arguments, needs = "designs"), arguments)
}

new_surface <- function(fitted, arguments = fitted$arguments) {
  fitted$arguments <- arguments
  structure(fitted, class = "rsmtune_surface")
}

# A surface is R data alone; each analysis fits it again, which takes milliseconds.
refitted <- function(fit, call) {
  if (!inherits(fit, "rsmtune_surface")) refuse("A fit from `fit_surface()` is needed.", call = call)
  tagged("surface", arguments = to_python(fit$arguments))
}

analyse <- function(fit, name, arguments = list(), call = rlang::caller_env()) {
  core_method(refitted(fit, call), name, arguments[names(arguments) != "fit"], call, needs = "designs")
}

#' Analyse a response surface
#'
#' `rt_canonical()` finds the stationary point and says what kind it is. `steepest_path()` gives
#' the lowest point at each distance from the centre: steepest descent on a plane, and ridge
#' analysis otherwise. `canonical_path()` follows an axis of the surface through its stationary point.
#' `best_point()` gives the lowest point inside the region. `lack_of_fit()` and
#' `curvature()` are F tests against the scatter among replicates.
#'
#' Points are predicted in the first block, at the covariates' means. Where the fit has a coding, they come
#' in both units, and are first moved to where they can be run: whole numbers are rounded, and a factor
#' that has `bounds` is held within them. A path may leave the range of the runs.
#'
#' @param fit From [fit_surface()].
#' @param threshold An eigenvalue whose size is below this counts as zero. The stationary point is then the
#'   point of that ridge which lies nearest to the centre.
#' @param distances Coded distances: from the centre or, to either side, from the stationary point.
#' @param descent,maximize `descent = FALSE` and `maximize = TRUE` seek the highest points.
#' @param axis A canonical axis, counted from the largest eigenvalue. By default it is the one along which
#'   the surface falls fastest or, without `descent`, rises fastest.
#' @param reach The half-width of the region, in coded units. It also ends where the runs do.
#' @return `rt_canonical()` returns a list with `stationary_point`, `stationary_point_natural`, `eigenvalues`,
#'   `eigenvectors`, `kind`, `predicted` and `inside`. The kind is `"minimum"`, `"maximum"`, `"saddle"`,
#'   `"ridge"` or `"flat"`. The others return tibbles; a point has its coded factors, `predicted`, and
#'   columns that end in `_natural`.
#' @examples
#' runs <- central_composite(2)
#' runs$y <- with(runs, (x1 - 0.5)^2 + 2 * x2^2 + rnorm(12, sd = 0.05))
#' fit <- fit_surface(runs)
#' rt_canonical(fit)
#' steepest_path(fit, c(0.5, 1))
#' canonical_path(fit, -1:1)
#' best_point(fit)
#' lack_of_fit(fit)
#' curvature(fit_surface(runs, order = 1))
#' @export
rt_canonical <- function(fit, threshold = 0) {
  shape <- analyse(fit, "canonical", list(threshold = threshold))
  shape$stationary_point <- unlist(shape$stationary_point)
  natural <- shape$stationary_point_natural
  if (all(vapply(natural, is.numeric, NA))) shape$stationary_point_natural <- unlist(natural)
  shape$eigenvectors <- as.matrix(shape$eigenvectors)
  dimnames(shape$eigenvectors) <- list(names(shape$stationary_point), NULL)
  shape
}

#' @rdname rt_canonical
#' @export
steepest_path <- function(fit, distances, descent = TRUE) {
  analyse(fit, "steepest_path", given_arguments())
}

#' @rdname rt_canonical
#' @export
canonical_path <- function(fit, distances, descent = TRUE, axis = NULL, threshold = 0) {
  analyse(fit, "canonical_path", given_arguments())
}

#' @rdname rt_canonical
#' @export
best_point <- function(fit, reach = 1, maximize = FALSE) {
  tibble::as_tibble(analyse(fit, "best_point", list(reach = reach, maximize = maximize)))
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

#' The best compromise among several responses
#'
#' Finds the point that serves several responses best, such as a loss and a training time. Each response's
#' desirability runs in a straight line from 0 at its worst acceptable value to 1 at its best. The point has
#' the highest weighted geometric mean of them (Derringer and Suich, 1980).
#'
#' @param surfaces A list with a fit for each response, in the same factors with the same coding.
#' @param goals A list by response: `"minimize"` or `"maximize"`, between its worst and its best run;
#'   `c(worst, best)`; or `c(low, target, high)`.
#' @param weights By response, its importance. The default is 1.
#' @inheritParams rt_canonical
#' @return A tibble of one row: the factors, each predicted response with its desirability, and the overall
#'   `desirability`.
#' @examples
#' runs <- central_composite(list(trees = c(100, 500), depth = c(3, 7)), alpha = "face")
#' runs$loss <- with(runs, 1 + (trees - 450)^2 / 1e6 + (depth - 6)^2 / 100)
#' runs$seconds <- with(runs, trees * depth / 100)
#' fits <- list(fit_surface(runs, "loss"), fit_surface(runs, "seconds"))
#' best_compromise(fits, list(loss = "minimize", seconds = c(20, 5)))
#' @export
best_compromise <- function(surfaces, goals, weights = NULL, reach = 1) {
  arguments <- given_arguments()
  arguments$surfaces <- lapply(unname(surfaces), refitted, rlang::current_env())
  tibble::as_tibble(core("best_compromise", arguments, needs = "designs"))
}
