#!/usr/bin/env bash
# Install into new environments outside the checkout, from a built wheel and from a git URL, and
# run the main job in each. PYTHON chooses the interpreter. The git URL sees only what is committed.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
folder=$(mktemp -d) && trap 'rm -rf "$folder"' EXIT && cd "$folder"
unset PYTHONPATH
export NUMBA_CACHE_DIR=$folder/kernels

python -m pip wheel --quiet --no-deps "$repository"
for source in "$folder"/daskcorr-*.whl "git+file://$repository"; do
    "${PYTHON:-python}" -m venv --clear environment
    environment/bin/pip install --quiet "$source"
    environment/bin/python - <<'END'
import importlib.metadata as about, importlib.resources, importlib.util, platform
import daskcorr as dc

assert (importlib.resources.files("daskcorr") / "py.typed").is_file()
assert not importlib.util.find_spec("torch")
print("Python", platform.python_version(), *(f"{n} {about.version(n)}" for n in ("zarr", "anndata")))
dc.datasets.counts(300, 1_000, n_types=3).write_h5ad("counts.h5ad")
END
    rm -rf counts.zarr out
    environment/bin/daskcorr convert counts.h5ad -o counts.zarr
    environment/bin/daskcorr cluster counts.zarr --preset single-cell -k 3 --bootstrap 10 -o out
    environment/bin/daskcorr annotate counts.zarr out
    grep -q "3 of 3 clusters held up" out/report.html && grep -q "image/png" out/report.html
    echo "Installed from $source: the main job wrote its report."
done
