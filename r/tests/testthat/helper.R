# Files outside the package are found through RSMTUNE_CHECKOUT, which `make test` sets.
in_checkout <- function(...) {
  root <- Sys.getenv("RSMTUNE_CHECKOUT")
  testthat::skip_if(!nzchar(root) && !nzchar(Sys.getenv("CI")), "RSMTUNE_CHECKOUT is not set")
  file.path(root, ...)
}

for_each_case <- function(name, check) {
  stored <- jsonlite::read_json(in_checkout("shared-tests", "cases", paste0(name, ".json")), TRUE)
  for (case in stored$cases) check(c(case, stored), stored$tolerance)
}

expect_close <- function(actual, expected, tolerance) {
  actual <- as.vector(as.matrix(actual))
  testthat::expect_length(actual, length(expected))
  testthat::expect_lte(max(abs(actual - as.vector(expected)) / pmax(abs(expected), 1)), tolerance)
}

small_factorial <- function(table = MASS::Boston, target = "medv", folds = 3, ...) {
  grid <- list(iterations = c(10, 30), depth = c(2, 3))
  rsmtune::factorial_cv(table, target, grid, folds = folds, progress = FALSE, ...)
}
