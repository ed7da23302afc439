"""The rows of the table: what is timed, at which size, and beside what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import ppcnb
from ppcnb import metrics, tal

from . import jobs, peers, problems
from .jobs import Maker, command, fit, on_network, on_split, picks, plan, scoring

FEW_AND_MANY = (8, 100)


@dataclass(frozen=True)
class Case:
    """`make(n, d)` gives the job. It is timed with each number of `inputs`, and if it `grows` at 10 n too.

    `unit` says what n counts. The jobs `beside` it are timed at n, and so is another version of ppcnb if the
    case is `watched`.
    """

    name: str
    make: Maker
    n: int
    unit: str
    inputs: tuple[int, ...] = FEW_AND_MANY
    beside: Mapping[str, Maker] = field(default_factory=dict)
    grows: bool = True
    watched: bool = False
    repeats: int = 1


def fixed(name: str, make: Maker, n: int, unit: str, d: int, beside: Mapping[str, Maker], **more) -> Case:
    """A case of one size, which is there for its ratios."""
    return Case(name, make, n, unit, (d,), beside, grows=False, **more)


def from_network(n: int, d: int, width: int, repeats: int) -> Case:
    ours, theirs = (partial(job, width=width) for job in (jobs.picks_from_network, peers.lcmd))
    name, unit = f"adapt and select: a network of width {width}", "candidates, 1,000 targets, 256 picks"
    return fixed(name, ours, n, unit, d, {"LCMD": theirs}, repeats=repeats)


def save_and_load(p: ppcnb.Predictive) -> ppcnb.Predictive:
    p.save("p.npz")
    return ppcnb.Predictive.load("p.npz")


on_draws = partial(scoring, problem=problems.draws)
on_larger_gps = partial(scoring, problem=partial(problems.gps, n_train=600))
compare = lambda named, p, q, y: ppcnb.compare(named, y)  # noqa: E731
decompose = lambda named, p, q, y: metrics.decompose(q, y)  # noqa: E731
reliability = lambda named, p, q, y: metrics.correlation_reliability(q, y)  # noqa: E731
GP_PEERS = {"scikit-learn": peers.scikit_learn_gp, "GPyTorch": peers.gpytorch_gp, "BoTorch": peers.botorch_gp}
SELECT = "select runs.csv --y y --pool pool.csv --goal max"

# fmt: off
LANDMARKS = [
    fixed("ppcnb compare concrete", command("compare concrete"), 206, "training rows", 8,
          {"one core": command("compare concrete", one_core=True)}, repeats=5),
    fixed("compare: three GPs on 600 rows", on_larger_gps(compare), 6000, "points", 8,
          {"their covariances": on_larger_gps(lambda named, p, q, y: [len(p.cov()) for p in named.values()])},
          repeats=2),
    fixed("plan with its page", plan(out="picks.csv"), 700, "runs", 24, {"no page": plan()}),
    fixed("bgp at the standard budget", fit("bgp", "standard"), 300, "rows", 400,
          {"gp": fit("gp", "standard")}),
    fixed("predict and select: bgp", jobs.picks_from("bgp"), 10_000, "candidates, 5,000 targets, 100 picks",
          8, {"gp": jobs.picks_from("gp")}),
    fixed("compare: three sets of draws", on_draws(compare), 20_000, "points", 4, {},
          watched=True, repeats=2),
    fixed("hmc: one gradient", jobs.hmc_gradient, 206, "rows", 8, {"Pyro": peers.pyro_gradient},
          watched=True, repeats=5),
    fixed("ppcnb select: start-up", command(SELECT), 30, "runs", 3, {"importing pandas": jobs.imports_alone},
          watched=True, repeats=3),
    fixed("select: a large pool", picks("batchmig"), 1_000_000, "candidates, 500 targets, 10 picks", 8, {},
          watched=True),
    from_network(50_000, 8, 192, repeats=3),
    from_network(50_000, 100, 512, repeats=2),
    from_network(1_000_000, 8, 192, repeats=1),
    fixed("ppcnb compare: a large table", command("compare runs.csv --y y"), 30_000, "rows", 8, {}),
]

MODELS = [
    Case("gp", fit("gp"), 100, "rows", beside=GP_PEERS),
    *(Case(name, fit(name), 100, "rows") for name in
      ("bgp", "blind", "svgp", "bbb", "nng", "hmc", "dropout", "ensemble", "laplace")),
    *(Case(name, fit(name), 30, "rows") for name in ("fbnn", "nkn", "committee")),
    Case("nuts, 10 steps", fit("nuts", steps=10), 30, "rows"),
    fixed("ensemble: one step", jobs.ensemble_step, 206, "rows", 8, {"a loop of modules": peers.module_loop}),
]

SCORES = [
    Case("compare: draws", on_draws(compare), 1000, "points", (4,)),
    Case("decompose: draws", on_draws(decompose), 1000, "points", (4,)),
    Case("correlation_reliability: draws", on_draws(reliability), 1000, "points", (4,)),
    Case("finite_draws_loss", on_draws(lambda named, p, q, y: metrics.finite_draws_loss(p, q, y)),
         1000, "points", (4,)),
    Case("compare", scoring(compare), 400, "points"),
    Case("decompose", scoring(decompose), 400, "points"),
    Case("correlation_reliability", scoring(reliability), 400, "points"),
    Case("xll", scoring(lambda named, p, q, y: ppcnb.xll(p, q, y)), 400, "points"),
    Case("joint_scores", scoring(lambda named, p, q, y: metrics.joint_scores(named, y)), 400, "points"),
    Case("blend", scoring(lambda named, p, q, y: ppcnb.blend(named, y)), 400, "points"),
    Case("metacorrelation", scoring(lambda named, p, q, y: ppcnb.metacorrelation(p, q)), 400, "points"),
    Case("Predictive.sample", scoring(lambda named, p, q, y: p.sample(10)), 400, "points"),
    Case("Predictive.save and load", scoring(lambda named, p, q, y: save_and_load(p)), 400, "points", (8,)),
    Case("Predictive.from_moments", jobs.from_moments, 400, "points", (8,)),
    Case("Predictive.from_samples", jobs.from_samples, 10_000, "points", (8,)),
]

PICKS = [
    *(Case(f"select: {method}", picks(method), 5000, "candidates")
      for method in ("batchmig", "variance", "mig", "lcmd")),
    fixed("adapt and select: BoTorch's GP", jobs.picks_from_botorch, 500, "candidates, 200 targets, 10 picks",
          5, {"BoTorch": peers.botorch_picks}),
    Case("run_tal: three rounds", on_split(partial(tal.run_tal, rounds=3, budget="quick")), 100, "rows"),
    Case("replay: three rounds", on_split(jobs.replay), 500, "rows"),
    Case("pretrain_oracle", on_split(partial(tal.pretrain_oracle, budget="quick")), 50, "rows"),
]

ADAPTERS = [
    Case("adapt: a network", on_network(lambda model, X, train: ppcnb.adapt(model, X, train=train)),
         2000, "points", beside={"laplace-torch": peers.laplace_torch}),
    Case("adapt: scikit-learn's GP", jobs.adapt_fitted(jobs.scikit_learn_gp), 2000, "points"),
    Case("adapt: a forest", jobs.adapt_fitted(jobs.forest), 2000, "points"),
    Case("adapt: GPyTorch's GP", jobs.adapt_fitted(jobs.gpytorch_gp), 2000, "points"),
    Case("from_networks: three", on_network(jobs.from_networks), 2000, "points"),
    Case("from_dropout: 100 draws", on_network(jobs.from_dropout), 1000, "points"),
    Case("from_features", jobs.from_features, 10_000, "points"),
    Case("from_pyro: 200 draws", jobs.from_pyro, 2000, "points"),
]

PLANS = [
    Case("read_table", jobs.read_table, 1000, "rows"),
    Case("plan: learn from a pool", plan(), 30, "runs"),
    Case("plan: search a pool", plan(goal="max"), 30, "runs"),
    Case("plan: search a space", plan(n_pool=0, goal="max"), 30, "runs", (8, 24)),
    Case("benchmark: blind", jobs.benchmark, 100, "rows", (8,)),
    Case("run_study and report", jobs.run_study, 200, "rows", (8,)),
]

COMMANDS = [
    Case("ppcnb compare: bgp and blind", command("compare runs.csv --y y --models bgp,blind"), 100, "rows"),
    Case("ppcnb score", jobs.score_files, 1000, "points", (4,)),
    Case("ppcnb select", jobs.select_from_file, 10_000, "candidates", (8,)),
    Case("ppcnb predict", command("predict runs.csv --y y --rows pool.csv"), 30, "runs"),
]
# fmt: on

ALL_CORES = "Landmarks"  # the other sections run on one thread
SECTIONS = {
    ALL_CORES: LANDMARKS,
    "Models": MODELS,
    "Scores": SCORES,
    "Picks": PICKS,
    "Adapters": ADAPTERS,
    "Plans and studies": PLANS,
    "Commands": COMMANDS,
}
CASES = [(section, case) for section, cases in SECTIONS.items() for case in cases]
