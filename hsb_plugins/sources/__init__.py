from hsb_core.toolkit import hookimpl


@hookimpl
def hsb_sources() -> dict[str, type]:
    from hsb_plugins.sources import nifti, ome_zarr, picture, tiff

    return {
        "picture": picture.Picture,
        "tiff": tiff.Tiff,
        "zarr": ome_zarr.OmeZarr,
        "nifti": nifti.Nifti,
    }
