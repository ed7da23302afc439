"""The committee beside the baselines on the development sets, with up to 2,000 training rows.

python benchmarks/development.py FOLDER OUT [--seeds 2]
python tools/ship.py OUT --board development
"""

from studying import DEVELOPMENT_SETS, development_set, options

from ppcnb.experiments import benchmark

FIRST_SEED = 11  # the committee was designed on lower ones

if __name__ == "__main__":
    given = options(__doc__, 2, datasets=DEVELOPMENT_SETS)
    data = {name: development_set(given.folder, name, 10_000) for name in given.datasets}
    seeds = range(FIRST_SEED, FIRST_SEED + given.seeds)
    print(benchmark(["committee"], data, seeds, out=given.out, workers=given.workers or 2, budget="quick"))
