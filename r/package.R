#' @description
#' Functions have the names of the Python package. One that would mask a name in base R, the
#' tidyverse, tidymodels or rsm starts with `rt_`. Errors have the class `rsmtune_error`, and also
#' `rsmtune_input_error`, `rsmtune_setup_error`, `rsmtune_study_error` or `rsmtune_python_error`.
#' @importFrom rlang .data
#' @importFrom stats predict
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

#' @importFrom generics evaluate
#' @export
generics::evaluate
