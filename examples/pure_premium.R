# From freMTPL2freq and freMTPL2sev to a pure-premium tariff: Rscript pure_premium.R [ROWS]
library(rsmtune)

policies <- rt_load("freMTPL2freq", cleaned = TRUE)
claims <- rt_load("freMTPL2sev", edition = "2017")
rows <- as.integer(commandArgs(trailingOnly = TRUE))
set.seed(1)
if (length(rows)) policies <- policies[sample(nrow(policies), rows), ]

result <- auto(
  policies, ClaimAmount ~ . - ClaimNb + offset(log(Exposure)),
  claims = claims, key = "IDpol", cap = 0.995, monotone = c(BonusMalus = "+"),
  models = c("lightgbm", "gam"), budget = 16, folds = 1, refit = TRUE, out = "pure-premium"
)
print(result)
export_tariff(result, "tariff.xlsx")

cost <- sum(claims$ClaimAmount[claims$IDpol %in% policies$IDpol])
cat(sprintf("Premium over cost: %.6f\n", sum(predict_tariff(result, policies)$.pred) / cost))
