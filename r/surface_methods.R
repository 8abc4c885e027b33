#' R's usual methods for a response surface
#'
#' Coefficients are in coded units. `summary()` shows them with the analysis of variance, and with the
#' stationary point or the direction of steepest ascent. `anova()` gives each group of terms its sum of
#' squares after the groups before it, and divides the residual into lack of fit and pure error.
#'
#' @param object,x From [fit_surface()].
#' @param other Another fit to the same runs, with more terms or fewer, to test the difference.
#' @param new_data,newdata Runs in the units in which the fit was given its own; by default those. Runs
#'   without the column of blocks are taken to be in the first.
#' @param interval `"none"`; `"confidence"`, for the mean response; or `"prediction"`, for one new run.
#' @param level,conf.level The confidence level.
#' @param parm The terms, by name or number; by default all.
#' @param conf.int Add confidence intervals.
#' @param type `"response"`, or `"standardised"` by each residual's standard error.
#' @param ... Must be empty.
#' @return As for `lm()`, but `predict()` gives a tibble with `.pred` and, with an interval, `.pred_lower`,
#'   `.pred_upper` and `.std_error`. A summary has `coefficients`, `anova` and, if curved, `canonical`.
#' @examples
#' runs <- central_composite(2)
#' runs$y <- with(runs, (x1 - 0.5)^2 + 2 * x2^2 + rnorm(12, sd = 0.05))
#' fit <- fit_surface(y ~ SO(x1, x2), runs)
#' anova(fit)
#' anova(fit_surface(y ~ x1 + x2, runs), fit)
#' confint(fit)
#' predict(fit, data.frame(x1 = 0.5, x2 = 0), interval = "confidence")
#' @name surface_methods
NULL

#' @export
print.rsmtune_surface <- function(x, ...) {
  cat("Response surface on", x$quality$nobs, "runs\n")
  print(tidy(x), n = Inf)
  invisible(x)
}

#' @rdname surface_methods
#' @export
summary.rsmtune_surface <- function(object, ...) {
  rlang::check_dots_empty()
  table <- anova(object)
  is_curved <- any(c("Interactions", "Squares") %in% rownames(table))
  parts <- list(
    text = analyse(object, "summary"), coefficients = tidy(object), anova = table,
    canonical = if (is_curved) rt_canonical(object)
  )
  structure(c(parts, glance(object)), class = "rsmtune_surface_summary")
}

#' @export
print.rsmtune_surface_summary <- function(x, ...) {
  cat(x$text, "\n", sep = "")
  invisible(x)
}

#' @rdname surface_methods
#' @export
anova.rsmtune_surface <- function(object, other = NULL, ...) {
  rlang::check_dots_empty()
  rows <- analyse(object, "anova", list(other = if (!is.null(other)) refitted(other, rlang::current_env())))
  table <- stats::setNames(as.data.frame(rows[-1]), c("Df", "Sum Sq", "Mean Sq", "F value", "Pr(>F)"))
  rownames(table) <- rows$term
  structure(table, heading = "Analysis of Variance Table\n", class = c("anova", "data.frame"))
}

#' @rdname surface_methods
#' @export
predict.rsmtune_surface <- function(object, new_data = newdata, interval = "none", level = 0.95, ..., newdata = NULL) {
  rlang::check_dots_empty()
  interval <- match.arg(interval, c("none", "confidence", "prediction"))
  if (interval == "none") {
    return(tibble::tibble(.pred = analyse(object, "predict", list(runs = new_data))))
  }
  rows <- analyse(object, "predict", list(runs = new_data, interval = interval, level = level))
  tibble::tibble(
    .pred = rows$predicted, .pred_lower = rows$conf_low, .pred_upper = rows$conf_high, .std_error = rows$std_error
  )
}

#' @rdname surface_methods
#' @export
confint.rsmtune_surface <- function(object, parm, level = 0.95, ...) {
  rlang::check_dots_empty()
  rows <- analyse(object, "confint", list(level = level))
  bounds <- cbind(rows$conf_low, rows$conf_high)
  dimnames(bounds) <- list(rows$term, paste(format(50 + c(-50, 50) * level, trim = TRUE), "%"))
  if (missing(parm)) bounds else bounds[parm, , drop = FALSE]
}

#' @rdname surface_methods
#' @export
residuals.rsmtune_surface <- function(object, type = "response", ...) {
  rlang::check_dots_empty()
  type <- rlang::arg_match0(type, c("response", "standardised"))
  analyse(object, "residuals", list(standardised = type == "standardised"))
}

#' @rdname surface_methods
#' @export
fitted.rsmtune_surface <- function(object, ...) {
  rlang::check_dots_empty()
  analyse(object, "predict")
}

#' @rdname surface_methods
#' @export
coef.rsmtune_surface <- function(object, ...) {
  rlang::check_dots_empty()
  stats::setNames(object$coefficients$estimate, object$coefficients$term)
}

#' @rdname surface_methods
#' @export
vcov.rsmtune_surface <- function(object, ...) {
  rlang::check_dots_empty()
  covariance <- as.matrix(analyse(object, "covariance"))
  rownames(covariance) <- colnames(covariance)
  covariance
}

#' @rdname surface_methods
#' @export
nobs.rsmtune_surface <- function(object, ...) object$quality$nobs

#' @rdname surface_methods
#' @export
tidy.rsmtune_surface <- function(x, conf.int = FALSE, conf.level = 0.95, ...) { # nolint: object_name_linter.
  rlang::check_dots_empty()
  table <- x$coefficients
  if (conf.int) table[c("conf_low", "conf_high")] <- analyse(x, "confint", list(level = conf.level))[3:4]
  broom_names(table)
}

#' @rdname surface_methods
#' @export
glance.rsmtune_surface <- function(x, ...) {
  rlang::check_dots_empty()
  broom_names(tibble::as_tibble(x$quality))
}
