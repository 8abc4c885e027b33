## ----include = FALSE----------------------------------------------------------
knitr::opts_chunk$set(collapse = TRUE, comment = "#>", fig.width = 6.5, fig.height = 3.4, message = FALSE)


## -----------------------------------------------------------------------------
library(rsmtune)
library(parsnip)
library(rsample)
library(tune)
library(workflows)

set.seed(1)
split <- initial_split(MASS::Boston, strata = medv, prop = 0.6)
folds <- vfold_cv(training(split), v = 5, strata = medv)

model <- boost_tree("regression", trees = tune(), tree_depth = tune()) |>
  set_engine("rsmtune", l2_leaf_reg = tune(), loss_function = "RMSE", random_seed = 1)
flow <- workflow(medv ~ ., model)
grid <- expand.grid(trees = c(120, 240), tree_depth = c(4, 7), l2_leaf_reg = c(2, 5))

result <- tune_factorial(flow, folds, grid)
show_best(result, metric = "rmse")
autoplot(result, type = "folds")


## -----------------------------------------------------------------------------
tidy(result)
autoplot(result, type = "effects")
decision(result)


## -----------------------------------------------------------------------------
further <- tune_factorial(flow, folds, grid, rounds = 2, initial = result)
decision(further)
best <- select_best(further, metric = "rmse")
best
collect_metrics(last_fit(finalize_workflow(flow, best), split))


## -----------------------------------------------------------------------------
direct <- factorial_cv(
  split, medv ~ .,
  grid = setNames(grid, c("iterations", "depth", "l2_leaf_reg")),
  folds = folds, params = list(loss_function = "RMSE", random_seed = 1), progress = FALSE
)
direct
stopifnot(all.equal(direct$scores$rmse, experiment(result)$scores$rmse))

