"""Other tuners at their default settings. Each returns its (setting, loss) pairs in order."""

import warnings

import numpy as np

from rsmtune import Choice, Integer


def random_search(space, objective, budget, seed):
    settings = map(space.decode, space.sample(budget, np.random.default_rng([seed, 5])))
    return [(each, objective(each)) for each in settings]


def with_optuna(sampler):
    def search(space, objective, budget, seed):
        import optuna

        def suggest(trial, name, factor):
            if isinstance(factor, Choice) and factor.ordered:
                return factor.levels[trial.suggest_int(name, 0, len(factor.levels) - 1)]
            if isinstance(factor, Choice):
                return trial.suggest_categorical(name, factor.levels)
            if isinstance(factor, Integer) and factor.high - factor.low > 20:
                # The GP sampler's line search over a wide integer range takes four times as long.
                return round(trial.suggest_float(name, factor.low, factor.high, log=factor.log))
            kind = trial.suggest_int if isinstance(factor, Integer) else trial.suggest_float
            return kind(name, factor.low, factor.high, log=factor.log)

        def loss(trial):
            settings = {name: suggest(trial, name, factor) for name, factor in space.items()}
            trials.append((settings, objective(settings)))
            return trials[-1][1]

        trials = []
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed)).optimize(
                loss, budget
            )
        return trials

    return search


def with_ax(space, objective, budget, seed):
    import logging

    from ax.api.client import Client
    from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig

    def parameter(name, factor):
        if isinstance(factor, Choice):
            kind = type(factor.levels[0]).__name__
            return ChoiceParameterConfig(name, list(factor.levels), kind, is_ordered=factor.ordered)
        kind = "int" if isinstance(factor, Integer) else "float"
        return RangeParameterConfig(
            name, (factor.low, factor.high), kind, scaling="log" if factor.log else "linear"
        )

    logging.disable(logging.WARNING)
    client, trials = Client(random_seed=seed), []
    client.configure_experiment([parameter(name, factor) for name, factor in space.items()])
    client.configure_optimization(objective="-loss")
    with warnings.catch_warnings(action="ignore"):
        while len(trials) < budget:
            for index, settings in client.get_next_trials(max_trials=1).items():
                trials.append((settings, objective(settings)))
                client.complete_trial(index, {"loss": trials[-1][1]})
    return trials


PEERS = {
    "random": random_search,
    "tpe": with_optuna("TPESampler"),
    "gp": with_optuna("GPSampler"),
    "ax": with_ax,
}
