#' Minimise a noisy function
#'
#' @param objective A function of a named list of settings, which returns a loss or one a fold. An
#'   error or `NA` is recorded as a failed run. With one a fold, the [verdict][verdicts] also allows for
#'   how the gain varies among the folds.
#' @param space A named list of [factors], or `dials::parameters()`.
#' @param budget The most runs, confirmation included: 40 by default, or the full designs for the
#'   classical strategy.
#' @param seed Decides the design and, on a table, the splits and the fits.
#' @param strategy,options `"sequential"` or `"classical"`, and a named list of that strategy's
#'   [own settings][strategies].
#' @param tolerance A gain too small to matter. If given, the search stops once no larger one is
#'   plausible.
#' @param out A folder for the journal and the result. The same call resumes there.
#' @param progress Show the plan and the progress.
#' @return An `rsmtune_result`; see [results].
#' @examples
#' loss <- function(s) (log10(s$rate) + 1)^2 + (s$depth - 6)^2 / 10 + rnorm(1, sd = 0.02)
#' minimize(loss, list(rate = Real(1e-3, 1, log = TRUE), depth = Integer(2, 8)), budget = 20)
#' @export
minimize <- function(objective, space, budget = NULL, seed = 0, strategy = "sequential",
                     options = NULL, tolerance = NULL, out = NULL, progress = TRUE) {
  if (!is.null(out)) out <- full_path(out, "out")
  space <- as_space(space)
  new_result(core("minimize", given_arguments()))
}

#' Ask and tell
#'
#' A search whose runs you make yourself. A study changes in place, and survives `saveRDS()`.
#'
#' @inheritParams minimize
#' @return An `rsmtune_study`, with these functions:
#'
#' * `$ask()`: a tibble of the trials that await a loss, with `run`, `stage`, `seed` and the
#'   factors. It has no rows when the search is over.
#' * `$tell(trial, loss)`: gives the losses of that tibble's rows, or of run numbers. `NA` marks a
#'   failed run.
#' * `$add(settings, loss)`: starts from a run made earlier.
#' * `$sync_sheet(path)`: reads the losses filled into a CSV run sheet, adds the next batch to it,
#'   and returns how many runs await a loss.
#' * `$plan()`, `$runs()`, `$done()` and `$result()`.
#' @examples
#' study <- Study(list(x = Real(-1, 1)), budget = 12)
#' while (!study$done()) {
#'   trials <- study$ask()
#'   study$tell(trials, (trials$x - 0.5)^2)
#' }
#' select_best(study$result())
#' @export
Study <- function(space, budget = NULL, seed = 0, strategy = "sequential", options = NULL,
                  tolerance = NULL) {
  space <- as_space(space)
  arguments <- given_arguments()
  history <- list()
  handle <- core("Study", arguments)
  live <- function() {
    if (reticulate::py_is_null_xptr(handle)) {
      handle <<- core("replay", list(arguments = named(arguments), history = history))
    }
    handle
  }
  record <- function(method, ...) {
    value <- core_method(live(), method, list(...), call = rlang::caller_env())
    history[[length(history) + 1]] <<- list(method = method, arguments = list(...))
    invisible(value)
  }
  get <- function(name) core("get", list(on = live(), name = name))
  structure(class = "rsmtune_study", list(
    ask = function() get("waiting"),
    tell = function(trial, loss, seconds = 0) {
      numbers <- if (is.data.frame(trial)) trial$run else trial
      record("tell", trial = listed(numbers), loss = listed(loss), seconds = seconds)
    },
    add = function(settings, loss) record("add", settings = as.list(settings), loss = loss),
    sync_sheet = function(path) {
      core_method(live(), "sync_sheet", list(path = full_path(path)))
    },
    plan = function() unlist(get("plan")),
    runs = function() get("runs"),
    done = function() get("done"),
    result = function() new_result(core_method(live(), "result"))
  ))
}

#' @export
print.rsmtune_study <- function(x, ...) {
  cat(sprintf("A study with %d of at most %d runs told\n", nrow(x$runs()), sum(x$plan())))
  invisible(x)
}
