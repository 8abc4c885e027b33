test_that("designs equal rsm's", {
  sorted <- function(x) x[do.call(order, as.data.frame(round(x, 8))), ]
  for_each_case("designs", function(case, tolerance) {
    design <- do.call(sub("^factorial", "rt_factorial", case$call), case$arguments)
    points <- as.matrix(design[names(design) != "block"])
    expect_close(sorted(points), sorted(case$points), tolerance)
  })
})

test_that("surfaces equal rsm's", {
  for_each_case("surfaces", function(case, tolerance) {
    case$arguments$runs <- as.data.frame(case$arguments$runs)
    fit <- do.call(fit_surface, case$arguments)
    expect_equal(tidy(fit)$term, case$terms)
    expect_close(tidy(fit)[-1], case$coefficients, tolerance)
    lack <- lack_of_fit(fit)[c("df", "sum_squares", "f.value", "p.value")]
    expect_close(lack, case$lack_of_fit, tolerance)
    expect_close(steepest_path(fit, case$distances)[2:4], case$path, case$path_tolerance)
    if (is.null(case$kind)) {
      expect_close(curvature(fit)$f.value, case$curvature_f, tolerance)
    } else {
      shape <- rt_canonical(fit)
      expect_equal(shape$kind, case$kind)
      expect_close(shape$stationary_point, case$stationary_point, tolerance)
      expect_close(shape$eigenvalues, case$eigenvalues, tolerance)
    }
  })
})

test_that("GLMs equal glm's", {
  for_each_case("glms", function(case, tolerance) {
    rows <- as.data.frame(case$rows)
    model <- GLM(case$formula, family = case$family)
    vectors <- lapply(case$roles, function(name) rows[[name]])
    fitted <- do.call(fit, c(list(model, rows[c("age", "area")], rows[[case$target]]), vectors))
    expect_close(coef(fitted), case$coefficients, tolerance)
  })
})

test_that("formulas mean what they mean to glm", {
  for_each_case("formulas", function(case, tolerance) {
    rows <- as.data.frame(case$rows)
    fitted <- fit(GLM(as.formula(paste("~", case$formula)), family = gaussian), rows[1:3], rows$size)
    expect_close(suppressWarnings(predict(fitted, as.data.frame(case$new))), case$predicted, tolerance)
  })
})

test_that("rsample's folds give the RMSEs of R's own catboost", {
  set.seed(1)
  split <- rsample::initial_split(MASS::Boston, strata = medv, prop = 0.6)
  folds <- rsample::vfold_cv(rsample::training(split), v = 5, strata = medv)
  for_each_case("boston", function(case, tolerance) {
    grid <- as.data.frame(case$grid)
    result <- factorial_cv(split, medv ~ ., grid, folds = folds, params = case$params, progress = FALSE)
    expect_lte(max(abs(result$scores$rmse - as.vector(t(case$rmse)))), tolerance)
    test <- rsample::testing(split)
    expect_warning(predicted <- predict(result, test), "outside the training range")
    expect_equal(result$test$rmse, sqrt(mean((test$medv - predicted$.pred)^2)))
  })
})
