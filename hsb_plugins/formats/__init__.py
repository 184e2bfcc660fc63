from hsb_core.toolkit import hookimpl


@hookimpl
def hsb_formats() -> dict[str, type]:
    return {}
