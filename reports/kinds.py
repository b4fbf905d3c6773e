"""What each kind of figure needs. It is apart from the drawing, so that a check can ask without a slow import."""

NEEDS = {
    "plot": ("series x y lower upper", "names x_label y_label caption log_x log_y"),
    "looks": ("replicates estimate lower upper", "name at_least at_most"),
    "histogram": ("value density", "name"),
    "rate": ("size error lower upper claimed", "name tolerance"),
    "shrinkage": ("size error lower upper", "factor"),
    "distances": ("size distance lower upper limit", "noise_floor stated"),
    "qq": ("normal observed lower upper", ""),
    "tail": ("threshold tail lower upper bound", ""),
    "gap": ("value gap", "name margin tolerance"),
    "shape": ("start end ratio noise", "name"),
    "matrix": ("row column error", "tolerance"),
    "lags": ("lag estimate lower upper stated", "tolerance"),
    "intervals": ("lower upper", "truth"),
    "values": ("place value reference", "name first second"),
    "map": ("x y score apart judged refuted", "axes"),
    "series": ("x y", "x_name y_name caption"),
}
"""The names of its columns, and those of its single values."""
