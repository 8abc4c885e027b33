#' @description
#' To tune a tidymodels workflow, see [tune_rsm()] and [tune_factorial()]; for a pricing model on a table,
#' [rt_tune()] and [auto()]; and for experiments of your own, [designs] and [fit_surface()].
#'
#' Functions have the names of the Python package. One that would mask a name in base R, the
#' tidyverse, tidymodels or rsm starts with `rt_`. Errors have the class `rsmtune_error`, and also
#' `rsmtune_input_error`, `rsmtune_setup_error`, `rsmtune_study_error` or `rsmtune_python_error`.
#' @importFrom rlang .data %||%
#' @importFrom graphics contour image persp
#' @importFrom stats anova coef confint fitted nobs predict residuals vcov
#' @keywords internal
"_PACKAGE"

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics fit
#' @export
generics::fit

#' @importFrom ggplot2 autoplot
#' @export
ggplot2::autoplot

#' @importFrom tune collect_metrics
#' @export
tune::collect_metrics

#' @importFrom tune select_best
#' @export
tune::select_best

#' @importFrom tune show_best
#' @export
tune::show_best

#' @importFrom generics evaluate
#' @export
generics::evaluate
