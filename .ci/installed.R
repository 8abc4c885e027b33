# A new user's first minutes, in a fresh process outside the checkout.
library(rsmtune)
stopifnot(all(check_setup()$ok))

set.seed(1)
split <- rsample::initial_split(MASS::Boston, strata = medv, prop = 0.6)
folds <- rsample::vfold_cv(rsample::training(split), v = 5, strata = medv)
grid <- expand.grid(iterations = c(120, 240), depth = c(4, 7), l2_leaf_reg = c(2, 5))
boston <- factorial_cv(split, medv ~ ., grid, folds = folds)
print(boston)
stopifnot(nrow(boston$scores) == 40, boston$test$rmse < 5)

policies <- simulate_portfolio(20000)
cann <- rt_tune(
  policies, ClaimNb ~ . - TrueFrequency + offset(log(Exposure)),
  space = list(learning_rate = Real(1e-3, 1e-2, log = TRUE)), params = list(seeds = 2),
  budget = 6, folds = 1
)
print(cann)
stopifnot(cann$test$model < cann$test$null, abs(cann$actual_over_expected - 1) < 1e-6)

# The manual's examples.
run_example <- function(name) {
  page <- readLines(file.path(Sys.getenv("RSMTUNE_CHECKOUT"), "docs", name))
  start <- match("```r", page)
  end <- start + match("```", page[-seq_len(start)])
  eval(parse(text = page[(start + 1):(end - 1)]))
}
stopifnot(run_example("r.md")$verdict == "improved")
stopifnot("rmse" %in% run_example("tidymodels.md")$.metric)

for (name in c("boston", "surfaces")) stopifnot(vignette(name, "rsmtune")$PDF == paste0(name, ".html"))
