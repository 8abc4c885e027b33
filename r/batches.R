# Scoring the core's batches with `tune::tune_grid()`, and joining them into one `tune_results`.

#' Control the tuning of a workflow
#'
#' How [tune_rsm()] and [tune_factorial()] are carried out. They also take tune's `control_grid()` and
#' `control_bayes()`, and stacks' `control_stack_grid()`.
#'
#' @param verbose,verbose_iter Report each fit; and each batch, with the best value so far.
#' @param time_limit The minutes after which no further batch is begun.
#' @param save_pred,save_workflow,extract,pkgs,event_level,allow_par,parallel_over,backend_options As in
#'   [tune::control_grid()].
#' @return A list of class `control_rsm`.
#' @examples
#' control_rsm(save_pred = TRUE, verbose_iter = TRUE)
#' @export
control_rsm <- function(verbose = FALSE, verbose_iter = FALSE, time_limit = NA, save_pred = FALSE,
                        save_workflow = FALSE, extract = NULL, pkgs = NULL, event_level = "first",
                        allow_par = TRUE, parallel_over = NULL, backend_options = NULL) {
  if (!rlang::is_bool(verbose_iter)) refuse("`verbose_iter` must be TRUE or FALSE.")
  if (length(time_limit) != 1 || !is.na(time_limit) && !(is.numeric(time_limit) && time_limit > 0)) {
    refuse("`time_limit` must be a positive number of minutes, or NA.")
  }
  control <- tune::control_grid(
    verbose = verbose, save_pred = save_pred, save_workflow = save_workflow, extract = extract, pkgs = pkgs,
    event_level = event_level, allow_par = allow_par, parallel_over = parallel_over, backend_options = backend_options
  )
  own <- list(verbose_iter = verbose_iter, time_limit = time_limit)
  structure(c(unclass(control), own), class = c("control_rsm", class(control)))
}

as_workflow <- function(model, preprocessor, call = rlang::caller_env()) {
  if (rlang::is_missing(preprocessor) || !tune::is_preprocessor(preprocessor)) {
    refuse("After a model, give a formula or a recipe, and then the resamples.", call = call)
  }
  workflows::workflow(preprocessor, model)
}

refuse_object <- function(object, call = rlang::caller_env()) {
  hint <- c(i = "For a table of policies, use `rt_tune()`, `auto()` or `factorial_cv()`.")
  refuse(c(sprintf("`object` must be a workflow or a parsnip model, not a %s.", class(object)[[1]]), hint), call = call)
}

# All that scoring a grid needs, checked as tune checks it. Parameters in `gridded` need no range.
new_scoring <- function(workflow, resamples, param_info, metrics, eval_time, seed, control, gridded, call) {
  if (!inherits(control, c("control_grid", "control_bayes", "control_sim_anneal"))) {
    refuse("`control` must come from `control_rsm()` or `tune::control_grid()`.", call = call)
  }
  if (!is.null(param_info) && !inherits(param_info, "parameters")) {
    refuse("`param_info` must come from `extract_parameter_set_dials()` or `dials::parameters()`.", call = call)
  }
  if (inherits(metrics, "metric")) metrics <- metric_set_of(metrics)
  tune::check_rset(resamples)
  tune::check_workflow(workflow, call = call)
  metrics <- tune::check_metrics_arg(metrics, workflow, call = call)
  eval_time <- tune::check_eval_time_arg(eval_time, metrics, call = call)
  target <- as.list(tune::first_metric(metrics))
  target$time <- tune::first_eval_time(metrics, metric = target$metric, eval_time = eval_time, call = call)
  if (is.null(seed)) seed <- c(control$seed, sample.int(1e5, 1))[[1]]
  list(
    workflow = workflow, resamples = resamples, metrics = metrics, eval_time = eval_time, target = target,
    parameters = tuned_parameters(workflow, resamples, param_info, gridded, call), seed = seed,
    control = do.call(control_rsm, unclass(control)[intersect(names(control), names(formals(control_rsm)))])
  )
}

metric_set_of <- function(metric) {
  named_metric <- yardstick_metrics(metric)
  eval(rlang::call2(yardstick::metric_set, as.name(names(named_metric))), named_metric)
}

# The parameters that are marked with `tune()`. Those that `param_info` lacks keep their usual range.
tuned_parameters <- function(workflow, resamples, param_info, gridded, call) {
  parameters <- tune::extract_parameter_set_dials(workflow)
  if (!nrow(parameters)) refuse("No argument of the model or the recipe is marked with `tune()`.", call = call)
  if (length(unknown <- setdiff(c(param_info$id, gridded), parameters$id))) {
    refuse(
      sprintf("'%s' is not marked with `tune()`; these are: %s.", unknown[[1]], toString(parameters$id)), call = call
    )
  }
  if (!is.null(param_info)) parameters$object[match(param_info$id, parameters$id)] <- param_info$object
  tune::check_parameters(workflow, parameters, resamples$splits[[1]]$data, as.character(gridded))
}

# The resamples that score a setting. The apparent one scores its own training rows.
scored_resamples <- function(resamples) tibble::as_tibble(resamples)[resamples$id != "Apparent", ]

# What the core must know of the scoring.
scoring_arguments <- function(scoring) {
  sizes <- vapply(scored_resamples(scoring$resamples)$splits, function(split) dim(split)[1:2], c(0, 0))
  c(scoring$target[c("metric", "direction")], overlap = mean(sizes[2, ] / sizes[1, ]), seed = scoring$seed)
}

score_grid <- function(scoring, grid) {
  # Every batch draws the same random numbers, which sharpens the comparison of settings.
  withr::with_seed(scoring$seed, withCallingHandlers(
    tune::tune_grid(
      scoring$workflow, scoring$resamples,
      grid = grid, param_info = scoring$parameters, metrics = scoring$metrics, eval_time = scoring$eval_time,
      control = scoring$control
    ),
    # Other batches may succeed, and the core says so if none does.
    warning = function(warning) {
      if (startsWith(conditionMessage(warning), "All models failed")) rlang::cnd_muffle(warning)
    }
  ))
}

# The first metric of some results, with a row for each setting of a grid and a column a resample.
resample_values <- function(results, grid, scoring) {
  resamples <- scored_resamples(scoring$resamples)
  ids <- grep("^id", names(resamples), value = TRUE)
  resample <- vctrs::vec_match(tibble::as_tibble(results)[ids], resamples[ids])
  values <- lapply(seq_len(nrow(resamples)), function(number) {
    rows <- vctrs::vec_rbind(!!!results$.metrics[resample %in% number])
    if (!nrow(rows)) {
      return(rep(NA_real_, nrow(grid)))
    }
    is_target <- rows$.metric == scoring$target$metric
    if (!is.null(scoring$target$time)) is_target <- is_target & rows$.eval_time %in% scoring$target$time
    rows$.estimate[is_target][vctrs::vec_match(grid, rows[is_target, names(grid)])]
  })
  tibble::as_tibble(values, .name_repair = function(names) paste0("resample_", seq_along(names)))
}

# A batch's results, in which each setting has a `.config` that no other batch uses.
numbered_batch <- function(results, grid, labels, iteration) {
  results <- tibble::new_tibble(as.list(results)[names(results)])
  for (column in intersect(c(".metrics", ".predictions", ".extracts"), names(results))) {
    results[[column]] <- lapply(results[[column]], function(rows) {
      if (NROW(rows)) rows$.config <- labels[vctrs::vec_match(rows[names(grid)], grid)]
      rows
    })
  }
  results$.iter <- as.integer(iteration)
  results
}

first_error <- function(results) {
  notes <- vctrs::vec_rbind(!!!results$.notes)
  c(notes$note[notes$type == "error"], "")[[1]]
}

# Runs an experiment of the core to its end, after any `earlier` results.
run_batches <- function(experiment, scoring, held, earlier, call) {
  began <- Sys.time()
  state <- new.env()
  state$batches <- if (!is.null(earlier)) list(tibble::new_tibble(as.list(earlier)[names(earlier)]))
  state$last <- earlier
  state$count <- length(unique(unlist(lapply(earlier$.metrics, `[[`, ".config"))))
  tune::initialize_catalog(scoring$control, workflow = scoring$workflow)
  tryCatch(
    while (length(settings <- core_method(experiment, "ask", call = call))) {
      minutes <- difftime(Sys.time(), began, units = "mins")
      if (state$count > 0 && isTRUE(minutes > scoring$control$time_limit)) {
        rlang::inform("The time limit is reached, so these are the results so far.")
        break
      }
      run_batch(experiment, scoring, as_grid(settings, scoring$parameters, held), state, call)
    },
    interrupt = function(condition) {
      if (state$count == 0) rlang::interrupt()
      rlang::inform("The tuning was stopped, so these are the results so far.")
    }
  )
  results <- tune::new_iteration_results(
    vctrs::vec_rbind(!!!state$batches),
    parameters = scoring$parameters, metrics = scoring$metrics, eval_time = scoring$eval_time,
    eval_time_target = scoring$target$time, outcomes = state$outcomes %||% attr(earlier, "outcomes"),
    rset_info = tune::pull_rset_attributes(scoring$resamples), workflow = attr(state$last, "workflow")
  )
  attr(results, "experiment") <- new_result(core_method(experiment, "result", call = call))
  class(results) <- c("rsmtune_tuned", class(results))
  tune::.stash_last_result(results)
  results
}

run_batch <- function(experiment, scoring, grid, state, call) {
  results <- score_grid(scoring, grid)
  values <- resample_values(results, grid, scoring)
  core_method(experiment, "tell", list(values = values, message = first_error(results)), call)
  iteration <- max(0, unlist(lapply(state$batches, `[[`, ".iter"))) + 1
  labels <- sprintf("iter%02d_%02d", iteration, seq_len(nrow(grid)))
  state$batches <- c(state$batches, list(numbered_batch(results, grid, labels, iteration)))
  state$last <- results
  state$count <- state$count + nrow(grid)
  if (length(attr(results, "outcomes"))) state$outcomes <- attr(results, "outcomes")
  state$means <- c(state$means, rowMeans(values))
  if (scoring$control$verbose_iter) {
    means <- state$means
    best <- means[order(switch(scoring$target$direction, minimize = means, maximize = -means, abs(means)))[[1]]]
    rlang::inform(
      sprintf("Batch %d: %d settings so far; the best %s is %.6g.", iteration, state$count, scoring$target$metric, best)
    )
  }
}

# Earlier results as tune checks them, from the same resamples and with the same metrics.
checked_initial <- function(initial, scoring, call) {
  if (is.null(initial)) {
    return(NULL)
  }
  if (inherits(initial, "tune_results")) {
    same <- c(
      resamples = identical(tune::.get_fingerprint(initial), attr(scoring$resamples, "fingerprint")),
      parameters = setequal(tune::.get_tune_parameter_names(initial), scoring$parameters$id),
      metrics = setequal(tune::.get_tune_metric_names(initial), names(attr(scoring$metrics, "metrics")))
    )
    if (!all(same)) refuse(sprintf("`initial` was tuned with other %s.", names(same)[!same][[1]]), call = call)
  }
  initial <- withr::with_seed(scoring$seed, tune::check_initial(
    initial, scoring$parameters, scoring$workflow, scoring$resamples, scoring$metrics, scoring$eval_time,
    scoring$control
  ))
  # Columns that the new batches will lack would leave gaps in the results.
  unwanted <- c(".predictions", ".extracts")[c(!scoring$control$save_pred, is.null(scoring$control$extract))]
  kept <- tibble::new_tibble(as.list(initial)[setdiff(names(initial), unwanted)])
  structure(kept, outcomes = attr(initial, "outcomes"))
}

# The settings that earlier results have a value for in every resample, and those values.
earlier_runs <- function(earlier, scoring) {
  rows <- vctrs::vec_rbind(!!!earlier$.metrics)
  if (!nrow(rows)) {
    return(list(grid = tibble::tibble(), values = tibble::tibble()))
  }
  grid <- vctrs::vec_unique(rows[scoring$parameters$id])
  values <- resample_values(earlier, grid, scoring)
  is_complete <- stats::complete.cases(values)
  list(grid = plain_columns(grid[is_complete, ]), values = values[is_complete, ])
}

plain_columns <- function(grid) {
  tibble::as_tibble(lapply(grid, function(column) if (is.factor(column)) as.character(column) else column))
}

grid_rows <- function(grid) lapply(seq_len(nrow(grid)), function(row) as.list(grid[row, ]))
