#' Models, their settings and their default factors
#'
#' [rt_tune()] and [factorial_cv()] take these models by name. Any setting can be held in `params`, or varied
#' in `space` or `grid`. Without a `space`, `rt_tune()` varies the factors listed here, less those that
#' `params` holds. A setting that would do nothing is refused.
#'
#' Early stopping uses a tenth of the training rows, and ends after `patience` epochs or trees without a
#' gain. It is on unless the number of epochs or trees is given or varied; `early_stopping` overrides that.
#'
#' @section Families:
#' | family | inferred for | exposure enters as |
#' | --- | --- | --- |
#' | `"poisson"` | small whole numbers | a log offset |
#' | `"negative_binomial"` | never; its theta is estimated | a log offset |
#' | `"tweedie"` | amounts with zeros | a rate, weighted by exposure |
#' | `"gamma"` | positive amounts that are skewed or have an exposure | the same; give the claim count as exposure |
#' | `"binomial"` | two classes | a complementary log-log offset; without one, the link is logit |
#' | `"gaussian"` | anything else | a rate, weighted by exposure |
#'
#' @section cann:
#' A network whose output is added to a GLM on the link scale. [CANN()] describes most settings.
#'
#' | setting | default | default factor |
#' | --- | --- | --- |
#' | `n1`, `n2`, `n3`, `n_rest`: the layers' widths; or all of them in `hidden` | 20, 15, 10, 15 | `n1` from 8 to 64 |
#' | `layers` | 3 | 1 to 3 |
#' | `learning_rate`, `optimizer` | 0.003, `"nadam"` | the rate from 0.0005 to 0.03 |
#' | `batch_size` | 1/150 of the rows | half to six times that |
#' | `weight_decay` | 0.01 as a factor, else 0 | 0.001 to 1 |
#' | `bins`, `embedding` | none, 2 | 1 to 128, and 1 to 4 |
#' | `epochs`, `patience` | at most 200, 8 | |
#' | `activation`, `averaging` | `"tanh"`, 2 | |
#' | `seeds`: the networks that the final model averages | 8 | |
#' | `base`: `"glm"`, `"tariff"` or `"baseline"` | `"glm"` | |
#'
#' @section tariff:
#' A model that is exactly its rating tables. [TariffModel()] describes `max_cells`, `max_loss`,
#' `min_exposure`, `bands`, `groups`, `interactions`, `forbidden` and `max_interactions`. With
#' `base = "baseline"`, the tables correct the tariff in force. The default factors are `shrinkage` and
#' `smoothing` from 0.4 to 4, `evidence` from 0 to 6, and `bins` from 16 to 128.
#'
#' @section glm:
#' The `formula` is that of the study's `glm`; see [glm_formulas]. The default factors are `penalty` from 0.1
#' to 3,000, `smoothing` from 0.05 to 500, and `knots` from 1 to 40; [GLM()] describes them.
#'
#' @section catboost:
#' The default factors are `learning_rate` from 0.02 to 0.3, `depth` from 2 to 8, `l2_leaf_reg` from 0.5 to
#' 200, `random_strength` from 0.1 to 10, and `rsm` from 0.4 to 1. Further settings, with CatBoost's own meaning,
#' are `iterations`, `subsample`, `bagging_temperature`, `bootstrap_type`, `boosting_type`, `grow_policy`,
#' `max_leaves`, `min_data_in_leaf`, `border_count`, `leaf_estimation_iterations`, `random_seed` and
#' `task_type`. Unlike in CatBoost, `one_hot_max_size` is 32 and `max_ctr_complexity` is 1, which is faster.
#'
#' Without a `learning_rate`, the rate is CatBoost's own, or 0.03 with early stopping. The result shows it.
#'
#' The family chooses the loss, or `loss_function` chooses the family. It may be RMSE, MAE, MAPE, Quantile,
#' Expectile, Huber, LogCosh or Lq, which are Gaussian; Logloss or CrossEntropy; Poisson; or Tweedie. Options
#' follow a colon, as in `"Quantile:alpha=0.9"`. CatBoost has no Gamma or negative binomial loss.
#'
#' @section lightgbm:
#' The default factors are `learning_rate` from 0.015 to 0.2, `num_leaves` from 3 to 127, `min_data_in_leaf`
#' in a range that suits the table's size, `feature_fraction` from 0.3 to 1, `bagging_fraction` from 0.5 to 1,
#' and `lambda_l2` from 0.1 to 300. Further settings, with LightGBM's own meaning, are `num_iterations`,
#' `max_depth`, `max_bin`, `lambda_l1`, `min_gain_to_split`, `min_sum_hessian_in_leaf`, `path_smooth`,
#' `feature_fraction_bynode`, `bagging_freq`, `extra_trees`, `cat_l2`, `cat_smooth`, `max_cat_to_onehot`,
#' `min_data_per_group` and `seed`.
#'
#' @section forest:
#' 100 bagged `trees` of actual over expected, each with at most 255 leaves (`num_leaves`). The default factors
#' are `min_data_in_leaf`, `feature_fraction_bynode` from 0.2 to 1, and `bagging_fraction` from 0.2 to 0.9.
#' @name models
NULL

#' Strategies and their options
#'
#' How [tune_rsm()], [rt_tune()], [minimize()] and [Study()] spend their budget. Give a strategy's settings as
#' `options = list(batch_size = 4)`.
#'
#' @section sequential:
#' The default. It runs the default setting and a small screening design, and then batches where a fitted
#' surface expects the greatest improvement. Up to a tenth of the runs then move one doubtful factor at a time, to
#' show whether it matters. Last, it runs its candidate on fresh seeds beside the default. Where the loss falls
#' toward an end of a factor's range, the search goes on beyond it, as far as the factor's `bounds`.
#'
#' * `batch_size`: the runs proposed at a time; 2, or 4 on one validation split of a table. Small batches search
#'   better, and large ones fill more cores.
#' * `confirmation`: `FALSE` spends the whole budget on the search, and recommends its lowest run. That is the
#'   default for a workflow, a tariff and a GLM. `"brief"`, the default for other models on a table, runs the
#'   candidate only twice.
#' * `distinct`: `TRUE` never runs a setting twice, as suits a loss without seed noise. That too is the default
#'   for a workflow, a tariff and a GLM.
#'
#' @section classical:
#' Box and Wilson's sequence: a two-level factorial, the path of steepest descent, a central composite design,
#' and a run at the predicted optimum. It is the easier to audit, and finds worse settings on a small budget.
#'
#' * `drop`: factors to hold at their centre after the screening; or `"insignificant"`, for those with a p-value
#'   above 0.05. By default none is dropped.
#' * `center`: the centre points in each design; up to 4, or 1 for a workflow.
#' * `steps` and `step`: the points on the path of descent, up to 10, and the coded distance between them. By
#'   default the path reaches the bounds.
#' * `alpha`: as in [central_composite()].
#' * `half_width`: by factor, half the side of the composite design's cube, in natural units. By default it is a
#'   fifth of the range.
#' * `shared`: the factor that counts epochs or trees, which a study knows itself. Runs that differ only in it
#'   come from one fit, and the intervals allow for that.
#' @name strategies
NULL

#' The language of GLM formulas
#'
#' The `glm` of a study and the `formula` of [GLM()] are `"auto"`, a named recipe, or the right-hand side of a
#' formula. A formula gives the maximum-likelihood fit, as [glm()] does. It is read as data, and never run as code.
#'
#' Terms are joined by `+`, `-`, `:`, `*`, `/`, `^` and `.`, and the intercept stays. Name the exposure and any
#' offset as arguments, and not here. These mean what they mean in R:
#'
#' * `I()` with arithmetic, comparisons, `&`, `|`, `!` and `%in%`; and `ifelse()` and `is.na()`.
#' * `log()`, `log1p()`, `log2()`, `log10()`, `exp()`, `sqrt()`, `abs()`, `floor()`, `ceiling()`, `pmin()` and `pmax()`.
#' * `factor()`, and `cut(x, c(...))` or `cut(x, seq(...))` with `right`, `include.lowest` and `labels`. A value
#'   outside the breaks is an error, where R would drop its row.
#' * As the outermost call: `relevel()`, `scale()`, `poly()` with `degree` and `raw`, and `ns()` and `bs()` with
#'   `df`, `knots`, `Boundary.knots` and, for `bs()`, `degree`.
#'
#' These are the package's own:
#'
#' * `cut(x, 21, 26)` lists the inner edges of classes that are closed on the left. `cut(x, 5)` is refused, since
#'   R would make five classes of it; write the breaks, or `I(x >= 5)`.
#' * `spline(x, pieces)` is piecewise linear, and flat beyond the training range.
#' * `code(x)` is the rank of a level.
#'
#' Every factor has treatment contrasts, also an ordered one. A missing number counts as its column's median,
#' and a missing level is a level. The recipes `"glm1"`, `"glm2"`, `"glm3"`, `"glm2_raw"` and `"paper"` are the
#' literature's GLMs for freMTPL2freq.
#' @examples
#' policies <- simulate_portfolio(5000)
#' model <- GLM(~ splines::ns(DrivAge, 3) + cut(VehAge, c(-Inf, 1, 10, Inf)) + I(BonusMalus > 50))
#' coef(fit(model, policies[3:9], policies$ClaimNb, exposure = policies$Exposure))
#' @name glm_formulas
NULL

#' What verdicts and decisions mean
#'
#' A search's `verdict` compares its best setting with the default one, by a 95% interval of the gain.
#'
#' | verdict | meaning |
#' | --- | --- |
#' | `"improved"` | The interval lies above zero, so the gain is real. |
#' | `"no_gain"` | The interval rules out a gain as large as the `tolerance`. More tuning is not worth its time. |
#' | `"inconclusive"` | A gain is neither shown nor ruled out. More rows would tell, but hardly more runs. |
#'
#' The gain is measured where choosing the best setting cannot flatter it:
#'
#' * [rt_tune()] and [auto()] use the test rows. `"improved"` there also needs a clear gain over one flat rate.
#' * [minimize()] and [Study()] use fresh runs of both settings. If the loss comes by fold, the interval also
#'   allows for how the gain varies among the folds.
#' * [tune_rsm()] scores in each resample the setting that the other resamples would choose. The default is the
#'   middle of each range, and a qualitative parameter's first value. Since all resamples steered the search,
#'   a test set is still the last word.
#'
#' A factorial has a `decision` for each factor instead.
#'
#' | move | meaning |
#' | --- | --- |
#' | `"increase"`, `"decrease"` | The interval of the effect excludes zero, so the high or the low level is better. |
#' | `"stop"` | The whole interval lies within the `tolerance`. |
#' | `"too noisy"` | Neither holds. |
#' @name verdicts
NULL
