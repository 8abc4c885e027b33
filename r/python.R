# Starting Python and calling the core. Values cross as `bridge/values.py` describes.

# Each group is installed when a call first needs it. A test keeps them equal to pyproject.toml's.
python_requirements <- list(
  designs = c(
    "numpy>=2.0.2,<2.6", "pandas>=2.2.2,<4", "scipy>=1.13,<2", "statsmodels>=0.14.4,<1",
    # pandas looks for pyarrow only once, when it is imported.
    "pyarrow>=18"
  ),
  studies = c(
    "charset-normalizer>=3.4,<4", "filelock>=3.13", "formulaic>=1.1,<2", "jinja2>=3.1,<4",
    "joblib>=1.4,<2", "liac-arff>=2.5,<3", "lightgbm>=4.5,<5", "loky>=3.7,<4", "matplotlib>=3.8.4,<4",
    "pooch>=1.8,<2", "psutil>=5.9", "pydantic>=2.7,<3", "pyreadr>=0.5.9,<0.6", "pyreadstat>=1.2.7,<2",
    "python-calamine>=0.12,<1", "rich>=13", "scikit-learn>=1.6,<2", "skops>=0.13,<1",
    "threadpoolctl>=3.5", "tomli-w>=1.0,<2", "typer>=0.16,<1", "xlsxwriter>=3.2,<4"
  ),
  catboost = "catboost>=1.2.10,<2",
  numba = "numba>=0.62,<1",
  tensorflow = "tensorflow>=2.22,<2.23"
)
optional_requirements <- list(optuna = "optuna>=4,<6")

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
  # Once Python runs, declaring a package installs it at once, and loading must not do that.
  if (!reticulate::py_available()) {
    reticulate::py_require(python_version = ">=3.11,<3.14")
    declare("designs")
  }
  register_engines()
}

package_name <- function(requirement) sub("[^[:alnum:]._-].*", "", requirement)

# Asks reticulate for some groups of packages. Returns whether any had not been asked for yet.
declare <- function(groups) {
  known <- c(python_requirements, optional_requirements)
  groups <- setdiff(intersect(groups, names(known)), the$declared)
  wanted <- unlist(known[groups], use.names = FALSE)
  is_running <- reticulate::py_available()
  # reticulate would drop the whole list if it put new bounds on a package of a running Python.
  if (is_running) wanted <- wanted[!package_name(wanted) %in% package_name(reticulate::py_require()$packages)]
  if (length(wanted)) reticulate::py_require(wanted)
  if (length(wanted) && is_running && is_managed()) use_new_environment()
  the$declared <- c(the$declared, groups)
  length(groups) > 0
}

is_managed <- function() isTRUE(reticulate::py_config()$ephemeral)

# More packages come as a new environment, in which the workers must start too.
use_new_environment <- function() {
  python <- reticulate::py_config()$python
  reticulate::py_set_attr(reticulate::import("sys"), "executable", python)
  reticulate::import("multiprocessing")$set_executable(python)
  reticulate::import("importlib")$invalidate_caches()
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
core <- function(name, arguments, call = rlang::caller_env(), needs = "studies") {
  sent <- to_python(named(arguments), call)
  declare(c("designs", needs))
  reply <- bridge(call)$call(name, sent, needs)
  # The core asks for a large package before it starts any long work.
  while (!is.null(reply$package) && declare(reply$package)) reply <- bridge(call)$call(name, sent, needs)
  for (text in reply$warnings) rlang::warn(text, class = "rsmtune_warning")
  if (identical(reply$kind, "interrupt")) {
    message(reply$error)
    rlang::interrupt()
  }
  if (!is.null(reply$error)) refuse(reply$error, reply$kind, call)
  from_python(reply$value)
}

core_method <- function(on, name, arguments = list(), call = rlang::caller_env(), needs = "studies") {
  core("method", list(on = on, name = name, arguments = named(arguments)), call, needs)
}

# A result or a fitted model as Python has it. The last few stay open, since opening one takes time.
opened <- function(x, call = rlang::caller_env()) {
  kinds <- c("rsmtune_result", "rsmtune_combination", "rsmtune_model")
  if (!inherits(x, kinds)) refuse("This is no result or model of rsmtune.", call = call)
  if (is.null(x$bytes)) refuse("The model is not fitted; call `fit()` first.", call = call)
  parts <- if (inherits(x, "rsmtune_model")) x[c("kind", "arguments")] else list(trusted = as.list(x$trusted))
  parts$packed <- x$bytes
  key <- rlang::hash(parts)
  if (is.null(the$opened[[key]])) {
    handle <- core(if (inherits(x, "rsmtune_model")) "open_model" else "open_result", parts, call)
    the$opened <- c(utils::tail(the$opened, 3), stats::setNames(list(handle), key))
  }
  tagged("opened", handle = the$opened[[key]])
}

# A path as Python needs it.
full_path <- function(path, name = "path", call = rlang::caller_env()) {
  if (!rlang::is_string(path) || !nzchar(path)) refuse(sprintf("`%s` must be one path, as a text.", name), call = call)
  normalizePath(path, mustWork = FALSE)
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
#' installs each when a call first needs it: about 0.5 GB for designs and surfaces, a little more for
#' studies, and CatBoost, numba and TensorFlow only where they are used.
#' To use an environment of your own,
#' name it in the environment variable `RETICULATE_PYTHON` before the first call.
#'
#' @return Invisibly, a tibble with each `requirement`, what it is `needed_for`, the version
#'   `installed`, and whether it is `ok`.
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
  requirements <- unlist(python_requirements, use.names = FALSE)
  versions <- vapply(package_name(requirements), function(name) {
    tryCatch(metadata$version(name), error = function(error) NA_character_)
  }, "")
  report <- tibble::tibble(
    requirement = c("python>=3.11", requirements),
    needed_for = c("designs", rep(names(python_requirements), lengths(python_requirements))),
    installed = unname(c(as.character(config$version), versions))
  )
  comes_later <- is_managed() & is.na(report$installed) & !report$needed_for %in% the$declared
  report$ok <- comes_later | unname(mapply(satisfies, report$requirement, report$installed))
  cat("Python:", config$python, "\n")
  print(report, n = Inf)
  wanting <- shQuote(intersect(report$requirement[!report$ok], requirements))
  if (all(report$ok)) {
    cat(if (any(comes_later)) "The rest is installed when it is first needed.\n" else "Everything is in place.\n")
  } else if (is_managed()) {
    cat("Python was started with other versions. Restart R, and load rsmtune before using reticulate.\n")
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
