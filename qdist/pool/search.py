"""A search over a sweep's parameters, by Ray Tune."""

import math
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from itertools import islice, product
from typing import Any

from qdist.environment import environment
from qdist.errors import QdistError, first_line
from qdist.formats.sweeps import Parameter, SweepFile
from qdist.pool.actors import dismiss_spare_actors
from qdist.pool.cluster import cluster
from qdist.pool.nodes import Needs, capacity, check_nodes
from qdist.progress import progress
from qdist.storage import remove_folder

Point = dict[str, Any]
_MOST_TRIALS = 100_000


def search(
    sweep: SweepFile, objective: Callable[[Point], float], ranks: int, workers: int | None, needs: Needs
) -> list[tuple[Point, float | str]]:
    """Each point tried, with its value or why it failed. Up to `workers` run at once, each on `ranks` devices."""
    parameters = dict(sweep.parameters)

    def point(drawn: Point) -> Point:
        # A choice is drawn as its number, since Tune would take a list apart.
        return {name: p.values[drawn[name]] if p.values else drawn.get(name, p.value) for name, p in parameters.items()}

    def run(drawn: Point) -> Point:
        try:
            return {"value": objective(point(drawn)), "fault": ""}
        except QdistError as error:
            return {"value": math.inf, "fault": str(error)}

    assert needs.writes
    scratch = needs.writes / ".tune"  # Tune wants a folder that all nodes see
    with cluster(workers and workers * ranks), ExitStack() as cleanup:
        from ray import cluster_resources, tune

        cleanup.callback(remove_folder, scratch)
        dismiss_spare_actors()
        devices, share = capacity(workers and workers * ranks)
        if share and ranks > 1:  # trials may share a GPU, but NCCL's ranks may not
            devices, share = min(devices, int(cluster_resources()["GPU"])), 1
        if (present := min(devices, int(cluster_resources()["CPU"]))) < ranks:
            raise QdistError(
                f"the Ray cluster has {present} devices, too few for ranks={ranks}; add nodes, or lower it."
            )
        check_nodes(needs, objective)
        space = {name: _domain(p, sweep.method) for name, p in parameters.items() if p.kind != "constant"}
        at_once, trainable = devices // ranks, tune.with_resources(run, {"cpu": ranks, "gpu": share * ranks})
        config = tune.TuneConfig(
            metric="value",
            mode="min",
            num_samples=_count(sweep),
            search_alg=_searcher(sweep, at_once),
            reuse_actors=True,  # a new one would import torch anew
        )
        bar, retries = (
            progress(None, "sweep", "trial", total=_count(sweep), delay=0),
            tune.FailureConfig(max_failures=2),
        )

        class Progress(tune.Callback):
            def on_trial_complete(self, *_: Any, **__: Any) -> None:
                bar.update()

            def __reduce__(self) -> Any:  # Tune stores its callbacks, and a bar cannot be stored
                return tune.Callback, ()

        stop = tune.RunConfig(storage_path=str(scratch), verbose=0, failure_config=retries, callbacks=[Progress()])
        quiet = {
            "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
            "RAY_CHDIR_TO_TRIAL_DIR": "0",
            "TUNE_DISABLE_SIGINT_HANDLER": "1",
        }
        with bar, environment(quiet), redirect_stdout(None):  # Tune's banner names a folder that will be gone
            results = tune.Tuner(trainable, param_space=space, tune_config=config, run_config=stop).fit()
        return [
            (
                point(r.config or {}),
                first_line(r.error) if r.error else (r.metrics or {})["fault"] or (r.metrics or {})["value"],
            )
            for r in (results[n] for n in range(len(results)))
        ]


def _axes(sweep: SweepFile) -> dict[str, range]:
    """Of a grid."""
    return {name: _choices(p) for name, p in sweep.parameters if sweep.method == "grid" and p.kind != "constant"}


def _count(sweep: SweepFile) -> int:
    return min(
        math.prod(map(len, _axes(sweep).values())) if sweep.method == "grid" else _MOST_TRIALS,
        sweep.run_cap or _MOST_TRIALS,
    )


def _choices(parameter: Parameter) -> range:
    return (
        range(len(parameter.values))
        if parameter.values
        else range(int(parameter.min or 0), int(parameter.max or 0) + 1)
    )


def _domain(parameter: Parameter, method: str) -> Any:
    from ray import tune

    low, high = parameter.min or 0, parameter.max or 0
    if method == "grid" or parameter.values:
        return tune.choice(list(_choices(parameter)))
    return {
        "uniform": lambda: tune.uniform(low, high),
        "int_uniform": lambda: tune.randint(int(low), int(high) + 1),
        "q_uniform": lambda: tune.quniform(low, high, parameter.q),
        "log_uniform_values": lambda: tune.loguniform(low, high),
        "log_uniform": lambda: tune.loguniform(math.exp(low), math.exp(high)),
        "normal": lambda: tune.randn(parameter.mu, parameter.sigma),
    }[parameter.kind]()


def _searcher(sweep: SweepFile, at_once: int) -> Any:
    """Seeded, so that a repeated grid or random sweep meets its finished trials again."""
    from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter

    if sweep.method == "bayes":
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return ConcurrencyLimiter(OptunaSearch(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=4)), at_once)
    axes = _axes(sweep)
    points = [dict(zip(axes, at, strict=True)) for at in islice(product(*axes.values()), _count(sweep)) if at]
    return BasicVariantGenerator(points, max_concurrent=at_once, random_state=0)
