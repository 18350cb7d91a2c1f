"""The self-contained HTML report: `blocks` describe it, `pictures` and `charts` draw, `page` writes."""
