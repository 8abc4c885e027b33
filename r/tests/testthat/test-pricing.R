policies <- simulate_portfolio(6000)
policies$Sex <- rep(c("f", "m"), 3000)
policies$Year <- rep(2019:2021, 2000)
result <- rt_tune(
  policies, ClaimNb ~ DrivAge + BonusMalus + Region + offset(log(Exposure)),
  model = "glm", baseline = "TrueFrequency", audit = "Sex", control = list(Year = 2020),
  monotone = c(BonusMalus = "+"), budget = 16, folds = 1, workers = 1, progress = FALSE
)

test_that("contributions add up, and the exported tables give the tariff's prices", {
  rows <- head(policies[c("DrivAge", "BonusMalus", "Region")], 20)
  rate <- predict(result, rows, rate = TRUE)$.pred
  expect_equal(exp(rowSums(contributions(result, rows))), rate)
  tables <- utils::read.csv(export_tariff(result, withr::local_tempfile(fileext = ".csv")))
  price <- tables$relativity[[1]]
  for (table in split(tables[-1, ], tables$table[-1])) {
    values <- rows[[table$column_1[[1]]]]
    cell <- if (is.factor(values)) match(values, table$band_1) else findInterval(values, stats::na.omit(table$from_1))
    price <- price * table$relativity[cell]
  }
  expect_equal(price, predict_tariff(result, rows, rate = TRUE)$.pred, tolerance = 1e-9)
  expect_equal(price, rate, tolerance = 1e-6)
})

test_that("later experience is evaluated, also by the audit column", {
  later <- transform(policies, ClaimNb = 2 * ClaimNb, DrivAge = DrivAge + 20)
  found <- evaluate(result, later)
  expect_equal(found$overall$actual, sum(later$ClaimNb))
  expect_equal(found$segments$band[found$segments$role == "audit"], c("f", "m"))
  expect_equal(found$drift$column[found$drift$psi > 0.25], "DrivAge")
  expect_output(print(found), "Actual over expected")
  expect_equal(suppressWarnings(importance(result, policies))$column[[1]], "BonusMalus")
  dependence <- partial_dependence(result, head(policies, 50))
  expect_false(is.unsorted(dependence$effect[dependence$column == "BonusMalus"]))
})

test_that("every figure of the report is a ggplot", {
  expect_contains(names(result$charts), c("contour", "surface", "lift", "relativities:Region"))
  for (name in names(result$charts)) {
    expect_gt(nrow(ggplot2::layer_data(autoplot(result, name))), 0)
  }
  expect_equal(autoplot(result, "actual_expected", "Sex")$data$x, factor(c("f", "m")))
  expect_error(autoplot(result, "pie"), "no chart", class = "rsmtune_input_error")
  page <- readLines(save_report(result, withr::local_tempfile(fileext = ".html")), warn = FALSE)
  # A factor's rating table takes the place of its partial dependence. Year has no effect, and so one figure.
  expect_length(grep("<svg", page), sum(!startsWith(names(result$charts), "relativities:")) - 2)
})

test_that("auto takes an objective written in R", {
  calls <- 0
  error <- function(actual, predicted) {
    calls <<- calls + 1
    mean(abs(actual - predicted))
  }
  found <- auto(
    MASS::Boston, medv ~ ., models = c("glm", "forest"), objective = error, budget = 4, folds = 2,
    workers = 1, progress = FALSE
  )
  expect_gt(calls, 8)
  expect_setequal(found$leaderboard$model, c("glm", "forest", "stacking"))
  expect_lt(found$test$model, found$test$null / 2)
  expect_equal(nrow(collect_metrics(found)), 4)
})

test_that("a tariff's file is read back, explained, judged and priced in plain R", {
  rows <- head(policies, 500)
  rates <- predict(result, rows, rate = TRUE)$.pred
  tariff <- read_tariff(export_tariff(result, withr::local_tempfile(fileext = ".xlsx")))
  expect_equal(predict_tariff(tariff, rows, rate = TRUE)$.pred, rates, tolerance = 1e-9)
  expect_equal(predict_tariff(result$tariff, rows), predict(result, rows), tolerance = 1e-9)
  reasons <- rt_explain(tariff, rows)
  expect_equal(Reduce(`*`, reasons[names(reasons) != "annual_rate"]), rates)
  expect_equal(evaluate(tariff, rows)$overall, evaluate(result, rows)$overall)
  moved <- dislocation(result, rows, "TrueFrequency")
  expect_setequal(moved$changes$basis, c("equal totals", "as charged"))
  expect_equal(moved$level, sum(rates * rows$Exposure) / sum(rows$TrueFrequency * rows$Exposure))
  expect_match(readLines(export_tariff(tariff, withr::local_tempfile(fileext = ".sql"))), "annual_rate", all = FALSE)
  expect_error(predict_tariff(rbind(tariff, tariff[2, ]), rows), "an overlap", class = "rsmtune_input_error")
})

test_that("an edit of a result's tariff is followed or refused, and can be revised", {
  edited <- result
  place <- which(edited$tariff$column_1 == "Region")[[1]]
  edited$tariff$relativity[[place]] <- 2 * edited$tariff$relativity[[place]]
  rows <- head(policies, 200)
  ratio <- predict_tariff(edited, rows)$.pred / predict(result, rows)$.pred
  expect_equal(ratio, ifelse(rows$Region == edited$tariff$band_1[[place]], 2, 1))
  expect_error(predict(edited, rows), "has been edited", class = "rsmtune_input_error")
  revised <- revise(edited, edited$tariff, policies)
  expect_equal(revised$edits$after, edited$tariff$relativity[[place]])
  expect_equal(revised$actual_over_expected, 1)
  expect_contains(revised$comparisons$against, "unedited")
  expect_equal(predict(revised, rows), predict_tariff(revised$tariff, rows))
})

test_that("frequency times severity, and a sum of perils, price alike in the core and in plain R", {
  book <- transform(policies[c("Exposure", "DrivAge", "BonusMalus", "Region")], id = seq_len(6000))
  claims <- data.frame(id = rep(book$id, policies$ClaimNb))
  claims$Amount <- withr::with_seed(1, stats::rgamma(nrow(claims), 4) * book$DrivAge[claims$id])
  study <- function(...) {
    rt_tune(
      book, "Amount", exposure = "Exposure", claims = claims, key = "id", model = "tariff", space = list(),
      folds = 1, workers = 1, progress = FALSE, ...
    )
  }
  counts <- study(count_claims = TRUE)
  costs <- study(family = "gamma")
  product <- rt_combine(counts, costs, table = book, claims = claims)
  expect_equal(product$comparisons$against, c("frequency", "null"))
  rows <- book[book$id %in% claims$id, ][1:50, ]
  expected <- suppressWarnings(predict(counts, rows)$.pred * predict(costs, rows, rate = TRUE)$.pred)
  expect_equal(suppressWarnings(predict(product, rows))$.pred, expected)

  price <- rt_combine(perils = list(Own = product, Other = product$tariff), expenses = 1.25)
  price <- load_result(save_result(unserialize(serialize(price, NULL)), withr::local_tempdir()))
  expect_output(print(price), "1.25 for expenses")
  prices <- suppressWarnings(predict(price, rows, by_peril = TRUE))
  each <- 1.25 * expected
  expect_equal(as.list(prices), list(.pred = 2 * each, .pred_Own = each, .pred_Other = each))
  path <- export_tariff(price, withr::local_tempfile(fileext = ".csv"))
  tables <- utils::read.csv(path, colClasses = "character", na.strings = "")
  expect_equal(predict_tariff(tables, rows)$.pred, prices$.pred, tolerance = 1e-9)
  expect_equal(suppressWarnings(rt_explain(price, rows))$annual_rate * rows$Exposure, prices$.pred)
  judged <- suppressWarnings(evaluate(price, book, claims, peril = "Own"))
  expect_equal(judged$overall$actual, sum(claims$Amount))
  expect_error(rt_combine(counts, study(family = "gamma", seed = 1)), "test rows", class = "rsmtune_input_error")
  expect_error(rt_combine(perils = product), "a name of its own", class = "rsmtune_input_error")
})
