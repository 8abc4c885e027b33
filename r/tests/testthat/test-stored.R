test_that("results saved in an RDS file of format 1 give the same prices", {
  saved <- readRDS(test_path("fixtures", "format-1.rds"))
  expect_equal(lapply(saved$stored, predict, saved$rows), saved$prices, tolerance = 1e-12)
  expect_output(print(saved$stored$formula), "Verdict")
  expect_equal(nrow(predict_tariff(saved$stored$recipe, saved$rows)), 20)
})
