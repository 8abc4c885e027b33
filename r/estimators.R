#' A single CANN or GLM
#'
#' `CANN()` and `GLM()` describe a model, and `fit()` fits it, outside any study.
#'
#' @param hidden,activation The hidden layers' widths, and `"tanh"` or `"relu"`.
#' @param epochs,batch_size Without `early_stopping`, each network trains for exactly `epochs`.
#' @param optimizer,learning_rate adagrad, adadelta, sgd, rmsprop, adam, adamax or nadam. The rate
#'   defaults to one at which that optimizer learns.
#' @param embedding,bins The dimensions of each embedding and, above 1, the number of bins by which
#'   each numeric column is embedded too.
#' @param weight_decay,averaging Decoupled decay, and the span in epochs of a running average of
#'   the weights.
#' @param early_stopping,patience Stop on a tenth of the rows, after `patience` epochs without a
#'   gain.
#' @param seeds,random_state How many networks are averaged, and the first one's seed.
#' @param glm,formula `"auto"`, which is a [TariffModel()] without interactions; the name of a GLM
#'   for freMTPL2freq; or a one-sided [formula][glm_formulas].
#' @param base What the network builds on: `"glm"`, or `"tariff"` for a [TariffModel()].
#' @param penalty With a formula, the prior precision of each coefficient; by default there is none.
#'   With `"auto"`, how hard levels shrink, where 25 leaves their credibility as learned.
#' @param smoothing With `"auto"`, the same for numbers, where 5 leaves it as learned.
#' @param knots The pieces of a formula's `spline()`. With `"auto"`, a number starts from 8 bins a knot.
#' @param family,tweedie_power The response's distribution, as in [rt_tune()]. A negative binomial
#'   fit has the estimated `theta`.
#' @param categorical Numeric columns to treat as categories.
#' @param object A model from `CANN()`, `GLM()`, [TariffModel()] or [TreeModel()];
#'   for `predict()`, a fitted one.
#' @param x,new_data Data frames of features.
#' @param y,exposure,sample_weight,offset,baseline Vectors with a value a row. A CANN or a tariff
#'   starts from `baseline`, in annual rates, where that is given. In `CANN()` and `GLM()`,
#'   `exposure` and `offset` are instead the names of columns of `x` that hold them. A column of
#'   hardhat's case weights in `x` is the `sample_weight`.
#' @param group For a tariff, each row's policyholder. Rows of one holder count as less evidence than
#'   as many independent ones.
#' @param ... Not used.
#' @return An `rsmtune_model`. `predict()` returns a tibble with `.pred`, the expected target over
#'   `exposure` or, without it, over one unit. A fitted GLM has `coef()`.
#' @examples
#' claims <- MASS::Insurance
#' model <- fit(GLM(~ District + Age), claims[1:3], claims$Claims, exposure = claims$Holders)
#' coef(model)
#' predict(model, head(claims))
#' CANN(hidden = c(20, 15, 10), epochs = 100)
#' @export
CANN <- function(hidden = c(20, 15, 10), epochs = 100, batch_size = 10000, optimizer = "nadam",
                 learning_rate = NULL, activation = "tanh", embedding = 2, bins = 0,
                 weight_decay = 0, averaging = 0, early_stopping = FALSE, patience = 8, seeds = 1,
                 random_state = 0, glm = "auto", family = "poisson", tweedie_power = 1.5,
                 categorical = NULL, exposure = NULL, offset = NULL, base = "glm") {
  new_model("CANN", given_arguments())
}

#' @rdname CANN
#' @export
GLM <- function(formula = "auto", family = "poisson", tweedie_power = 1.5, penalty = NULL,
                smoothing = 5, knots = 8, categorical = NULL, exposure = NULL, offset = NULL) {
  new_model("GLM", given_arguments())
}

#' Boosted trees or a forest
#'
#' `TreeModel()` describes CatBoost, LightGBM or a forest, whose family handles the exposure.
#' `fit(model, x, y, exposure)` fits it, outside any study; see [CANN()].
#'
#' @param model `"catboost"`, `"lightgbm"` or `"forest"`.
#' @param params A named list of its [settings][models]. Without a number of trees, boosting stops
#'   early on a tenth of the rows, and is then fitted to all.
#' @param monotone `"+"` or `"-"`, named by numeric column: the price never moves the other way.
#' @param random_state The seed.
#' @inheritParams TariffModel
#' @return An `rsmtune_model`.
#' @examples
#' policies <- simulate_portfolio(2000)
#' model <- TreeModel("lightgbm", list(num_leaves = 4))
#' model <- fit(model, policies[3:9], policies$ClaimNb, exposure = policies$Exposure)
#' predict(model, head(policies))
#' @export
TreeModel <- function(model = "catboost", params = NULL, monotone = NULL, random_state = 0,
                      family = "poisson", tweedie_power = 1.5, categorical = NULL, exposure = NULL,
                      offset = NULL) {
  new_model("TreeModel", given_arguments())
}

new_model <- function(kind, arguments) {
  arguments <- lapply(arguments, function(x) if (rlang::is_formula(x)) deparse1(x) else x)
  arguments <- use_family(arguments, rlang::caller_env())
  structure(list(kind = kind, arguments = named(arguments)), class = "rsmtune_model")
}

as_columns <- function(...) lapply(Filter(Negate(is.null), list(...)), column_to_python)

#' @rdname CANN
#' @export
fit.rsmtune_model <- function(object, x, y, exposure = NULL, sample_weight = NULL, offset = NULL,
                              baseline = NULL, group = NULL, ...) {
  rlang::check_dots_empty()
  x <- as.data.frame(x)
  weights <- case_weight_columns(x)
  if (length(weights) + (!is.null(sample_weight)) > 1) refuse("The case weights are given twice.")
  if (length(weights)) sample_weight <- x[[weights]]
  vectors <- as_columns(
    y = y, exposure = exposure, sample_weight = sample_weight, offset = offset, baseline = baseline, group = group
  )
  data <- c(list(X = x[setdiff(names(x), weights)]), vectors)
  fitted <- core("fit", list(kind = object$kind, arguments = object$arguments, data = data))
  object$bytes <- fitted$bytes
  object$theta <- fitted$theta
  object$tariff <- object$fitted_tariff <- fitted$tariff
  object$cells <- fitted$cells
  object$coefficients <- unlist(fitted$coefficients)
  object
}

#' @rdname CANN
#' @export
predict.rsmtune_model <- function(object, new_data, exposure = NULL, offset = NULL,
                                  baseline = NULL, ...) {
  rlang::check_dots_empty()
  refuse_edited_tariff(object)
  vectors <- as_columns(exposure = exposure, offset = offset, baseline = baseline)
  arguments <- c(list(X = as.data.frame(new_data)), vectors)
  tibble::tibble(.pred = core_method(opened(object), "predict", arguments))
}

#' @export
print.rsmtune_model <- function(x, ...) {
  cat(sprintf("A %s, %s\n", x$kind, if (is.null(x$bytes)) "not yet fitted" else "fitted"))
  if (!is.null(x$coefficients)) print(x$coefficients)
  if (!is.null(x$cells)) print(x$cells)
  invisible(x)
}

#' Export a CANN to Keras
#'
#' `save_keras()` writes a CANN as a Keras model of standard layers, and `keras_inputs()` gives
#' rows as that model takes them.
#'
#' @param x A fitted [CANN()], or the result of tuning one.
#' @param path A file whose name ends in `.keras`.
#' @param new_data A data frame.
#' @param ... For a fitted [CANN()], the vectors that its `predict()` takes.
#' @return `path`, invisibly; and a named list of matrices.
#' @examples
#' policies <- simulate_portfolio(1000)
#' model <- fit(CANN(8, epochs = 2), policies[3:9], policies$ClaimNb, policies$Exposure)
#' save_keras(model, tempfile(fileext = ".keras"))
#' keras_inputs(model, head(policies, 2))
#' @export
save_keras <- function(x, path) {
  core("save_keras", list(on = opened(x), path = full_path(path)))
  invisible(path)
}

#' @rdname save_keras
#' @export
keras_inputs <- function(x, new_data, ...) {
  rows <- if (inherits(x, "rsmtune_model")) list(X = new_data) else list(table = replayed(x$replay, new_data))
  core_method(opened(x), "keras_inputs", c(rows, as_columns(...)))
}
