library(testthat)
library(rsmtune)

test_check("rsmtune")
