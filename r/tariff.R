#' A tariff: a model that is exactly its rating tables
#'
#' `TariffModel()` describes a tariff, and `fit()` fits it. Each factor's credibility is learned, so
#' thin cells shrink and useless factors leave. Bands and levels are fused into few cells, and
#' interactions are kept only on evidence. To tune and test a tariff, give `model = "tariff"` to
#' [rt_tune()], with any of the settings from `bands` to `bins`, `max_cells` and `max_loss` in `params`.
#'
#' @param max_cells,max_loss The tariff is the smallest that gives up at most the share `max_loss` of
#'   the detailed model's gain over a flat rate, or smaller if `max_cells` says so. A cell is a
#'   distinct relativity in one table, and the base rate is one.
#' @param monotone `"+"` or `"-"`, named by column: the price never moves the other way. The column
#'   is a number or an ordered factor.
#' @param bands A named list: by column, the numbers or dates at which new bands begin.
#' @param groups A named list: by column, a list of the sets of levels that share a relativity.
#'   Levels in no set form one more group. Neither these groups nor `bands` are fused.
#' @param interactions,forbidden Pairs of columns that must interact, and pairs that must not, each
#'   written as `"Age:Power"`.
#' @param max_interactions,evidence The most interactions, and the log Bayes factor that each needs
#'   at least.
#' @param min_exposure The least exposure of a cell. By default it is that of one expected claim, or
#'   a thousandth of the total if that is less.
#' @param shrinkage,smoothing Multipliers of the learned credibility constants: of categories, maps
#'   and interactions, and of numbers. Above 1, effects are flatter.
#' @param bins About how many bins a number is cut into before any are fused.
#' @param family,tweedie_power `"poisson"`, `"negative_binomial"`, `"gamma"`, `"tweedie"`,
#'   `"gaussian"` or `"binomial"`; and the Tweedie family's variance power.
#' @param categorical Numeric columns to treat as categories.
#' @param exposure,offset The names of columns that hold these, in place of the vectors that
#'   `fit()` and `predict()` take.
#' @inheritParams rt_tune
#' @return An `rsmtune_model`, for `fit(model, x, y, exposure)` and `predict()`; see [CANN()]. Given
#'   a `baseline` in annual rates there, the tables are corrections of that tariff. A fitted model
#'   has two tibbles: `tariff`, with a row for each band or level, and `cells`, with a row for each
#'   relativity. Both give the exposure, the claims and a 95% interval. [export_tariff()] writes it.
#' @examples
#' policies <- simulate_portfolio(20000)
#' model <- TariffModel(max_cells = 30, monotone = c(BonusMalus = "+"), bands = list(DrivAge = c(25, 40)))
#' model <- fit(model, policies[3:10], policies$ClaimNb, exposure = policies$Exposure)
#' model$cells
#' predict(model, head(policies))
#' @export
TariffModel <- function(max_cells = NULL, max_loss = 0.0025, monotone = NULL, coordinates = NULL,
                        nested = NULL, ordered = NULL, bands = NULL, groups = NULL,
                        interactions = NULL, forbidden = NULL, max_interactions = 40, evidence = 2,
                        min_exposure = NULL, shrinkage = 1, smoothing = 1, bins = 64,
                        family = "poisson", tweedie_power = 1.5, categorical = NULL, exposure = NULL,
                        offset = NULL) {
  new_model("TariffModel", given_arguments())
}
