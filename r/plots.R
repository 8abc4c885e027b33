#' Plot a result
#'
#' @param object A result.
#' @param type `"effects"` draws each effect with its interval. For a factorial, `"folds"` draws
#'   each setting's metric across the folds; for a search, `"progress"` draws the loss of each run.
#' @param ... Not used.
#' @return A ggplot, which `plotly::ggplotly()` accepts.
#' @examples
#' result <- factorial_cv(MASS::Boston, "medv", list(iterations = c(20, 40)), folds = 3)
#' autoplot(result)
#' autoplot(result, "folds")
#' @export
autoplot.rsmtune_result <- function(object, type = "effects", ...) {
  is_factorial <- inherits(object, "rsmtune_factorial")
  type <- rlang::arg_match0(type, c("effects", if (is_factorial) "folds" else "progress"))
  draw <- switch(type, effects = plot_effects, folds = plot_folds, progress = plot_progress)
  draw(object) + ggplot2::theme_minimal()
}

plot_effects <- function(x) {
  effects <- tidy(x)
  effects$term <- factor(effects$term, rev(effects$term))
  ggplot2::ggplot(effects, ggplot2::aes(.data$term, .data$estimate)) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey60") +
    ggplot2::geom_errorbar(ggplot2::aes(ymin = .data$conf.low, ymax = .data$conf.high), width = 0.3) +
    ggplot2::geom_point() +
    ggplot2::coord_flip() +
    ggplot2::labs(x = NULL, y = sprintf("Effect on %s, high minus low", c(x$metric, "loss")[[1]]))
}

plot_folds <- function(x) {
  factors <- names(x$best)
  scores <- tibble::tibble(
    fold = factor(x$scores$fold),
    value = x$scores[[x$metric]],
    setting = do.call(paste, c(unname(as.list(x$scores[factors])), sep = ", "))
  )
  mapping <- ggplot2::aes(.data$fold, .data$value, group = .data$setting, colour = .data$setting)
  ggplot2::ggplot(scores, mapping) +
    ggplot2::geom_line() +
    ggplot2::labs(x = "Fold", y = x$metric, colour = paste(factors, collapse = ", "))
}

plot_progress <- function(x) {
  runs <- x$runs[x$runs$status == "ok", c("run", "stage", "loss")]
  runs$lowest <- cummin(runs$loss)
  ggplot2::ggplot(runs, ggplot2::aes(.data$run)) +
    ggplot2::geom_step(ggplot2::aes(y = .data$lowest), colour = "grey60") +
    ggplot2::geom_point(ggplot2::aes(y = .data$loss, colour = .data$stage)) +
    ggplot2::labs(x = "Run", y = "Loss", colour = "Stage")
}
