"""A study's replicates as an xarray Dataset."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from esseen.studies.replicates.store import Store
from esseen.studies.sample import Size
from esseen.studies.values.fields import EXTRA
from esseen.studies.values.runs import OF_RUNS


def as_dataset(stores: Mapping[Size, Store]) -> xr.Dataset:
    if None in stores:
        return _at_one_size(stores[None])
    sized = [_at_one_size(store).expand_dims(size=[size]) for size, store in stores.items()]
    return xr.concat(
        sized, "size", join="outer", data_vars="all", coords="minimal", compat="override", fill_value={"broken": False}
    )


def _at_one_size(store: Store) -> xr.Dataset:
    fields = {key: array for key, array in store.fields(store.count).items() if key not in OF_RUNS}
    axes = {key: ("replicate", "which_control" if key == "control" else "component") for key in fields}
    dataset = xr.Dataset({key.removeprefix(EXTRA): (axes[key][: array.ndim], array) for key, array in fields.items()})
    dataset = dataset.assign(broken=("replicate", store.broken(store.count).copy()), drawn=store.count)
    dataset = dataset.assign_coords({name: range(length) for name, length in dataset.sizes.items()})
    if store.form.texts and "estimate" in fields:
        texts = np.vectorize(lambda code: store.form.texts.get(code, ""), otypes=[str])(fields["estimate"])
        dataset = dataset.assign(text=(dataset["estimate"].dims, texts))
    if store.form.is_named and "component" in dataset.sizes:
        dataset = dataset.assign_coords(name=("component", store.form.names(dataset.sizes["component"])))
    return dataset
