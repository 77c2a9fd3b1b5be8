"""Write the files of `cases.RELEASE` with a release's code. A release's files never change.

git worktree add ../release 474e030
PYTHONPATH=../release/src python -m tests.compatibility.make_files
"""

import json
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hornbeam import cli
from hornbeam.params import PARAMETERS
from tests.compatibility import cases, surface
from tests.compatibility.cases import RELEASE


def draw_rows(count, cities, words, seed):
    random = np.random.default_rng(seed)
    size, day = random.normal(size=count).round(2), random.integers(0, 300, count)
    city, note = random.choice(cities, count), random.choice(words, (count, 4))
    amount = size + 2 * (city == "Oslo") + day / 100 + (note == "good").sum(axis=1)
    third = pd.qcut(amount, 3, labels=False)
    return pd.DataFrame(
        {
            "size": size,
            "gappy": np.where(random.random(count) < 0.2, np.nan, amount.round()),
            "city": city,
            "day": np.datetime64("2024-01-01") + day,
            "note": [" ".join(each) for each in note],
            "amount": amount.round(2),
            "sold": (amount > np.median(amount)).astype(int),
            "animal": np.array(["emu", "cat", "dog"])[third],
            "grade": third + 1,
        }
    )


def write_tables():
    cities, words = ["Oslo", "Lima", "São Paulo"], ["good", "bad", "tea", "cup", "hot", "café"]
    draw_rows(120, cities, words, 0).to_csv(RELEASE / "rows.csv", index=False)
    new = draw_rows(8, [*cities, "Bern"], [*words, "unheard"], 1)
    new.drop(columns=cases.LABELS).to_csv(RELEASE / "new-rows.csv", index=False)


def write_objects():
    """Returns each file's answers, and the public attributes that each pickled object had."""
    answers, attributes = {}, {}
    for name, arguments in cases.COMMAND_MODELS.items():
        cases.train_by_command(RELEASE / name, *arguments)
        answers[name] = cases.predict_by_command(RELEASE / name)
    for name, (write, ask) in cases.FILES.items():
        write(RELEASE / name)
        answers[name] = ask(RELEASE / name)
    for name, (make, ask) in cases.PICKLES.items():
        stored = pickle.dumps(make())
        (RELEASE / f"{name}.pickle").write_bytes(stored)
        loaded = pickle.loads(stored)
        attributes[name] = [key for key in getattr(loaded, "__dict__", ()) if key[0] != "_"]
        answers[name] = ask(loaded)
    with tempfile.TemporaryDirectory() as folder:
        model, arguments = Path(folder, "model.txt"), cases.COMMAND_MODELS["words.txt"]
        cases.train_by_command(model, *arguments, f"checkpoint_dir={RELEASE}")
        cases.train_by_command(model, *arguments, rounds=5)
        answers["hornbeam.checkpoint"] = cases.predict_by_command(model)
    return answers, attributes


def write_json(name, sections):
    """One line for each entry of each section."""
    blocks = []
    for title, entries in sections.items():
        pairs = cases.plain(entries).items()
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in pairs)
        blocks.append(f"{json.dumps(title)}: {{\n{lines}\n}}")
    (RELEASE / name).write_text("{\n" + ",\n".join(blocks) + "\n}\n")


def main():
    RELEASE.mkdir()
    write_tables()
    answers, attributes = write_objects()
    write_json("answers.json", {"answers": answers, "attributes": attributes})
    names = {module: surface.names_in(module) for module in surface.MODULES}
    parameters = {name: list(each.aliases) for name, each in PARAMETERS.items()}
    flags = {command: surface.flags_of(command) for command in cli.COMMANDS}
    write_json("surface.json", {**names, "parameters": parameters, "commands": flags})


if __name__ == "__main__":
    main()
