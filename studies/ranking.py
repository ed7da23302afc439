"""Scores the suite of cheats and the committee, on the fits that `ranking_fits.py` kept. Resumable.

python benchmarks/ranking.py FOLDER OUT --fits FITS [--seeds 3] [--tasks synthetic,development]
"""

from pathlib import Path

import numpy as np
import pandas as pd
import ranking_fits as fits
from studying import DEVELOPMENT_SETS, carry_out, options

import ppcnb
from ppcnb import Predictive
from ppcnb.core.predictive import mixture, rescaled
from ppcnb.experiments.toy_study import EFFORTS, REFERENCE_VARIANT, tal_scores
from ppcnb.metrics.cheats import altered, unfitted
from ppcnb.metrics.comparison import xll_matrix
from ppcnb.metrics.cross_normalised import Reference
from ppcnb.metrics.oracle import NOISE_VAR, Oracle, synthetic_task
from ppcnb.models.committee import learn_weights
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.tasks import Result, Task

MEMBERS = ("gp", "bgp", "blind", "ensemble", "short_hmc")


def both_scores(field: dict, y: np.ndarray, references: dict, where: dict) -> pd.DataFrame:
    """`free_gain`, and the same score averaged over the references."""
    result = ppcnb.compare(field, y, references=references)
    fixed = {name: Reference.of(p) for name, p in references.items()}
    scores = {"free_gain": result.table.free_gain, "averaged": xll_matrix(field, fixed, y, "free").mean()}
    return pd.DataFrame(scores).assign(judge=result.judge, **where).rename_axis("model")


def synthetic(seed: int, dim: int, folder: Path) -> Result:
    """Cheats made from the oracle, and 42 fitted variants. The references are the seven's longest fits."""
    task, draws = synthetic_task(dim, seed), np.load(folder / f"synthetic-{dim}-{seed}.npz")
    pool, test = slice(len(task.pool)), slice(len(task.pool), None)
    truth = Oracle().fit(task.train.X, task.train.y).predict(np.vstack([task.pool.X, task.test.X]))
    honest = {"oracle": truth} | {
        f"{model} {name}-{count}": Predictive.from_samples(
            draws[f"{model} {name}"][:count], noise_var=NOISE_VAR
        )
        for model in PAPER_MODELS
        for name, effort in EFFORTS.items()
        for count in effort.draws
    }
    references = {model: honest[f"{model} {REFERENCE_VARIANT}"][test] for model in PAPER_MODELS}
    rivals = list(references.values())
    cheats = altered(truth[test], rivals) | unfitted(truth[test], rivals, task.test.X)
    field = {name: p[test] for name, p in honest.items()} | cheats
    rows = both_scores(field, task.test.y, references, {"dim": dim, "seed": seed})
    for name, p in honest.items():
        rows.loc[name, "metacorrelation"] = ppcnb.metacorrelation(p, truth, pool, test)
        rows.loc[name, "tal_expected"] = tal_scores(p, task)["tal_expected"]
    return Result({"ranking_synthetic": rows.reset_index().to_dict("records")})


def development(seed: int, dataset: str, data: Path, folder: Path) -> Result:
    """The seven beside cheats made from hmc, and beside ours. All serve as references."""
    split = fits.development_split(data, dataset, seed)
    validation, test = (
        {name: Predictive.load(folder / f"{dataset}-{seed}-{name}-{part}.npz") for name in fits.FITS}
        for part in ("validation", "test")
    )
    y, unit, seven = (
        split.pool.y[: fits.VALIDATION_ROWS],
        split.train.y.std(),
        {m: test[m] for m in PAPER_MODELS},
    )
    weights, factors = learn_weights([rescaled(validation[name], 1 / unit, 0) for name in MEMBERS], y / unit)
    ours = {
        "committee": mixture([test[name] for name in MEMBERS], weights, tuple(factors)),
        "blend": ppcnb.blend({name: validation[name] for name in PAPER_MODELS}, y).apply(seven),
    }
    rivals = [p for name, p in seven.items() if name != "hmc"]
    cheats = altered(test["hmc"], rivals) | unfitted(test["hmc"], rivals, split.test.X)
    where = {"dataset": dataset, "seed": seed}
    tables = {
        "ranking_cheats": both_scores(seven | cheats, split.test.y, seven | cheats, where),
        "ranking_committee": both_scores(seven | ours, split.test.y, seven | ours, where).assign(
            disagreement=factors[1]
        ),
    }
    return Result({name: rows.reset_index().to_dict("records") for name, rows in tables.items()})


if __name__ == "__main__":
    given = options(__doc__, 3, fits=["runs/fits"], tasks=("synthetic", "development"))
    folder = Path(*given.fits).resolve()
    tasks = [
        Task(
            f"development-{name}",
            seed,
            development,
            {"dataset": name},
            {"data": given.folder, "folder": folder},
        )
        for seed in range(fits.TRIAL_SEED, fits.TRIAL_SEED + given.seeds)
        for name in DEVELOPMENT_SETS
    ]
    tasks += [
        Task(f"synthetic-d{dim}", seed, synthetic, {"dim": dim}, {"folder": folder})
        for seed in fits.DRAWS
        for dim in fits.DIMS
    ]
    carry_out("ranking", [task for task in tasks if task.kind.partition("-")[0] in given.tasks], given)
