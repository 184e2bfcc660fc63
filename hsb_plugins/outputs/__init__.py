from hsb_core.toolkit import hookimpl


@hookimpl
def hsb_outputs() -> dict[str, type]:
    # Training loads this module while it looks for other components, and needs no writer.
    from hsb_plugins.outputs import coco, geojson, pictures, rois, tables

    return {
        "masks": pictures.Masks,
        "overlays": pictures.Overlays,
        "instances": pictures.Instances,
        "probabilities": pictures.Probabilities,
        "objects": tables.Objects,
        "images": tables.Images,
        "coco": coco.Coco,
        "detections": coco.Detections,
        "geojson": geojson.GeoJson,
        "rois": rois.Rois,
    }
