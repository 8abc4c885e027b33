# rsm's further analyses, on simulated runs in natural units. Each case names our counterpart.
# nolint start: object_usage_linter. It cannot see what these packages attach.
library(rsm)
source("shared-tests/scripts/common.R")

space <- list(time = c(20, 40), heat = c(150, 170), feed = c(1, 2))
coding <- list(x1 ~ (time - 30) / 10, x2 ~ (heat - 160) / 10, x3 ~ (feed - 1.5) / 0.5)
natural <- function(design) as.data.frame(decode.data(design))[names(space)]

corners <- cube(3, n0 = 3, coding = coding, randomize = FALSE)
design <- djoin(corners, star(n0 = 2, randomize = FALSE), dupe(corners, randomize = FALSE))
set.seed(2)
design$age <- round(runif(nrow(design), 1, 9), 1)
design$y <- round(with(design, {
  50 + as.integer(Block) + age / 3 + x1 - 2 * x2 - x1^2 - 0.05 * x2^2 - 2 * x3^2 + x1 * x3 +
    rnorm(nrow(design), sd = 0.2)
}), 4)
runs <- cbind(natural(design), day = as.integer(design$Block), age = design$age, y = design$y)
new <- data.frame(time = c(25, 47), heat = c(151, 160), feed = c(2, 0.9), day = c(2, 3), age = c(2, 5))
coded_new <- cbind(val2code(new[1:3], coding), Block = factor(new$day), age = new$age)

full <- rsm(y ~ Block + age + SO(x1, x2, x3), design)
partial <- rsm(y ~ Block + age + FO(x1, x2, x3) + TWI(x1, x3) + PQ(x1, x3), design)
plane <- rsm(y ~ Block + age + FO(x1, x2, x3), design)
quietly <- function(value) {
  utils::capture.output(suppressMessages(force(value)))
  value
}
table_of <- function(fit) unname(as.matrix(as.data.frame(summary(fit)$lof)))
path_of <- function(path) unname(as.matrix(path[c("x1", "x2", "x3")]))
# rsm rounds a path to three decimals.
analysis <- function(method, expected, arguments = NULL, part = NULL, model = NULL, tolerance = NULL) {
  Filter(
    length,
    list(method = method, arguments = arguments, part = part, model = model, expected = expected, tolerance = tolerance)
  )
}
variance_columns <- c("df", "sum_squares", "mean_square", "f_value", "p_value")
interval <- function(kind) unname(predict(full, coded_new, interval = kind, level = 0.9))
along <- path_of(quietly(canonical.path(full, which = 3, dist = c(-1, 1), threshold = 0)))

write_cases("analyses", runs = runs, space = space, new = new, tolerance = 1e-7, packages = "rsm", list(
  summary = analysis("anova", table_of(full), part = variance_columns),
  partial_model = analysis(
    "anova", table_of(partial), part = variance_columns, model = list(terms = c("time:feed", "time^2", "feed^2"))
  ),
  confint = analysis("confint", unname(confint(full, level = 0.9)), list(level = 0.9), c("conf_low", "conf_high")),
  residuals = analysis("residuals", unname(residuals(full))),
  standardised = analysis("residuals", unname(rstandard(full)), list(standardised = TRUE)),
  covariance = analysis("covariance", unname(vcov(full))),
  confidence = analysis(
    "predict", interval("confidence"), list(interval = "confidence", level = 0.9),
    c("predicted", "conf_low", "conf_high")
  ),
  prediction = analysis(
    "predict", interval("prediction"), list(interval = "prediction", level = 0.9),
    c("predicted", "conf_low", "conf_high")
  ),
  xs = analysis("canonical", unname(code2val(xs(full, threshold = 0), coding)), part = "stationary_point_natural"),
  ridge = analysis("canonical", unname(quietly(xs(full, threshold = 0.3))), list(threshold = 0.3), "stationary_point"),
  ascent = analysis(
    "steepest_path", rbind(unname(code2val(5 * summary(plane)$sa, coding))), list(distances = 5, descent = FALSE),
    paste0(names(space), "_natural"), list(order = 1)
  ),
  ridge_ascent = analysis(
    "steepest_path", path_of(quietly(steepest(full, dist = 1:2))), list(distances = 1:2, descent = FALSE), names(space),
    tolerance = 5e-3
  ),
  # The sign of an axis is arbitrary, and ours has its largest entry positive.
  canonical_path = analysis(
    "canonical_path", along[order(along[, 3]), ], list(distances = c(-1, 1)), names(space), tolerance = 1e-3
  )
))

step <- function(call, ...) list(call = call, arguments = if (...length()) list(...))
grown <- function(expected, ...) list(steps = list(...), expected = unname(data.matrix(expected)))
blocked <- function(design) cbind(natural(design), design$Block)
half <- cube(2, generators = x3 ~ x1 * x2, n0 = 0, coding = coding, randomize = FALSE)
start <- step("factorial", factors = space, center = 3)
fraction <- step("factorial", factors = space, runs = 4)
in_blocks <- function(design) {
  design <- as.data.frame(design)
  design[c(grep("^x", names(design), value = TRUE), "Block")]
}
sizes <- function(design) design[c("n.c", "blks.c", "n0.c", "wbr.s", "n0.s", "N", "alpha.rot", "alpha.orth")]
# Which block of a Box-Behnken design is which is arbitrary, so its variance function stands for it.
variance_of <- function(design, model) varfcn(design, model, dist = c(0, 0.7, 1.5), plot = FALSE)

write_cases("growing", tolerance = 1e-8, packages = "rsm", list(
  star = grown(blocked(djoin(corners, star(n0 = 2, randomize = FALSE))), start, step("add_star", center = 2)),
  replicated_star = grown(
    blocked(djoin(corners, star(n0 = 1, reps = 2, alpha = "rotatable", randomize = FALSE))),
    start, step("add_star", center = 1, replicates = 2, alpha = "rotatable")
  ),
  dupe = grown(blocked(djoin(corners, dupe(corners, randomize = FALSE))), start, step("add_replicate")),
  foldover = grown(blocked(djoin(half, foldover(half, randomize = FALSE))), fraction, step("add_foldover")),
  one_folded = grown(
    blocked(djoin(half, foldover(half, "x2", randomize = FALSE))), fraction, step("add_foldover", factors = "heat")
  ),
  val2code = grown(val2code(natural(corners), coding), start, step("to_coded")),
  recode = grown(
    as.data.frame(recode.data(corners, formulas = c(x1 ~ (time - 10) / 5, coding[-1])))[c("x1", "x2", "x3")],
    start, step("with_coding", space = modifyList(space, list(time = c(5, 15)))), step("to_coded")
  ),
  spherical = grown(
    natural(ccd(3, n0 = c(2, 0), alpha = "spherical", coding = coding, randomize = FALSE, oneblock = TRUE)),
    step("central_composite", factors = space, alpha = "spherical", center = 2)
  ),
  blocked_cube = grown(
    in_blocks(ccd(3, blocks = Block ~ x1 * x2 * x3, n0 = c(2, 3), randomize = FALSE)),
    step("central_composite", factors = 3, alpha = "orthogonal", center = c(2, 3), blocks = 2)
  ),
  varfcn = grown(
    variance_of(bbd(3, n0 = 3, randomize = FALSE), ~ SO(x1, x2, x3)),
    step("box_behnken", factors = 3, center = 3), step("prediction_variance", distances = c(0, 0.7, 1.5))
  ),
  three_blocks = grown(
    variance_of(bbd(4, n0 = 2, randomize = FALSE), ~ Block + SO(x1, x2, x3, x4)),
    step("box_behnken", factors = 4, center = 2, blocks = 3), step("prediction_variance", distances = c(0, 0.7, 1.5))
  ),
  two_blocks = grown(
    variance_of(bbd(5, n0 = 2, randomize = FALSE), ~ Block + SO(x1, x2, x3, x4, x5)),
    step("box_behnken", factors = 5, center = 2, blocks = 2), step("prediction_variance", distances = c(0, 0.7, 1.5))
  ),
  ccd_pick = grown(
    sizes(
      ccd.pick(
        5, n.c = c(8, 16), n0.c = 1:3, blks.c = c(1, 2), n0.s = 1:3, wbr.s = 1:2, best = NULL, restrict = "N <= 50"
      )
    ),
    step(
      "composite_choices", factors = 5, corners = c(8, 16), blocks = 1:2, star_replicates = 1:2, most_center = 3,
      most_runs = 50
    )
  )
))
# nolint end
