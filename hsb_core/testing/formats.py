from hsb_core.plugins.parts import Part


def format_faults(part: Part) -> list[str]:
    raise NotImplementedError
