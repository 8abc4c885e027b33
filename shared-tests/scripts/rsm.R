# Designs and surface analyses by rsm and lm.
# nolint start: object_usage_linter. It cannot see what these packages attach.
library(rsm)
source("shared-tests/scripts/common.R")

points <- function(design) {
  design <- as.data.frame(design)
  unname(as.matrix(design[grep("^x[0-9]", names(design))]))
}
composite <- function(...) points(ccd(..., randomize = FALSE, oneblock = TRUE))
design_case <- function(call, arguments, expected) {
  list(call = call, arguments = arguments, points = expected)
}

designs <- list(
  full = design_case("factorial", list(factors = 3, center = 2), points(cube(3, n0 = 2, randomize = FALSE))),
  half = design_case(
    "factorial", list(factors = 5, resolution = 5),
    points(cube(4, generators = x5 ~ x1 * x2 * x3 * x4, n0 = 0, randomize = FALSE))
  ),
  rotatable = design_case("central_composite", list(factors = 3), composite(3, n0 = c(4, 0), alpha = "rotatable")),
  face = design_case(
    "central_composite", list(factors = 4, alpha = "face"),
    composite(4, n0 = c(4, 0), alpha = "faces")
  ),
  inscribed = design_case(
    "central_composite", list(factors = 3, alpha = "inscribed"),
    composite(3, n0 = c(4, 0), alpha = "rotatable", inscribed = TRUE)
  ),
  orthogonal_blocks = design_case(
    "central_composite", list(factors = 3, alpha = "orthogonal", center = c(4, 2)),
    composite(3, n0 = c(4, 2), alpha = "orthogonal")
  ),
  fractional_cube = design_case(
    "central_composite", list(factors = 5, resolution = 5),
    composite(4, generators = x5 ~ x1 * x2 * x3 * x4, n0 = c(4, 0), alpha = "rotatable")
  )
)
for (k in 3:7) {
  expected <- points(bbd(k, n0 = 3, block = FALSE, randomize = FALSE))
  designs[[paste0("box_behnken_", k)]] <- design_case("box_behnken", list(factors = k, center = 3), expected)
}
write_cases("designs", designs, 1e-9, "rsm")

surface_case <- function(runs, order, kind = NULL, blocked = FALSE) {
  model <- paste("y ~", if (blocked) "block +", if (order == 1) "FO" else "SO", "(x1, x2, x3)")
  fit <- rsm(as.formula(model), data = transform(runs, block = factor(block)))
  table <- coef(summary(fit))
  lack <- summary(fit)$lof
  distances <- c(0.5, 1, 1.5)
  utils::capture.output(path <- steepest(fit, dist = distances, descent = TRUE))
  case <- list(
    arguments = c(list(runs = runs, factors = c("x1", "x2", "x3"), order = order), if (blocked) list(block = "block")),
    terms = rownames(table),
    coefficients = unname(table),
    lack_of_fit = unname(unlist(lack["Lack of fit", c("Df", "Sum Sq", "F value", "Pr(>F)")])),
    distances = distances,
    # rsm rounds its paths to three decimals, and finds a ridge's radius only roughly.
    path = points(path),
    path_tolerance = 5e-3
  )
  if (order == 1) {
    centre <- with(runs, x1 == 0 & x2 == 0 & x3 == 0)
    squares <- stats::anova(lm(y ~ x1 + x2 + x3 + centre, runs))["centre", "Sum Sq"]
    return(c(case, list(curvature_f = squares / lack["Pure error", "Mean Sq"])))
  }
  shape <- canonical(fit, threshold = 0)
  c(case, list(kind = kind, stationary_point = unname(shape$xs), eigenvalues = shape$eigen$values))
}

set.seed(1)
respond <- function(design, truth, sd = 0.1) {
  runs <- stats::setNames(as.data.frame(points(design)), c("x1", "x2", "x3"))
  runs$block <- if (is.null(design$Block)) 1 else as.integer(design$Block)
  runs$y <- round(eval(substitute(truth), runs) + rnorm(nrow(runs), sd = sd), 6)
  runs
}
plane <- cube(3, n0 = 4, randomize = FALSE)
one <- ccd(3, n0 = c(3, 2), alpha = "rotatable", randomize = FALSE, oneblock = TRUE)
two <- ccd(3, n0 = c(3, 2), randomize = FALSE)
surfaces <- list(
  plane = surface_case(respond(plane, 5 + x1 - 2 * x2 + 0.5 * x3 + 0.4 * x1^2), 1),
  minimum = surface_case(respond(one, 3 + (x1 - 0.3)^2 + 2 * (x2 + 0.4)^2 + x3^2 + x1 * x3), 2, "minimum"),
  saddle = surface_case(respond(one, 3 + x1 + x1^2 - x2^2 + 0.6 * x2 + 0.5 * x3^2 + x2 * x3), 2, "saddle"),
  ridge = surface_case(respond(one, 3 + (x1 - x2 - 0.4)^2 + x3^2 + 0.2 * x1, sd = 0.005), 2, "ridge"),
  blocks = surface_case(respond(two, block + (x1 - 0.5)^2 + x2^2 + (x3 + 0.2)^2 + 0.1 * x1^3), 2, "minimum", TRUE)
)
write_cases("surfaces", surfaces, 1e-7, "rsm")
writeLines(sort(getNamespaceExports("rsm")), "shared-tests/cases/rsm-exports.txt")
# nolint end
