policies <- simulate_portfolio(20000)
policies$Model <- paste(policies$VehBrand, policies$VehPower)
policies$Grade <- cut(policies$Density, c(0, 100, 1000, Inf), c("rural", "mixed", "city"), ordered_result = TRUE)
policies$Start <- as.Date("2020-01-01") + seq_len(20000) %% 700
features <- policies[c("DrivAge", "BonusMalus", "VehBrand", "Model", "Region", "VehGas", "Grade", "Start")]

test_that("a tariff takes R's forms of every setting, and survives saveRDS()", {
  model <- TariffModel(
    max_cells = 50, monotone = c(BonusMalus = "+", Grade = "+"), nested = c(Model = "VehBrand"),
    bands = list(DrivAge = 25, Start = as.Date("2021-01-01")), interactions = "DrivAge:VehGas",
    groups = list(Region = list(c("R0", "R1"), "R9"))
  )
  model <- fit(model, features, policies$ClaimNb, exposure = policies$Exposure)
  expect_lte(nrow(model$cells), 50)
  expect_contains(model$cells$label, c("18-24", "25+", "2021-01-01 on", "R0, R1", "R9"))
  expect_match(model$cells$table, "DrivAge x VehGas", all = FALSE)
  grades <- model$tariff[grepl(": Grade$", model$tariff$table), ][1:3, ]
  expect_equal(grades$band_1, levels(policies$Grade))
  expect_false(is.unsorted(grades$relativity))
  expect_equal(sum(grades$claims), sum(policies$ClaimNb))
  expect_output(print(model), "relativity")

  saveRDS(model, path <- withr::local_tempfile())
  again <- readRDS(path)
  expect_equal(sum(predict(again, features, policies$Exposure)$.pred), sum(policies$ClaimNb))
  expect_equal(predict_tariff(again, features), predict(model, features))
  written <- utils::read.csv(export_tariff(again, withr::local_tempfile(fileext = ".csv")))
  expect_equal(written$relativity, model$tariff$relativity)
  expect_error(export_tariff(TariffModel(), "t.csv"), "fitted", class = "rsmtune_error")
})

test_that("a tuned tariff has its cells and its curve of sizes, and keeps coordinates outside the formula", {
  policies$Long <- seq_len(20000) %% 97
  policies$Lat <- seq_len(20000) %% 89
  policies$ClaimNb <- policies$ClaimNb + (policies$Long > 60 & seq_len(20000) %% 7 == 0)
  result <- rt_tune(
    policies, ClaimNb ~ DrivAge + BonusMalus + offset(log(Exposure)),
    model = "tariff", coordinates = c("Long", "Lat"), params = list(max_cells = 30), space = list(),
    folds = 1, workers = 1, progress = FALSE
  )
  expect_match(result$cells$table, "Long x Lat", all = FALSE)
  expect_lte(nrow(result$cells), 30)
  expect_equal(predict_tariff(result, policies), predict(result, policies))
  expect_lt(min(result$sizes$deviance), result$sizes$deviance[[1]])
  expect_gt(nrow(ggplot2::layer_data(autoplot(result, "sizes"))), 3)
})
