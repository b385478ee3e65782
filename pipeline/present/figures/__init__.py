"""The figures of a report."""

import logging

# Matplotlib announces its font cache while it is being imported, so this cannot wait for a figure.
logging.getLogger("matplotlib.font_manager").addFilter(
    lambda record: "building the font cache" not in record.getMessage()
)
