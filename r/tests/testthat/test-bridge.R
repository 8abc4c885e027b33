test_that("every type crosses both ways with its missing values", {
  table <- tibble::tibble(
    whole = c(1L, NA, .Machine$integer.max),
    real = c(1.5, NA, 2^40),
    flag = c(TRUE, NA, FALSE),
    text = c("NA", NA, "Z\u00fcrich \u6771\u4eac"),
    level = factor(c("b", NA, "a"), c("b", "a", "unused")),
    rank = ordered(c("low", "high", NA), c("low", "high")),
    day = as.Date(c("2024-02-29", NA, "1899-12-31")),
    moment = as.POSIXct(c("2024-03-31 03:30:15", NA, "1969-01-01 00:00:00"), tz = "Europe/Paris")
  )
  names(table)[1] <- "\u00e2ge du conducteur"
  expect_identical(core("echo", list(value = table)), table)
  expect_identical(core("echo", list(value = table[1, ])), table[1, ])
})

test_that("Python sees missing values as missing, and large integers come back whole", {
  core("echo", list(value = 1))
  module <- reticulate::import("rsmtune.bridge", convert = FALSE)
  frame <- module$from_r(to_python(data.frame(a = c(1L, NA), b = c(NA, TRUE))))
  expect_equal(reticulate::py_to_r(frame$isna()$sum()$tolist()), c(1, 1))
  wide <- reticulate::py_eval("{'n': 2**40}", convert = FALSE)
  expect_equal(core("echo", list(value = wide))$n, 2^40)
})

test_that("R's arguments and their defaults keep in step with Python's", {
  core("echo", list(value = 1))
  python <- reticulate::import("rsmtune")
  inspect <- reticulate::import("inspect")
  python_only <- c("RSMSampler", "RSMSearchCV", "RSMSearcher", "Result", grep("Error$", names(python), value = TRUE))
  for (name in setdiff(names(python), python_only)) {
    twin <- intersect(c(name, paste0("rt_", name)), getNamespaceExports("rsmtune"))
    expect_length(twin, 1)
    parameters <- reticulate::import_builtins()$dict(inspect$signature(python[[name]])$parameters)
    parameters[c("fold_features", "installed", if (name == "load") "folder")] <- NULL
    own <- formals(twin)
    if (name == "fit_surface") own$data <- NULL
    # Python takes a study's arguments by name alone. R takes them by position too, so new ones go last.
    in_order <- if (name %in% c("tune", "auto", "factorial_cv")) sort else identity
    expect_equal(in_order(sub("^[.]{3}$", "arguments", names(own))), in_order(names(parameters)), info = name)
    for (argument in names(own)[nzchar(as.character(own))]) {
      expect_equal(unlist(parameters[[argument]]$default), eval(own[[argument]]), info = argument)
    }
  }
})

test_that("the declared Python packages are pyproject.toml's", {
  text <- paste(readLines(in_checkout("pyproject.toml")), collapse = "\n")
  declared <- reticulate::import("tomllib")$loads(text)$project$dependencies
  expect_setequal(unlist(python_requirements, use.names = FALSE), declared)
  expect_true(satisfies("numpy>=2.0,<2.6", "2.5.5"))
  expect_false(satisfies("numpy>=2.0,<2.6", "2.6.0rc1"))
})

test_that("nothing in base R, tidymodels or rsm is masked", {
  packages <- c(
    "base", "stats", "utils", "graphics", "methods", "broom", "dials", "dplyr", "ggplot2", "infer",
    "parsnip", "purrr", "stacks", "workflowsets", "recipes", "rsample", "tibble", "tidyr", "tune",
    "workflows", "yardstick"
  )
  ours <- getNamespaceExports("rsmtune")
  for (package in Filter(function(name) nzchar(system.file(package = name)), packages)) {
    for (name in intersect(ours, getNamespaceExports(package))) {
      expect_identical(getExportedValue("rsmtune", name), getExportedValue(package, name))
    }
  }
  rsm <- readLines(in_checkout("shared-tests", "cases", "rsm-exports.txt"))
  expect_length(intersect(ours, rsm), 0)
})

test_that("errors are classed conditions, blamed on the user's call", {
  error <- expect_error(rt_tune(MASS::Boston, "mdev"), "Did you mean 'medv'", class = "rsmtune_input_error")
  expect_equal(error$call[[1]], quote(rt_tune))
  expect_error(Real(2, 1), "low < high", class = "rsmtune_input_error")
  broken <- function(settings) stop("no licence")
  space <- list(x = Real(0, 1))
  expect_error(minimize(broken, space, progress = FALSE), "no licence", class = "rsmtune_study_error")
})
