#' Designs
#'
#' Two-level full and minimum-aberration fractional factorials, and central composite, Box-Behnken
#' and definitive screening designs. A design carries its coding, which [fit_surface()] and
#' [add_star()] then use.
#'
#' @param factors How many, or their names, for a design in coded units. For one in natural units, a
#'   named list of [factors], or of the two levels that are coded -1 and +1. Whole numbers are rounded,
#'   and a design that would leave a factor's `bounds` is refused.
#' @param resolution Use the smallest fraction of at least this resolution.
#' @param runs Use the fraction of this many runs, a power of two.
#' @param center Centre points in each block. For `central_composite()`, two numbers put the cube
#'   and the star in blocks of their own.
#' @param replicates How often each corner is run.
#' @param blocks The number of blocks, a power of two. A central composite design has these for its cube,
#'   and one more for its star. A Box-Behnken design has 3 for four factors, or 2 for five.
#' @param alpha The star points' distance: a number; `"rotatable"`; `"orthogonal"`, at which a difference
#'   between the blocks moves no coefficient; `"spherical"`, as far out as the corners; `"face"`; or
#'   `"inscribed"`, the rotatable design shrunk into the cube.
#' @param randomize,seed Shuffle the runs within each block. `std_order` then gives their standard order.
#' @return A tibble with a row a run, a column a factor and, if there are several blocks, `block`.
#' @examples
#' rt_factorial(7, resolution = 4)
#' central_composite(list(Time = c(80, 90), Temp = c(170, 180)), center = c(3, 3), randomize = TRUE)
#' box_behnken(3)
#' definitive_screening(6)
#' @name designs
NULL

call_design <- function(name, arguments, call = rlang::caller_env()) {
  for (role in intersect(c("factors", "space"), names(arguments))) {
    if (inherits(arguments[[role]], "parameters")) arguments[[role]] <- as_space(arguments[[role]], call)
  }
  core(name, arguments, call, needs = "designs")
}

#' @rdname designs
#' @export
rt_factorial <- function(factors, resolution = NULL, runs = NULL, center = 0, replicates = 1,
                         blocks = 1, randomize = FALSE, seed = 0) {
  call_design("factorial", given_arguments())
}

#' @rdname designs
#' @export
central_composite <- function(factors, alpha = "rotatable", center = 4, resolution = NULL,
                              blocks = 1, randomize = FALSE, seed = 0) {
  call_design("central_composite", given_arguments())
}

#' @rdname designs
#' @export
box_behnken <- function(factors, center = 4, blocks = 1, randomize = FALSE, seed = 0) {
  call_design("box_behnken", given_arguments())
}

#' @rdname designs
#' @export
definitive_screening <- function(factors, center = 1, randomize = FALSE, seed = 0) {
  call_design("definitive_screening", given_arguments())
}

#' Grow a design
#'
#' Each of these adds a block, so that runs already paid for are used again. Columns such as a response
#' are left empty in the new rows. `add_star()` makes a two-level design a central composite one.
#' `add_foldover()` repeats the runs with some signs reversed: reversing all frees the main effects from
#' the two-factor interactions, and reversing one frees that factor and its interactions.
#' `add_replicate()` repeats the runs as they are. `join_designs()` appends any runs.
#'
#' @param design One of the [designs], or runs from [with_coding()].
#' @param more Further runs in the units of `design`, whose coding is kept.
#' @param alpha The star points' coded distance: a number; `"orthogonal"`, at which a difference between
#'   the blocks moves no coefficient; `"rotatable"`; `"spherical"`; or `"face"`.
#' @param center,replicates The centre points in the new block, and how often each star point is run.
#' @param factors The factors to reverse, by default all.
#' @param randomize,seed Shuffle the new block's runs.
#' @return A design with a column `block`.
#' @examples
#' cube <- rt_factorial(list(Time = c(80, 90), Temp = c(170, 180)), center = 3)
#' add_star(cube, center = 3)
#' aliases(add_foldover(rt_factorial(3, runs = 4)))
#' @export
add_star <- function(design, alpha = "orthogonal", center = 4, replicates = 1, randomize = FALSE, seed = 0) {
  call_design("add_star", given_arguments())
}

#' @rdname add_star
#' @export
add_foldover <- function(design, factors = NULL, randomize = FALSE, seed = 0) {
  call_design("add_foldover", given_arguments())
}

#' @rdname add_star
#' @export
add_replicate <- function(design, randomize = FALSE, seed = 0) {
  call_design("add_replicate", given_arguments())
}

#' @rdname add_star
#' @export
join_designs <- function(design, more) {
  call_design("join_designs", given_arguments())
}

#' Coded and natural units
#'
#' In coded units a factor's low level is -1 and its high level is +1. `with_coding()` gives runs in
#' natural units a coding, or another one, which later steps then use. `to_coded()` and `to_natural()`
#' convert between the units.
#'
#' @param runs A data frame with a row a run.
#' @param space A named list of [factors], or of pairs of levels. For `to_coded()`, by default the coding
#'   that the runs carry.
#' @return A tibble. Its coding is in the attribute `rsmtune_design`.
#' @examples
#' runs <- with_coding(data.frame(Time = c(80, 85, 95)), list(Time = c(80, 90)))
#' to_coded(runs)
#' to_natural(data.frame(rate = -1:1), list(rate = Real(0.001, 0.1, log = TRUE)))
#' @export
with_coding <- function(runs, space) {
  call_design("with_coding", given_arguments())
}

#' @rdname with_coding
#' @export
to_coded <- function(runs, space = NULL) {
  call_design("to_coded", given_arguments())
}

#' @rdname with_coding
#' @export
to_natural <- function(runs, space) {
  call_design("to_natural", given_arguments())
}

#' The precision of a design
#'
#' `prediction_variance()` gives the variance of a fitted response, times the number of runs, over the
#' error's variance. In a rotatable design it depends only on the distance from the centre.
#' `composite_choices()` lists central composite designs, those nearest to being rotatable with
#' orthogonal blocks first.
#'
#' @param design One of the [designs], or runs from [with_coding()].
#' @param distances Coded distances from the centre; by default 0 to 2 in steps of 0.1.
#' @param directions A data frame with a row a direction, in coded units. By default they run along one
#'   axis, the diagonal of two, the diagonal of three, and so on.
#' @param order,interactions,block The model, as in [fit_surface()]. Predictions are for the first block.
#' @param factors How many.
#' @param corners,blocks,star_replicates The options for the corners in each cube block, by default all;
#'   for the number of cube blocks; and for how often each star point is run.
#' @param most_center,most_runs The most centre points in a block, and the most runs in all.
#' @return A tibble.
#' @examples
#' variance <- prediction_variance(box_behnken(3))
#' plot(variance ~ distance, variance, col = direction)
#' composite_choices(3, most_runs = 24)
#' @export
prediction_variance <- function(design, distances = NULL, directions = NULL, order = 2, interactions = FALSE,
                                block = NULL) {
  call_design("prediction_variance", given_arguments())
}

#' @rdname prediction_variance
#' @export
composite_choices <- function(factors, corners = NULL, blocks = 1, star_replicates = 1, most_center = 10,
                              most_runs = NULL) {
  call_design("composite_choices", given_arguments())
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
  lapply(call_design("aliases", given_arguments()), as.character)
}

#' @rdname aliases
#' @export
d_criterion <- function(matrix) {
  call_design("d_criterion", list(matrix = as.data.frame(matrix)))
}

#' @rdname aliases
#' @export
compare_out_of_range <- function(design, space, center, half_width) {
  unlist(call_design("compare_out_of_range", given_arguments()))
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
  broom_names(call_design("effect_intervals", given_arguments()))
}
