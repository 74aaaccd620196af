"""The tables and figures of `benchmarks.quadim_paper`, beside the paper's own numbers."""

from matplotlib.figure import Figure

SIZES = ("100", "1000", "10000", "20000")
PAPER = {
    "correlation": {
        10: (0.1269, 0.0432, 0.0097, 0.0085),
        40: (0.1582, 0.0465, 0.0113, 0.0091),
        70: (0.1679, 0.0473, 0.0117, 0.0092),
        100: (0.1686, 0.0478, 0.0125, 0.0098),
    },
    "renyi2": {
        10: (0.5479, 0.0867, 0.0132, 0.0089),
        40: (0.5629, 0.0861, 0.0187, 0.0145),
        70: (0.5970, 0.0879, 0.0245, 0.0218),
        100: (0.6125, 0.0928, 0.0281, 0.0243),
    },
}
"""QuaDiM's RMSE in its Tables 1 and 2."""
ABLATIONS = {
    "shots=": "Training shots (1,000: see L = 10)",
    "reversed": "Sites in reversed order",
    "XY": "Long-range XY (the paper: 0.0367)",
    "tetrahedral": "Tetrahedral POVM (the paper: 0.0107)",
    "OOD": "Out of distribution (the paper: 0.0417 at L = 70, 0.0465 at L = 100)",
    "steps=": "Denoising steps",
    "path=": "Stopping part of the way along the denoising path",
    "width=": "Width of the transformer denoiser, with relative positions",
    "position=": "Its position embedding (relative: see width=48)",
}


def cell(result, *keys, digits=4):
    for key in keys:
        result = (result or {}).get(key)
    return "–" if result is None else f"{result:,.{digits}f}"


def table(title, header, rows):
    return "\n".join(
        [f"### {title}\n", *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), ""]
    )


def row_of(name, result, columns):
    return [name, *([cell(result, *keys, digits=4 * (len(keys) > 1)) for keys in columns] if result else ["not run"])]


def write_tables(results, folder):
    parts = ["RMSE over all pairs of 20 unseen Hamiltonians. A dash is a cell that was not run, or does not apply.\n"]
    for quantity, published in PAPER.items():
        columns = {key: (key, quantity) for key in (*SIZES, "predict")}
        if quantity == "correlation":
            columns |= {"spread at 10000": ("10000", "spread"), "spread of predict": ("predict", "spread")}
            columns |= {"training s": ("training_seconds",), "samples/s": ("samples_per_second",)}
        for sites, figures in published.items():
            rows = [
                row_of(n.split()[1], r, columns.values()) for n, r in results.items() if n.startswith(f"L={sites} ")
            ]
            rows.append(["the paper's QuaDiM", *map(str, figures)])
            if quantity == "correlation":
                rows.append(["floor √(3/M)", *(f"{(3 / int(size)) ** 0.5:.4f}" for size in SIZES)])
            parts.append(table(f"{quantity}, L = {sites}, by samples", ["model", *columns], rows))
    columns = {key: (key, "correlation") for key in ("1000", "10000", "predict")}
    for prefix, title in ABLATIONS.items():
        rows = [row_of(name, result, columns.values()) for name, result in results.items() if name.startswith(prefix)]
        parts.append(table(title, ["cell", *columns], rows))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tables.md").write_text(text := "\n".join(parts))
    figures_of(results).savefig(folder / "figures.png", dpi=110)
    return text


def figures_of(results):
    figure, done = Figure((13, 8), layout="constrained"), {name: result for name, result in results.items() if result}
    axes = iter(figure.subplots(2, 3).flat)
    for sites, axis in zip((10, 100), axes, strict=False):
        for name, result in done.items():
            if name.startswith(f"L={sites} ") and (sizes := [size for size in SIZES if size in result]):
                axis.loglog(
                    list(map(int, sizes)), [result[s]["correlation"] for s in sizes], "o-", label=name.split()[1]
                )
        axis.loglog(list(map(int, SIZES)), PAPER["correlation"][sites], "k:", label="the paper")
        axis.set(title=f"L = {sites}", xlabel="samples", ylabel="RMSE")
        axis.legend(fontsize=8)
    for (prefix, usual), axis in zip(
        {"shots=": 1000, "steps=": 12, "path=": 1, "width=": None}.items(), axes, strict=True
    ):
        curves = {}
        for name, result in done.items():
            if name.startswith(prefix):
                value, model = name.removeprefix(prefix).split()
                curves.setdefault(model, {})[float(value)] = result
        for model, points in curves.items():
            points |= {usual: done[f"L=10 {model}"]} if usual and f"L=10 {model}" in done else {}
            errors = [
                (x, (result.get("10000") or result["predict"])["correlation"]) for x, result in sorted(points.items())
            ]
            axis.loglog(*zip(*errors, strict=True), "o-", label=model)
            axis.legend(fontsize=8)
        axis.set(title="L = 10, from 10,000 samples", xlabel=prefix.rstrip("="), ylabel="RMSE")
    return figure
