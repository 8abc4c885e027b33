#' Plot a result
#'
#' Draws any figure of the report. `names(result$charts)` lists those that a result has.
#'
#' @param object A result.
#' @param type Of the experiment: `"sensitivity"`, `"changes"`, `"effects"`, `"half_normal"`, `"progress"`, `"curve"`,
#'   `"descent"`, `"contour"`, `"surface"`, `"interaction"`, `"residuals"`, `"confirmation"`, and
#'   for a factorial `"folds"`. Of the model: `"sizes"`, `"lift"`, `"double_lift"`, `"lorenz"`,
#'   `"calibration"`, `"importance"`, `"dislocation"` and `"departures"`. Of the tariff: `"heat_map"` and `"map"`.
#'   Of one column: `"one_way"`, `"stability"`, `"actual_expected"`, `"partial_dependence"` and `"relativities"`.
#' @param column That column, by default the most important; for a double lift, `"glm"` or
#'   `"baseline"`.
#' @param ... Must be empty.
#' @return A ggplot, which `plotly::ggplotly()` accepts.
#' @examples
#' result <- factorial_cv(MASS::Boston, "medv", list(iterations = c(20, 40)), folds = 3)
#' autoplot(result)
#' autoplot(result, "folds")
#' @export
autoplot.rsmtune_result <- function(object, type = "effects", column = NULL, ...) {
  rlang::check_dots_empty()
  names <- names(object$charts)
  wanted <- paste(c(type, column), collapse = ":")
  name <- c(names[names == wanted], names[sub(":.*", "", names) == wanted])
  if (!length(name)) {
    refuse(c(sprintf("There is no chart '%s'.", wanted), i = paste("There are", toString(names))))
  }
  draw_chart(object$charts[[name[[1]]]])
}

draw_chart <- function(chart) {
  draw <- switch(chart$kind, contour = draw_contour, surface = draw_surface, heat = draw_heat, draw_marks)
  labels <- ggplot2::labs(
    title = chart$title, x = chart$x_label, y = chart$y_label, caption = chart$caption, colour = NULL
  )
  plot <- draw(chart) + labels + ggplot2::theme_minimal()
  if (chart$kind == "surface") plot + ggplot2::theme_void() else plot
}

draw_marks <- function(chart) {
  data <- chart$data
  sideways <- chart$kind == "sideways"
  if (is.character(data$x)) data$x <- factor(data$x, if (sideways) rev(unique(data$x)) else unique(data$x))
  data$series <- factor(data$series, unique(data$series))
  layer <- function(geom, rows, ...) if (any(rows)) geom(data = data[rows, ], ...)
  ggplot2::ggplot(data, ggplot2::aes(.data$x, .data$y, group = .data$series)) +
    list(
      if (nlevels(data$series) > 1) ggplot2::aes(colour = .data$series),
      if (!is.null(chart$reference)) ggplot2::geom_hline(yintercept = chart$reference, colour = "grey60"),
      layer(ggplot2::geom_col, data$mark == "backdrop", fill = "grey88", colour = NA),
      layer(ggplot2::geom_col, data$mark == "bar", fill = "steelblue"),
      layer(ggplot2::geom_path, data$mark == "line"),
      layer(ggplot2::geom_errorbar, !is.na(data$low), ggplot2::aes(ymin = .data$low, ymax = .data$high), width = 0),
      layer(ggplot2::geom_point, data$mark == "point"),
      layer(ggplot2::geom_text, nzchar(data$label), ggplot2::aes(label = .data$label), hjust = 1.1),
      if (sideways) ggplot2::coord_flip()
    )
}

draw_heat <- function(chart) {
  data <- chart$data
  data[c("x", "y")] <- lapply(data[c("x", "y")], function(names) factor(names, unique(names)))
  ggplot2::ggplot(data, ggplot2::aes(.data$x, .data$y, fill = .data$z)) +
    ggplot2::geom_tile() +
    ggplot2::scale_fill_gradient2(
      chart$z_label,
      low = "steelblue", mid = "grey90", high = "firebrick", midpoint = chart$reference, na.value = "white"
    ) +
    ggplot2::guides(x = ggplot2::guide_axis(angle = 90))
}

draw_contour <- function(chart) {
  layers <- split(chart$data, chart$data$mark)
  ggplot2::ggplot(layers$grid, ggplot2::aes(.data$x, .data$y)) +
    list(
      # A raster would take one pixel size for all panels, whose factors differ in scale.
      ggplot2::geom_tile(ggplot2::aes(fill = .data$z)),
      ggplot2::geom_contour(ggplot2::aes(z = .data$z), colour = "white"),
      if (!is.null(layers$point)) ggplot2::geom_point(data = layers$point, shape = 21, fill = "white"),
      if (!is.null(layers$line)) ggplot2::geom_path(data = layers$line, colour = "orange"),
      ggplot2::scale_fill_viridis_c(chart$z_label %||% "Loss")
    )
}

# ggplot2 has no third axis, so the surface is projected as a wire frame.
draw_surface <- function(chart) {
  data <- chart$data
  unit <- lapply(data[c("x", "y", "z")], function(v) (v - min(v)) / max(diff(range(v)), 1e-300))
  data$across <- unit$x - 0.6 * unit$y
  data$up <- unit$z + 0.25 * unit$x + 0.45 * unit$y
  layers <- split(data, data$mark)
  ggplot2::ggplot(layers$grid, ggplot2::aes(.data$across, .data$up)) +
    ggplot2::geom_path(ggplot2::aes(group = .data$x, colour = .data$z)) +
    ggplot2::geom_path(ggplot2::aes(group = .data$y, colour = .data$z)) +
    ggplot2::geom_point(data = data[data$mark == "point", ]) +
    ggplot2::scale_colour_viridis_c() +
    ggplot2::labs(subtitle = sprintf("Rightward: %s. Leftward: %s.", chart$x_label, chart$y_label))
}
