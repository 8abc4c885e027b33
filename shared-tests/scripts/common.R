# Writes a file of cases: each has the arguments of a call, and what R's own tools answer.
# What is in `...` belongs to every case.
write_cases <- function(name, cases, tolerance, packages, ...) {
  versions <- vapply(packages, function(package) as.character(utils::packageVersion(package)), "")
  stored <- list(computed_with = as.list(versions), tolerance = tolerance, cases = cases, ...)
  path <- file.path("shared-tests", "cases", paste0(name, ".json"))
  jsonlite::write_json(stored, path, auto_unbox = TRUE, digits = I(15), dataframe = "columns")
}
