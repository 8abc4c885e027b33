#' Designs
#'
#' Designs in coded units: two-level full and minimum-aberration fractional factorials, central
#' composite, Box-Behnken and definitive screening designs.
#'
#' @param factors How many, or their names.
#' @param resolution Use the smallest fraction of at least this resolution.
#' @param runs Use the fraction of this many runs, a power of two.
#' @param center Centre points in each block. For `central_composite()`, two numbers put the cube
#'   and the star in blocks of their own.
#' @param replicates How often each corner is run.
#' @param blocks The number of blocks, a power of two.
#' @param alpha The star points' distance: a number, `"rotatable"`, `"orthogonal"`, `"face"` or
#'   `"inscribed"`.
#' @return A tibble with a column a factor and, if there are several blocks, `block`.
#' @examples
#' rt_factorial(7, resolution = 4)
#' central_composite(2, alpha = "face")
#' box_behnken(3)
#' definitive_screening(6)
#' @name designs
NULL

design <- function(name, arguments, call = rlang::caller_env()) {
  if (is.character(arguments$factors)) arguments$factors <- listed(arguments$factors)
  core(name, arguments, call)
}

#' @rdname designs
#' @export
rt_factorial <- function(factors, resolution = NULL, runs = NULL, center = 0, replicates = 1,
                         blocks = 1) {
  design("factorial", given_arguments())
}

#' @rdname designs
#' @export
central_composite <- function(factors, alpha = "rotatable", center = 4, resolution = NULL) {
  design("central_composite", given_arguments())
}

#' @rdname designs
#' @export
box_behnken <- function(factors, center = 4) {
  design("box_behnken", given_arguments())
}

#' @rdname designs
#' @export
definitive_screening <- function(factors, center = 1) {
  design("definitive_screening", given_arguments())
}

#' Judge a design
#'
#' `aliases()` lists each effect of a two-level design with those it cannot be told from.
#' `d_criterion()` is the determinant of the inverse of X'X; smaller is more precise.
#' `compare_out_of_range()` gives it for a design whose out-of-range points are clipped, and
#' for one in which they are wrapped.
#'
#' @param design Coded runs.
#' @param order The highest interaction considered.
#' @param matrix A model matrix, taken as it is.
#' @param space A named list of the [factors] whose hard bounds apply.
#' @param center,half_width Named lists: where the design's 0 lies, and how far its 1 is from
#'   there, in natural units.
#' @return A named list of character vectors; a number; and a named vector of two numbers.
#' @examples
#' aliases(rt_factorial(4, runs = 8))
#' d_criterion(rt_factorial(3))
#' space <- list(x1 = Choice(letters[1:7], ordered = TRUE))
#' compare_out_of_range(central_composite(5), space, list(x1 = "f"), list(x1 = 1))
#' @export
aliases <- function(design, order = 2) {
  lapply(core("aliases", given_arguments()), as.character)
}

#' @rdname aliases
#' @export
d_criterion <- function(matrix) {
  core("d_criterion", list(matrix = as.data.frame(matrix)))
}

#' @rdname aliases
#' @export
compare_out_of_range <- function(design, space, center, half_width) {
  unlist(core("compare_out_of_range", given_arguments()))
}

#' Intervals for effects estimated in each fold
#'
#' Folds share training rows, so the variance of the mean over k folds is the sample variance
#' times (1 / k + `overlap`), with t on k - 1 degrees of freedom.
#'
#' @param per_fold A row a fold and a column an effect.
#' @param overlap Scoring rows over training rows; by default 1 / (k - 1).
#' @param level The confidence level.
#' @return A tibble. `conf.low` and `conf.high` hold for all effects at once; `unadjusted.low` and
#'   `unadjusted.high` for one effect chosen beforehand.
#' @examples
#' effect_intervals(data.frame(depth = c(0.05, 0.15, 0.12, 0.07, 0.06)))
#' @export
effect_intervals <- function(per_fold, overlap = NULL, level = 0.95) {
  broom_names(core("effect_intervals", given_arguments()))
}
