from pathlib import Path

import click
import pandas as pd

from bench import report
from bench.experiments import atrecom, bcf, choosing, cluc_cf, klfm, lists, ratings, serving
from bench.experiments.study import Study
from fastrec.evaluation.pages import markdown

PAGES = {
    "k-lfm": klfm,
    "cluc-cf": cluc_cf,
    "bcf": bcf,
    "atrecom": atrecom,
    "defaults": choosing,
    "lists": lists,
    "ratings": ratings,
    "serving": serving,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(PAGES)))
@click.option("--out", type=click.Path(path_type=Path), default="results", help="The folder to write to.")
@click.option("--seed", type=int, help="Draws fresh inputs for the defaults.")
@click.option("--tiny", is_flag=True, help="Run on tiny synthetic data, to see that everything works.")
def main(names: tuple[str, ...], out: Path, seed: int | None, tiny: bool) -> None:
    """Repeat the papers' experiments. Verdicts go to claims.md, and tables and plots to experiments/."""
    (folder := out / "experiments").mkdir(parents=True, exist_ok=True)
    for name in names or PAGES:
        study = Study(name, folder, tiny, seed)
        try:
            PAGES[name].run(study)
        except OSError as error:
            study.claim(f"The rest, for lack of data: {error}", "", None)
        origin = f"Written by `python -m bench.experiments {name}` on {report.hardware()}."
        origin += " A figure with ± has a 95% interval." * any("±" in part for part in study.parts)
        text = "\n\n".join([f"# {PAGES[name].__doc__}", origin, *study.parts])
        (folder / f"{name}.md").write_text(text + "\n", encoding="utf-8")
        click.echo(f"{PAGES[name].__doc__}: {folder / name}.md")
        if study.claims:
            verdicts = markdown(pd.DataFrame(study.claims))
            report.write_section(out / "claims.md", name, f"[Tables and plots](experiments/{name}.md)\n\n{verdicts}")
            click.echo(f"{verdicts}\n")


if __name__ == "__main__":
    main()
