#' The CANN, the tariff and CatBoost as parsnip engines
#'
#' Loading the package adds the engine `"rsmtune"` to these models. Each takes an exposure and case weights,
#' and needs no dummy variables.
#'
#' * `poisson_reg()`, `linear_reg()` and `logistic_reg()` fit a [TariffModel()], whose `shrinkage` is their
#'   `penalty`. The engine arguments `smoothing`, `evidence`, `bins` and `max_cells` have ranges for tuning.
#' * `mlp()` fits a [CANN()], with `hidden_units` (which may be several), `epochs`, `learn_rate` and `activation`.
#'   Its `penalty` is the `weight_decay`. The engine arguments `batch_size`, `bins` and `embedding` have ranges.
#' * `boost_tree()` fits CatBoost as a [TreeModel()], with `trees`, `tree_depth`, `learn_rate`, `mtry`, `min_n`,
#'   `stop_iter`, and `sample_size` as a share. The engine argument `l2_leaf_reg` has a range.
#'
#' Any other argument of those functions, or [setting][models] of CatBoost, can be given to `set_engine()`.
#'
#' Name the exposure's column there, as in `set_engine("rsmtune", exposure = "Exposure")`. That column must
#' be among the predictors, and a recipe must leave it as it is. It is no rating factor, and predictions are
#' for each row's exposure. In a model's own formula, `offset(log(Exposure))` does the same.
#'
#' The `family` is Poisson for `poisson_reg()`, Gaussian for `linear_reg()`, and binomial for two classes.
#' For `mlp()` and `boost_tree()` it is Poisson with an exposure, and else Gaussian. Give `family` for another.
#'
#' @param formula,data,weights,kind,exposure,offset,family,... What parsnip passes to the engine.
#' @param object,new_data,type A fit of the engine, rows to predict, and `"numeric"`, `"class"` or `"prob"`.
#' @return `extract_fit_engine()` gives a fitted `rsmtune_model`; that of a tariff has `$tariff` and `$cells`.
#'   The two functions here are for parsnip to call.
#' @examples
#' policies <- simulate_portfolio(5000)
#' tariff <- parsnip::poisson_reg() |>
#'   parsnip::set_engine("rsmtune", exposure = "Exposure", max_cells = 20) |>
#'   fit(ClaimNb ~ DrivAge + BonusMalus + Region + Exposure, policies)
#' predict(tariff, head(policies))
#' parsnip::extract_fit_engine(tariff)$cells
#' @name engines
NULL

#' @rdname engines
#' @export
rt_fit_engine <- function(formula, data, weights = NULL, kind, exposure = NULL, offset = NULL, family = NULL, ...) {
  call <- rlang::current_env()
  given <- list(table = as.data.frame(data), target = formula, exposure = exposure, offset = offset, family = family)
  given <- use_family(given, call)
  if (length(absent <- setdiff(c(exposure, offset), names(data)))) {
    refuse(c(sprintf("The model gets no column '%s'.", absent[[1]]), i = "Make it one of the predictors."))
  }
  replay <- new.env(parent = emptyenv())
  given <- use_outcome(use_formula(given, replay, call), replay, call)
  usual <- if (!is.null(replay$outcome)) "binomial" else if (!is.null(given$exposure)) "poisson" else "gaussian"
  given$family <- given$family %||% usual
  features <- given$table[names(given$table) != given$target]
  roles <- given[intersect(c("exposure", "offset", "family", "tweedie_power"), names(given))]
  settings <- engine_settings(kind, list(...), ncol(features) - length(c(given$exposure, given$offset)), call)
  model <- new_model(kind, utils::modifyList(settings, Filter(Negate(is.null), roles)))
  model <- fit(model, features, given$table[[given$target]], sample_weight = weights)
  model$replay <- as.list(replay)
  model
}

engine_settings <- function(kind, settings, columns, call) {
  if (length(unused <- intersect(c("mixture", "dropout", "loss_reduction"), names(settings)))) {
    refuse(sprintf("The rsmtune engine has no use for `%s`.", unused[[1]]), call = call)
  }
  if (kind == "TreeModel") {
    if (!is.null(settings$mtry)) settings$rsm <- min(settings$mtry / columns, 1)
    if (!is.null(settings$patience)) settings$early_stopping <- TRUE
    is_own <- names(settings) %in% setdiff(names(formals(TreeModel)), c("model", "params"))
    settings <- c(settings[is_own], list(params = named(settings[!is_own & names(settings) != "mtry"])))
  }
  if (kind != "TariffModel") settings$random_state <- settings$random_state %||% sample.int(1e5, 1)
  settings
}

#' @rdname engines
#' @export
rt_predict_engine <- function(object, new_data, type) {
  rows <- with_offset(as.data.frame(new_data), object$replay$offset)
  # Some rows of nearly every resample lie outside the range of the others.
  predicted <- withCallingHandlers(predict(object, rows)$.pred, rsmtune_warning = function(warning) {
    if (startsWith(conditionMessage(warning), "Values outside the training range")) rlang::cnd_muffle(warning)
  })
  predictions <- as_predictions(predicted, object$replay$outcome, type)
  if (type == "prob") stats::setNames(predictions, object$replay$outcome$levels) else predictions[[1]]
}

# An argument: the name that the engine has for it, and the dials parameter that tunes it.
engine_argument <- function(original, parameter, ...) {
  list(original = original, func = list(pkg = "dials", fun = parameter, ...))
}

# parsnip refuses an engine argument that it knows by its original name, so one that only gets a range has none.
ranged <- function(parameter, ...) engine_argument(NULL, parameter, ...)

register_engines <- function() {
  tariff <- list(
    penalty = engine_argument("shrinkage", "penalty", range = log10(c(0.4, 4))),
    mixture = engine_argument("mixture", "mixture"),
    smoothing = ranged("adjust_deg_free", range = c(0.4, 4)),
    evidence = ranged("threshold", range = c(0, 6)),
    bins = ranged("num_breaks", range = c(16L, 128L)),
    max_cells = ranged("num_terms", range = c(10L, 500L))
  )
  network <- list(
    hidden_units = engine_argument("hidden", "hidden_units", range = c(8L, 64L)),
    epochs = engine_argument("epochs", "epochs", range = c(5L, 200L)),
    learn_rate = engine_argument("learning_rate", "learn_rate", range = log10(c(5e-4, 0.03))),
    penalty = engine_argument("weight_decay", "penalty", range = c(-3, 0)),
    activation = engine_argument("activation", "activation", values = c("tanh", "relu")),
    dropout = engine_argument("dropout", "dropout"),
    batch_size = ranged("batch_size", range = c(7, 14)),
    bins = ranged("num_breaks", range = c(1L, 128L)),
    embedding = ranged("num_comp", range = c(1L, 4L))
  )
  trees <- list(
    trees = engine_argument("iterations", "trees", range = c(50L, 1000L)),
    tree_depth = engine_argument("depth", "tree_depth", range = c(2L, 8L)),
    learn_rate = engine_argument("learning_rate", "learn_rate", range = log10(c(0.02, 0.3))),
    mtry = engine_argument("mtry", "mtry"),
    sample_size = engine_argument("subsample", "sample_prop", range = c(0.5, 1)),
    stop_iter = engine_argument("patience", "stop_iter"),
    min_n = engine_argument("min_data_in_leaf", "min_n"),
    loss_reduction = engine_argument("loss_reduction", "loss_reduction"),
    l2_leaf_reg = ranged("penalty_L2", range = log10(c(0.5, 200)))
  )
  both <- c("regression", "classification")
  register_engine("poisson_reg", "regression", list(kind = "TariffModel", family = "poisson"), tariff)
  register_engine("linear_reg", "regression", list(kind = "TariffModel", family = "gaussian"), tariff)
  register_engine("logistic_reg", "classification", list(kind = "TariffModel"), tariff)
  register_engine("mlp", both, list(kind = "CANN"), network)
  register_engine("boost_tree", both, list(kind = "TreeModel"), trees)
}

register_engine <- function(model, modes, defaults, arguments) {
  # parsnip keeps its engines when this package is loaded a second time.
  if ("rsmtune" %in% parsnip::get_from_env(model)$engine) {
    return(invisible())
  }
  for (mode in modes) {
    parsnip::set_model_engine(model, mode, "rsmtune")
    parsnip::set_dependency(model, "rsmtune", "rsmtune", mode)
    parsnip::set_fit(model, mode, "rsmtune", list(
      interface = "formula", protect = c("formula", "data", "weights"),
      func = c(pkg = "rsmtune", fun = "rt_fit_engine"), defaults = defaults
    ))
    parsnip::set_encoding(model, mode, "rsmtune", list(
      predictor_indicators = "none", compute_intercept = FALSE, remove_intercept = FALSE, allow_sparse_x = FALSE
    ))
    for (type in if (mode == "regression") "numeric" else c("class", "prob")) {
      parsnip::set_pred(model, mode, "rsmtune", type, list(
        pre = NULL, post = NULL, func = c(pkg = "rsmtune", fun = "rt_predict_engine"),
        args = list(object = quote(object$fit), new_data = quote(new_data), type = type)
      ))
    }
  }
  for (name in names(arguments)) {
    original <- arguments[[name]]$original %||% paste0(".", name)
    parsnip::set_model_arg(model, "rsmtune", name, original, arguments[[name]]$func, has_submodel = FALSE)
  }
}
