"""Finished laboratory campaigns, read from the folder that $PPCNB_LAB names.

The files are not ours, and nbs/5_experiments/519_campaign_results.ipynb says where each comes from.
"""

from typing import NamedTuple

import pandas as pd

from studies.common.files import data_file


class Source(NamedTuple):
    file: str
    sha256: str  # its first twelve digits
    response: str
    goal: str = "max"
    aside: tuple[str, ...] = ()
    header: bool = True


SOURCES = {
    "crossed_barrel": Source("Crossed_barrel_dataset.csv", "2c01f875f3c2", "toughness"),
    "agnp": Source("AgNP_dataset.csv", "d25ec6fbb178", "loss", "min"),
    "p3ht": Source("P3HT_dataset.csv", "db33eeb63e3f", "Conductivity (measured) (S/cm)"),
    "suzuki": Source("suzuki.csv", "cc1abd59e4f5", "yield", aside=("entry",)),
    "arylation": Source(
        "direct_arylation_yield_cost.csv", "3bfdeeb6a55e", "yield", aside=("new_index", "cost")
    ),
    "perovskite": Source("Perovskite_dataset.csv", "9e9c5c2c6989", "Instability index", "min"),
    "autoam": Source("AutoAM_dataset.csv", "01ec270fcaae", "Score"),
    "suzuki_b1": Source(
        "suzuki_B1.csv", "5fa422e48772", "objective_conversion", aside=("objective_selectivity",)
    ),
    "fullerenes": Source("fullerenes.csv", "87aa0927f018", "3", header=False),
    "hplc": Source("hplc.csv", "9c9422279822", "6", header=False),
    "amination": Source("amination.csv", "88e47ff4ebcd", "yield", aside=("entry",)),
}
TEN = tuple(name for name in SOURCES if name != "amination")  # which is held out, to try descriptors on


def settings(name: str) -> pd.DataFrame:
    """A row for each distinct setting: the factors, and last the mean result, `y`."""
    source = SOURCES[name]
    path = data_file("PPCNB_LAB", source.file, source.sha256)
    rows = pd.read_csv(path, header=0 if source.header else None, keep_default_na=False)
    rows = rows.rename(columns=str).drop(columns=list(source.aside))
    y = rows.pop(source.response).rename("y")
    rows.columns = [f"factor {k}" for k in range(rows.shape[1])]
    return y.groupby([rows[factor] for factor in rows], sort=False).mean().reset_index()


# For each factor in order: its file in the folder `descriptors`, and the column there that names its levels.
DESCRIBED = {
    "arylation": [(f"arylation_{each}", f"{each}_file_name") for each in ("base", "ligand", "solvent")],
    "amination": [
        (f"amination_{each}", f"{each}_SMILES") for each in ("aryl_halide", "additive", "base", "ligand")
    ],
    "suzuki": [
        (f"suzuki_{each}", f"{each}_SMILES")
        for each in ("electrophile", "nucleophile", "ligand", "base", "solvent")
    ],
}


def descriptors(name: str) -> dict[str, pd.DataFrame]:
    """The published descriptors of a table's reagents, if it has any."""
    return {
        f"factor {k}": pd.read_csv(data_file("PPCNB_LAB", f"descriptors/{file}.csv"), index_col=names)
        for k, (file, names) in enumerate(DESCRIBED.get(name, []))
    }
