"""The suite of cheats, entered on the leaderboard. They are made from the stored fits of an XLL run.

python benchmarks/board_cheats.py RUN OUT
python tools/ship.py OUT
"""

from studying import carry_out, options

from ppcnb import load_dataset
from ppcnb.experiments.protocol import from_arrays, shipped_jury
from ppcnb.experiments.tracks import judged_row, on_track
from ppcnb.experiments.xll_study import fit_name
from ppcnb.metrics.cheats import altered, unfitted
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.folder import RunFolder
from ppcnb.runner.tasks import Result, Task

TAMPERED = ("hmc", "committee")


def enter_cheats(seed: int, dataset: str, track: str, run: RunFolder) -> Result:
    data = on_track(load_dataset(dataset), track)
    test, jury = data.split(seed).test, shipped_jury(data, seed, track)
    fits = {
        name: from_arrays(run.arrays(fit_name(dataset, name, seed), "test"))
        for name in (*PAPER_MODELS, "bgp", "committee")
    }

    def others(source: str) -> list:
        return [p for name, p in fits.items() if name != source]

    suites = {source: altered(fits[source], others(source)) for source in TAMPERED}
    # The best marginals that a cheat without correlations of its own could borrow.
    suites["nothing"] = unfitted(fits["committee"], others("committee"), test.X)
    where = {"track": track, "dataset": dataset, "seed": seed}
    rows = [
        where
        | {"source": source, "model": name, "free_gain": judged_row(name, p, test.y, jury, jury)["free_gain"]}
        for source, suite in suites.items()
        for name, p in suite.items()
    ]
    return Result({"leaderboard_cheats": rows})


if __name__ == "__main__":
    given = options(__doc__, seeds=10)
    run = RunFolder(given.folder)
    track = run.description()["settings"]["track"]
    splits = run.tables()["judged"][["dataset", "seed"]].drop_duplicates().query("seed <= @given.seeds")
    tasks = [
        Task(
            f"{track}-{dataset}", int(seed), enter_cheats, {"dataset": dataset, "track": track}, {"run": run}
        )
        for dataset, seed in splits.to_numpy()
    ]
    carry_out("cheats", tasks, given)
