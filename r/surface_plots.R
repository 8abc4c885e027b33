#' Plot a response surface
#'
#' Draws a panel for each pair of factors and each slice, in natural units where the fit has a coding.
#' `contour()`, `image()` and `persp()` use R's own graphics, and `autoplot()` gives a ggplot. Points are the
#' runs that lie in the slice.
#'
#' @param x,object From [fit_surface()].
#' @param factors The factors whose pairs are drawn, as names or as a formula such as `~ x1 + x2`. By
#'   default they are all.
#' @param at A named list or vector: the value at which a factor that is on no axis is held, or several
#'   values for several slices. They are in the units of the runs. The default is the centre.
#' @param type `"contour"`, `"surface"` or `"residuals"`.
#' @param image Colour the contour plot.
#' @param ... Arguments of R's own plotting function. For `autoplot()`, it must be empty.
#' @return A ggplot; or, invisibly, a list with each panel's `x`, `y` and `z`.
#' @examples
#' runs <- box_behnken(3)
#' runs$y <- with(runs, (x1 - 0.5)^2 + x2^2 + x1 * x3 + rnorm(16, sd = 0.05))
#' fit <- fit_surface(runs)
#' contour(fit, ~ x1 + x2, at = list(x3 = c(-1, 1)))
#' persp(fit, ~ x1 + x2)
#' autoplot(fit)
#' @name surface_plots
NULL

surface_charts <- function(fit, kind, factors, at, call = rlang::caller_env()) {
  if (rlang::is_formula(factors)) factors <- all.vars(factors)
  analyse(fit, "charts", list(kind = kind, factors = factors, at = if (length(at)) as.list(at)), call)
}

# Draws each chart with a function of its grid, its labels and its runs.
draw_panels <- function(charts, draw) {
  if (length(charts) > 1) withr::local_par(mfrow = rev(grDevices::n2mfrow(length(charts))))
  invisible(lapply(charts, function(chart) {
    rows <- chart$data[chart$data$mark == "grid", ]
    grid <- list(x = unique(rows$x), y = unique(rows$y))
    grid$z <- matrix(rows$z, length(grid$x))
    draw(grid, list(main = chart$title, xlab = chart$x_label, ylab = chart$y_label), chart)
    grid
  }))
}

draw_runs <- function(chart) {
  graphics::points(chart$data[chart$data$mark == "point", c("x", "y")], pch = 21, bg = "white")
}

#' @rdname surface_plots
#' @export
contour.rsmtune_surface <- function(x, factors = NULL, at = NULL, image = FALSE, ...) {
  draw_panels(surface_charts(x, "contour", factors, at), function(grid, labels, chart) {
    if (image) do.call(graphics::image, c(grid, labels, list(col = grDevices::hcl.colors(40))))
    do.call(graphics::contour, utils::modifyList(c(grid, labels, add = image), list(...)))
    draw_runs(chart)
  })
}

#' @rdname surface_plots
#' @export
image.rsmtune_surface <- function(x, factors = NULL, at = NULL, ...) {
  draw_panels(surface_charts(x, "contour", factors, at), function(grid, labels, chart) {
    do.call(graphics::image, utils::modifyList(c(grid, labels, list(col = grDevices::hcl.colors(40))), list(...)))
    draw_runs(chart)
  })
}

#' @rdname surface_plots
#' @export
persp.rsmtune_surface <- function(x, factors = NULL, at = NULL, ...) {
  draw_panels(surface_charts(x, "surface", factors, at), function(grid, labels, chart) {
    # Each facet takes the colour of its first corner.
    heights <- cut(grid$z[-1, -1], 40, labels = FALSE)
    view <- list(
      zlab = chart$z_label, theta = -30, phi = 25, ticktype = "detailed", col = grDevices::hcl.colors(40)[heights]
    )
    do.call(graphics::persp, utils::modifyList(c(grid, labels, view), list(...)))
  })
}

#' @rdname surface_plots
#' @export
autoplot.rsmtune_surface <- function(object, type = "contour", factors = NULL, at = NULL, ...) {
  rlang::check_dots_empty()
  charts <- surface_charts(object, type, factors, at)
  if (length(charts) == 1) {
    return(draw_chart(charts[[1]]))
  }
  if (type == "surface") refuse("`autoplot()` draws one surface. Name two `factors` and one slice, or use `persp()`.")
  panels <- vapply(
    charts, function(chart) sprintf("%s\n%s across, %s up", chart$title, chart$x_label, chart$y_label), ""
  )
  rows <- Map(function(chart, panel) tibble::add_column(chart$data, panel = factor(panel, panels)), charts, panels)
  joined <- utils::modifyList(charts[[1]], list(title = NULL, x_label = NULL, y_label = NULL))
  joined$data <- do.call(rbind, rows)
  draw_chart(joined) + ggplot2::facet_wrap(ggplot2::vars(.data$panel), scales = "free")
}
