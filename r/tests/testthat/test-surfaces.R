test_that("rsm's further analyses have their counterparts", {
  for_each_case("analyses", function(case, tolerance) {
    model <- list(as.data.frame(case$runs), block = "day", covariates = "age", space = case$space)
    fit <- do.call(fit_surface, c(model, case$model))
    own <- c(list(fit), case$arguments)
    found <- switch(case$method,
      anova = anova(fit),
      confint = do.call(confint, own),
      covariance = vcov(fit),
      residuals = residuals(fit, if (length(case$arguments)) "standardised" else "response"),
      predict = do.call(predict, c(own, list(newdata = as.data.frame(case$new))))[1:3],
      canonical = do.call(rt_canonical, own)[[case$part]],
      do.call(case$method, own)[case$part]
    )
    known <- !is.na(case$expected)
    expect_close(as.matrix(found)[known], case$expected[known], case$tolerance)
  })
})

test_that("designs grow as rsm's do", {
  sorted <- function(x) x[do.call(order, as.data.frame(round(x, 8))), ]
  stored <- jsonlite::read_json(in_checkout("shared-tests", "cases", "growing.json"), TRUE, simplifyDataFrame = FALSE)
  for (case in stored$cases) {
    made <- list()
    for (step in case$steps) {
      made <- list(do.call(sub("^factorial", "rt_factorial", step$call), c(made, step$arguments)))
    }
    expect_close(sorted(as.matrix(made[[1]])), sorted(case$expected), stored$tolerance)
  }
})

reaction <- list(Time = c(80, 90), Temp = c(170, 180))

test_that("on ChemReact, a path leaves the design and predictions follow the block", {
  first <- fit_surface(Yield ~ FO(Time, Temp), rsm::ChemReact1, space = reaction)
  far <- steepest_path(first, 5, descent = FALSE)
  expect_equal(round(c(far$Time_natural, far$Temp_natural), 1), c(105.3, 189.5))
  both <- fit_surface(Yield ~ Block + SO(Time, Temp), data = rsm::ChemReact, space = reaction)
  at <- data.frame(as.list(rt_canonical(both)$stationary_point_natural), Block = c("B1", "B2"))
  expect_equal(round(predict(both, at)$.pred, 2), c(84.37, 79.91))
  expect_output(print(summary(both)), "Lack of fit.*maximum")
})

test_that("a formula means what it means to lm()", {
  runs <- rsm::ChemReact
  for (formula in c(Yield ~ Time + Temp, log(Yield) ~ Block + Time * Temp + I(Temp^2), Yield ~ .)) {
    expect_equal(fitted(fit_surface(formula, runs, space = reaction)), unname(fitted(lm(formula, runs))))
  }
  expect_equal(
    coef(fit_surface(Yield ~ Time + Temp, runs, order = 2)),
    coef(fit_surface(runs, Yield ~ FO(Time, Temp) + TWI(Time, Temp) + PQ(Time, Temp)))
  )
  expect_error(fit_surface(Yield ~ log(Time), runs), "cannot have the term")
  expect_error(fit_surface(Yield ~ Time + Time:Temp, runs), "Time:Temp")
})

test_that("a design keeps its coding while responses are added, and its plots show the fit", {
  runs <- add_star(rt_factorial(c(reaction, list(Feed = c(1, 2))), center = 2), center = 2)
  runs$y <- with(runs, Time * Temp / 100 + Feed^2)
  runs$cost <- runs$Time
  fit <- fit_surface(runs)
  withr::local_pdf(NULL)
  panels <- contour(fit, ~ Time + Temp, at = list(Feed = 1:2), image = TRUE)
  expect_equal(panels[[2]]$z, outer(panels[[2]]$x, panels[[2]]$y) / 100 + 4)
  expect_length(persp(fit), 3)
  expect_length(image(fit, c("Feed", "Time")), 1)
  tiles <- expect_no_warning(ggplot2::ggplot_build(autoplot(fit)))$data[[1]]
  expect_equal(nlevels(tiles$PANEL), 3)
  first <- tiles[tiles$PANEL == 1, ]
  expect_equal(first$ymax - first$ymin, rep(diff(sort(unique(first$y)))[[1]], nrow(first)))
  expect_no_error(ggplot2::ggplot_build(autoplot(fit, "surface", ~ Time + Temp, c(Feed = 1.1))))
  best <- best_compromise(list(fit, fit_surface(runs, "cost")), list(y = "maximize", cost = c(90, 85)))
  expect_equal(unlist(best[c("Time_natural", "Temp_natural")], use.names = FALSE), c(85, 180), tolerance = 1e-6)
})

test_that("designs and surfaces import only the packages that are declared for them", {
  code <- paste(
    "library(rsmtune); runs <- central_composite(list(a = c(1, 2), b = Integer(2, 9))); runs$y <- sin(1:12)",
    "fit <- fit_surface(runs); invisible(list(summary(fit), autoplot(fit), steepest_path(fit, 1)))",
    "cat(rsmtune:::the$declared, reticulate::py_eval('list(__import__(\"sys\").modules)'))",
    sep = "; "
  )
  loaded <- scan(
    text = system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(code)), TRUE, env = "R_TESTS="), what = "",
    quiet = TRUE
  )
  expect_equal(loaded[[1]], "designs")
  expect_length(intersect(loaded, c("studies", "sklearn", "matplotlib", "loky", "rich", "catboost", "tensorflow")), 0)
})

test_that("the installed vignettes are those of the sources", {
  for (source in list.files(in_checkout("vignettes"), "Rmd$", full.names = TRUE)) {
    expect_equal(
      readLines(in_checkout("inst", "doc", basename(source))), readLines(source), info = "Run `make vignettes`."
    )
  }
})
