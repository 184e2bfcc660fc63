from hsb_core.toolkit import hookimpl


@hookimpl
def hsb_formats() -> dict[str, type]:
    # Prediction loads this module while it looks for other components, and needs no reader.
    from hsb_plugins.formats import coco, cvat, geojson, label_studio, labelme, native, voc, yolo

    return {
        "native": native.MaskFolders,
        "side-by-side": native.SideBySide,
        "coco": coco.Coco,
        "labelme": labelme.LabelMe,
        "label-studio": label_studio.LabelStudio,
        "geojson": geojson.GeoJson,
        "cvat": cvat.Cvat,
        "voc": voc.VocFolder,
        "voc-xml": voc.VocXml,
        "yolo": yolo.Yolo,
        "yolo-masks": yolo.YoloMasks,
    }
