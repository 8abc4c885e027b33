# Starting Python and calling the core. Values cross as `bridge.py` describes.

# Kept equal to pyproject.toml's dependencies by a test.
python_requirements <- c(
  "catboost>=1.2.10,<2", "charset-normalizer>=3.4,<4", "filelock>=3.13", "formulaic>=1.1,<2",
  "jinja2>=3.1,<4", "joblib>=1.4,<2", "liac-arff>=2.5,<3", "lightgbm>=4.5,<5", "loky>=3.7,<4",
  "matplotlib>=3.8.4,<4", "numpy>=2.0.2,<2.6", "pandas>=2.2.2,<4", "pooch>=1.8,<2", "psutil>=5.9",
  "pyarrow>=18", "pydantic>=2.7,<3", "pyreadr>=0.5.9,<0.6", "pyreadstat>=1.2.7,<2",
  "python-calamine>=0.12,<1", "rich>=13", "scikit-learn>=1.6,<2", "scipy>=1.13,<2",
  "skops>=0.13,<1", "statsmodels>=0.14.4,<1", "tensorflow>=2.22,<2.23", "threadpoolctl>=3.5",
  "tomli-w>=1.0,<2", "typer>=0.16,<1", "xlsxwriter>=3.2,<4"
)

# `R CMD INSTALL .` on a checkout skips `cleanup`, so the core is copied here instead.
local({
  target <- Sys.getenv("R_PACKAGE_DIR")
  if (basename(target) == "rsmtune" && dir.exists("python/rsmtune")) {
    dir.create(file.path(target, "python"), showWarnings = FALSE)
    file.copy("python/rsmtune", file.path(target, "python"), recursive = TRUE)
  }
})

the <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  reticulate::py_require(python_requirements, python_version = ">=3.11,<3.14")
}

bridge <- function(call) {
  if (is.null(the$bridge)) {
    the$bridge <- tryCatch(
      {
        # The core stays on the path, where spawned workers look for it too.
        path <- reticulate::import("sys", convert = FALSE)$path
        path$insert(0L, system.file("python", package = "rsmtune"))
        reticulate::import("rsmtune.bridge")
      },
      error = function(error) {
        hint <- c(i = "Run `check_setup()` to see what is missing.")
        refuse(c("The Python core cannot start.", x = conditionMessage(error), hint), "setup", call)
      }
    )
  }
  the$bridge
}

refuse <- function(message, kind = "input", call = rlang::caller_env()) {
  rlang::abort(message, class = c(sprintf("rsmtune_%s_error", kind), "rsmtune_error"), call = call)
}

# Calls a function of the core, and raises its warnings and errors as R's own.
core <- function(name, arguments, call = rlang::caller_env()) {
  reply <- bridge(call)$call(name, to_python(named(arguments)))
  for (text in reply$warnings) rlang::warn(text, class = "rsmtune_warning")
  if (identical(reply$kind, "interrupt")) {
    message(reply$error)
    rlang::interrupt()
  }
  if (!is.null(reply$error)) refuse(reply$error, reply$kind, call)
  from_python(reply$value)
}

core_method <- function(on, name, arguments = list(), call = rlang::caller_env()) {
  core("method", list(on = on, name = name, arguments = named(arguments)), call)
}

# The arguments that the caller was given. Python owns the defaults of the others.
given_arguments <- function(frame = parent.frame(), caller = sys.function(sys.parent())) {
  names <- setdiff(names(formals(caller)), "...")
  is_given <- vapply(names, function(name) !eval(call("missing", as.name(name)), frame), NA)
  mget(names[is_given], frame)
}

#' Diagnose the set-up
#'
#' Shows which Python is in use and which of the core's packages it has. By default reticulate
#' installs them on first use. To use an environment of your own, name it in the environment
#' variable `RETICULATE_PYTHON` before the first call.
#'
#' @return Invisibly, a tibble with each `requirement`, the version `installed`, and whether it
#'   is `ok`.
#' @examples
#' check_setup()
#' @export
check_setup <- function() {
  config <- tryCatch(reticulate::py_config(), error = identity)
  if (inherits(config, "error")) {
    hint <- c(i = "Set RETICULATE_PYTHON to a Python 3.11 or later.")
    refuse(c("No Python could be started.", x = conditionMessage(config), hint), "setup")
  }
  metadata <- reticulate::import("importlib.metadata")
  versions <- vapply(sub("[<>].*", "", python_requirements), function(name) {
    tryCatch(metadata$version(name), error = function(error) NA_character_)
  }, "")
  report <- tibble::tibble(
    requirement = c("python>=3.11", python_requirements),
    installed = unname(c(as.character(config$version), versions))
  )
  report$ok <- unname(mapply(satisfies, report$requirement, report$installed))
  cat("Python:", config$python, "\n")
  print(report, n = Inf)
  wanting <- shQuote(intersect(report$requirement[!report$ok], python_requirements))
  if (all(report$ok)) {
    cat("Everything is in place.\n")
  } else if (report$ok[[1]]) {
    cat("To mend it, run:", config$python, "-m pip install", wanting, "\n")
  } else {
    cat("This Python is too old.\n")
  }
  invisible(report)
}

satisfies <- function(requirement, installed) {
  if (is.na(installed)) {
    return(FALSE)
  }
  version <- numeric_version(regmatches(installed, regexpr("^[0-9]+([.][0-9]+)*", installed)))
  limits <- strsplit(sub("^[^<>]*", "", requirement), ",")[[1]]
  all(vapply(limits, function(limit) {
    match.fun(gsub("[0-9.]", "", limit))(version, gsub("[<>=]", "", limit))
  }, NA))
}
